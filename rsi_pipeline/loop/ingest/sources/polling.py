"""Makes a source of a service's pages: stores each page, and then its cursor."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import inf

from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.spans import Span
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.sources.protocol import Preview, Service
from rsi_pipeline.store import Store

PREVIEW_SECONDS = 20
MOST_BAD_ROWS = 100  # kept for showing


@dataclass(frozen=True)
class Poller:
    key: str  # of its settings in agent.yaml
    service: Service

    def fetch(self, agent: Agent, store: Store) -> list[str]:
        self.pull(agent, store)
        return [self.service.NAME]

    def preview(self, agent: Agent, store: Store) -> Preview:
        self.pull(agent, store, PREVIEW_SECONDS)
        return Preview([self.service.NAME])

    def pull(
        self, agent: Agent, store: Store, seconds: float = inf, rest: timedelta = timedelta()
    ) -> int:
        """Returns the number of rows read. Reads none for `rest` after a pull that read all."""
        if not (settings := getattr(agent.config, self.key)):
            return 0
        name, mark = self.service.NAME, self.service.cursor_name(settings)
        until, total = time.monotonic() + seconds, 0
        # The first pull takes what one round reads, and not years of history.
        first = max(agent.first_week, this_week() - agent.config.search.window_weeks * WEEK)
        with store.working_on("pull"):
            saved, now = store.marks.get(mark) or {"start": f"{first}T00:00:00Z"}, datetime.now(UTC)
            finished = saved.pop("finished", None)
            if finished and now < datetime.fromisoformat(finished) + rest:
                return 0
            for rows, cursor in self.service.pages(settings, saved, min(seconds / 2, 120)):
                if total:
                    say(f"Pulled {total:,} rows from {name} so far.")
                if bad := intake.keep_rows(agent, store, name, rows, _end_of):
                    known = dict.fromkeys([*store.traces.bad_rows([name]), *bad])
                    store.traces.note_file(name, "", list(known)[-MOST_BAD_ROWS:])
                store.marks.set(mark, saved := cursor)
                total += len(rows)
                if time.monotonic() > until:
                    return total
            store.marks.set(mark, saved | {"finished": now.isoformat()})
        return total


def _end_of(span: Span) -> float:
    """A run that ended long ago will get no more spans, so it need not wait."""
    return (span.end or span.start or datetime.now(UTC)).timestamp()
