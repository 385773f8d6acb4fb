"""Every `fields` under which the agent's rows were stored, so that each is known again."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

from more_itertools import unique_everseen

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.ingest.readers.files import Fields, rows_of
from rsi_pipeline.loop.ingest.readers.versions import nearby, versions_of
from rsi_pipeline.store import Store

MARK = "fields"
FILES_TRIED, ROWS_TRIED, MOST_ROWS_TRIED = 4, 2, 30


def known(agent: Agent, store: Store, paths: list[Path]) -> list[Fields]:
    """Oldest first. Today's is among them."""
    noted = store.marks.get(MARK)
    if noted is None:
        noted = list(_recovered(agent, store, paths)) if store.traces.per_week() else []
    return list(unique_everseen([*noted, dict(agent.fields)], digest))


def note(agent: Agent, store: Store, paths: list[Path]) -> list[Fields]:
    if (mappings := known(agent, store, paths)) != store.marks.get(MARK):
        store.marks.set(MARK, mappings)
    return mappings


def _recovered(agent: Agent, store: Store, paths: list[Path]) -> Iterator[Fields]:
    """For a store with no note of them: those that turn a row into a trace that is stored."""
    fields: Fields = agent.fields
    for given in _first_rows(agent, store, paths):
        tried = {
            (version.trace.id, "" if version.is_hashed else version.trace.content): mapping
            for mapping in reversed([fields, *nearby(fields, given)])  # the first of equals stays
            for version in versions_of(given, [mapping])
        }
        stored = store.revisions.contents({name for name, _ in tried})
        for (name, content), mapping in tried.items():
            if name in stored and content in ("", stored[name]):
                yield dict(mapping)


def _first_rows(agent: Agent, store: Store, paths: list[Path]) -> Iterator[Any]:
    stamps = store.traces.stamps()
    inputs = [agent.folder / name for name in [agent.config.inputs] if name]
    likeliest = sorted(paths, key=lambda path: str(path) not in stamps)[:FILES_TRIED]
    most = min(ceil(ROWS_TRIED / agent.config.sample_rate), MOST_ROWS_TRIED)
    for path in inputs + likeliest:
        with suppress(BadFile):
            read = rows_of(path, agent.fields, agent.config.encoding, need_output=False)
            yield from (row.given for row in islice(read, most) if isinstance(row.item, Trace))
