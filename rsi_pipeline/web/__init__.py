"""The pages that `rsi ui` serves, and the report that holds the read-only ones."""
