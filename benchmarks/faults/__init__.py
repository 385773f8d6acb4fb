"""Runs the loop under faults, and compares its end with that of an undisturbed run."""
