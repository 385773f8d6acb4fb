"""What a source of traces provides.

For a service with an API, write a module that is a `Service`, and add a key with the module's
name to `config.sources.PolledSources`. Any other source is a module that is a `Source`, stores
its rows with `intake.keep`, and has a line in `SOURCES`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.loop.ingest.values import Json
from rsi_pipeline.store import Store


class Preview(NamedTuple):
    origins: list[str]  # as from `fetch`
    traces: Sequence[Trace] = ()  # these two were read, and not stored
    bad_rows: Sequence[BadRow] = ()


class Source(Protocol):
    def fetch(self, agent: Agent, store: Store) -> list[str]:
        """Stores what is new. Returns the origins under which the store notes its bad rows."""

    def preview(self, agent: Agent, store: Store) -> Preview:
        """A quick look, for `rsi check`."""


class Service(Protocol):
    NAME: str  # for messages

    def cursor_name(self, settings: Any) -> str:
        """Holds each setting that selects other rows, so that a change to it starts afresh."""

    def pages(self, settings: Any, cursor: Json, max_wait: float) -> Iterator[tuple[Any, Json]]:
        """Yields each page's rows, in any known format, and the cursor that comes after them.

        The first cursor is `{"start": an ISO time}`. A cursor's key `finished` is reserved.
        Wait at most `max_wait` seconds for a rate limit, and raise RsiError on a failure.
        """
