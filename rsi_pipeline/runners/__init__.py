"""Runs the agent under a given prompt."""
