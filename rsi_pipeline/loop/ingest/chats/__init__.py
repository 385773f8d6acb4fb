"""Reads the messages of chat APIs."""
