"""Measures L1, L2, grouping and calibration against known answers and against people."""
