"""Drafts an agent's prompt file and rubric from its traces, for a person to edit."""
