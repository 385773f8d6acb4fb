"""Finds the line that causes an issue, by rerunning its failures without it."""
