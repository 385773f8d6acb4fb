"""A mapping is one value of `fields`. A row gives another trace, often with another id, under each.

The store lists every mapping that the agent has had, so that a stored row is recognised.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from math import ceil
from typing import Any, NamedTuple, get_args

from more_itertools import powerset, unique_everseen

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import FieldName
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.ingest.readers.files import Fields, find_files, rows_of
from rsi_pipeline.loop.ingest.readers.rows import mapped, own_id, paths_in, to_trace
from rsi_pipeline.loop.ingest.values import MISSHAPEN
from rsi_pipeline.store import Store

MARK = "fields"
FILES_TRIED, ROWS_TRIED, MOST_ROWS_TRIED = 4, 2, 30


class Version(NamedTuple):
    """The trace that a row gives under one mapping."""

    trace: Trace
    is_hashed: bool  # its id is a hash of the row, so no other row has it


def versions_of(given: Any, mappings: Iterable[Fields]) -> Iterator[Version]:
    for fields in mappings:
        with suppress(*MISSHAPEN):
            row = mapped(given, fields)
            yield Version(to_trace(row, need_output=False), not own_id(row))


def known(agent: Agent, store: Store) -> list[Fields]:
    """Oldest first. Today's is among them."""
    noted = store.marks.get(MARK)
    if noted is None:  # the first release kept no list
        rows = _first_rows(agent, store) if store.traces.per_week() else ()
        noted = [fields for given in rows for fields in _guessed(agent.fields, store, given)]
    return list(unique_everseen([*noted, dict(agent.fields)], digest))


def _guessed(today: Fields, store: Store, given: Any) -> list[Fields]:
    """The mappings that turn the row into a stored trace: today's, part of it, or one edit away."""
    guesses: list[Fields] = [today, *map(dict, powerset(today.items()))]
    guesses += [{**today, name: path} for path in paths_in(given) for name in get_args(FieldName)]
    by_trace = {
        (version.trace.id, "" if version.is_hashed else version.trace.content): fields
        for fields in reversed(guesses)  # of those that give the same trace, the first stays
        for version in versions_of(given, [fields])
    }
    stored = store.traces.contents({name for name, _ in by_trace})
    return [
        fields
        for (name, content), fields in by_trace.items()
        if name in stored and content in ("", stored[name])
    ]


def _first_rows(agent: Agent, store: Store) -> Iterator[Any]:
    """Rows that were probably stored: those at the start of the files that were imported."""
    stamps, config = store.traces.stamps(), agent.config
    paths = sorted(find_files(agent.folder, config.traces), key=lambda p: str(p) not in stamps)
    inputs = [agent.folder / config.inputs] if config.inputs else []
    most = min(ceil(ROWS_TRIED / config.sample_rate), MOST_ROWS_TRIED)
    for path in inputs + paths[:FILES_TRIED]:
        with suppress(BadFile):
            rows = rows_of(path, agent.fields, config.encoding, need_output=False)
            yield from (row.given for row in islice(rows, most) if row.trace)
