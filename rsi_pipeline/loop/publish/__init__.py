"""Turns an accepted candidate into a proposal for a person to merge."""
