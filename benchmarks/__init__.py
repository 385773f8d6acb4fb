"""Measurements behind docs/results.md. Each module is a command: `python -m benchmarks.NAME`."""
