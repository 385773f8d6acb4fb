"""Held-out gain per token: the first prompt, stock GEPA, and this pipeline."""
