"""Fixes a judge that disagrees with people, and measures its noise."""
