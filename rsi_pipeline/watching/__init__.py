"""Runs inside the user's agent: labels a failure while its live state is in reach."""
