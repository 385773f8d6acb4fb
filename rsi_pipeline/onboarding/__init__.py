"""`rsi init` and `rsi check`."""
