"""Outside formats in, traces out."""
