"""Brings in what is new from every source."""

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.sources import SOURCES
from rsi_pipeline.store import Store


def import_traces(agent: Agent, store: Store) -> list[BadRow]:
    """Returns the rows that were set aside."""
    origins = [name for source in SOURCES for name in source.fetch(agent, store)]
    intake.settle(agent.config, store)
    store.traces.sweep()
    return store.traces.bad_rows(origins) + store.spans.faults(origins)


def preview_traces(agent: Agent, store: Store) -> tuple[list[Trace], list[BadRow]]:
    """For `rsi check`: the traces that were read and not stored, and all rows set aside."""
    previews = [source.preview(agent, store) for source in SOURCES]
    intake.settle(agent.config, store)
    origins = [name for each in previews for name in each.origins]
    bad_rows = [row for each in previews for row in each.bad_rows]
    bad_rows += store.traces.bad_rows(origins) + store.spans.faults(origins)
    return [trace for each in previews for trace in each.traces], bad_rows
