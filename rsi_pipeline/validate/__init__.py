"""The held-out gate."""
