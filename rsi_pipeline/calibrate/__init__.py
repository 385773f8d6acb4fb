"""Measures the judges against people, and mends them."""
