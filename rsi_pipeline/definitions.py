"""What Dagster loads. Every run imports this again, so it must stay light."""

from rsi_pipeline.defs.agents import definitions_for, find_agents

defs = definitions_for(*find_agents())
