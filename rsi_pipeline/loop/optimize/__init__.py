"""Searches for a prompt edit that answers the top issues."""
