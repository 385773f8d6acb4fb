"""Time and memory with many traces, many diagnoses and several workers."""
