"""Reads files of rows."""
