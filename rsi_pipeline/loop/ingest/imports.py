"""Brings in what is new from every source."""

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import BadRow
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.intake import LANGFUSE, RECEIVER
from rsi_pipeline.loop.ingest.sources.files import import_files
from rsi_pipeline.loop.ingest.sources.langfuse import pull_langfuse
from rsi_pipeline.store import Store


def import_traces(agent: Agent, store: Store) -> list[BadRow]:
    """Takes in what is new. Gives the rows set aside, from all sources."""
    paths = import_files(agent, store)
    pull_langfuse(agent, store)
    intake.settle(agent.config, store)
    sources = [*map(str, paths), RECEIVER, LANGFUSE]
    return store.traces.bad_rows(sources) + store.spans.faults(sources)
