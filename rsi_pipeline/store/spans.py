"""Spans, from when they arrive until no more of their trace's can be expected."""

import time
from dataclasses import dataclass

import sqlalchemy as sa
from more_itertools import map_reduce

from rsi_pipeline.core.records import BadRow
from rsi_pipeline.core.spans import Span
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import spans, traces

KEPT_SECONDS = 14 * 24 * 3600


@dataclass(frozen=True)
class Arrival:
    span: Span
    key: str  # equal for a span that comes twice
    due: float  # 0 where its trace is known to be whole
    source: str
    row: int | None


class Spans(AgentRows):
    def add(self, arrivals: list[Arrival]) -> None:
        """Ignores a span whose trace's other spans are deleted: alone, it would spoil the trace."""
        ids = {arrival.span.trace_id for arrival in arrivals}
        kept = self.select(spans, spans.c.trace_id).where(spans.c.trace_id.in_(ids))
        stored = self.select(traces, traces.c.id).where(traces.c.id.in_(ids))
        ids -= set(self.bodies(stored.where(traces.c.id.not_in(kept))))
        about = {"arrived": time.time(), "settled": False}
        rows = [
            self.row(a.span, "trace_id", key=a.key, due=a.due, source=a.source, row=a.row, **about)
            for a in arrivals
            if a.span.trace_id in ids
        ]
        self.db.add(spans, rows)

    def ready(self, now: float) -> list[str]:
        """The traces with new spans, that are whole or have gone quiet."""
        changed = self.select(spans, spans.c.trace_id).where(~spans.c.settled)
        query = self.select(spans, spans.c.trace_id).where(spans.c.trace_id.in_(changed))
        done = (sa.func.min(spans.c.due) == 0) | (sa.func.max(spans.c.due) <= now)
        return self.bodies(query.group_by(spans.c.trace_id).having(done))

    def waiting(self) -> int:
        query = self.select(spans, sa.func.count(spans.c.trace_id.distinct()))
        return self.bodies(query.where(~spans.c.settled))[0]

    def runs_of(self, subjects: set[str]) -> list[str]:
        """The runs that would have one of these subjects, going by the spans so far."""
        user, conversation = (
            sa.func.max(sa.func.nullif(spans.c.body[key].as_string(), ""))
            for key in ("user", "conversation")
        )
        theirs = sa.func.coalesce(user, conversation, spans.c.trace_id).in_(subjects)
        query = self.select(spans, spans.c.trace_id).group_by(spans.c.trace_id)
        return self.bodies(query.having(theirs))

    def of(self, trace_ids: list[str]) -> list[list[Arrival]]:
        query = self.select(spans, spans).where(spans.c.trace_id.in_(trace_ids))
        rows = self.db.read(query.order_by(spans.c.arrived, spans.c.row, spans.c.key))
        arrivals = (Arrival(Span(**r.body), r.key, r.due, r.source, r.row) for r in rows)
        return list(map_reduce(arrivals, lambda each: each.span.trace_id).values())

    def settle(self, runs: list[tuple[list[Arrival], str | None]]) -> None:
        """Marks only these spans, as more may have come. A run's first span holds its fault."""
        own = (spans.c.trace_id == sa.bindparam("run")) & (spans.c.key == sa.bindparam("span"))
        rows = [
            {"run": each.span.trace_id, "span": each.key, "fault": None if n else fault}
            for arrivals, fault in runs
            for n, each in enumerate(arrivals)
        ]
        self.db.write(self.update(spans, own).values(settled=True), rows)

    def unsettle(self) -> None:
        """Marks all spans as new, so that their traces are assembled again."""
        self.db.write(self.update(spans).values(settled=False))

    def faults(self, sources: list[str]) -> list[BadRow]:
        query = self.select(spans, spans.c.source, spans.c.row, spans.c.fault)
        query = query.where(spans.c.fault.is_not(None)).order_by(spans.c.arrived, spans.c.row)
        rows = (BadRow(file=file, row=row, cause=cause) for file, row, cause in self.db.read(query))
        return [row for row in rows if row.file in sources]

    def forget(self, trace_ids: list[str]) -> None:
        if trace_ids:
            self.db.write(self.delete(spans, spans.c.trace_id.in_(trace_ids)))

    def forget_old(self) -> None:
        unsettled = sa.func.count().filter(~spans.c.settled)
        old = (
            self.select(spans, spans.c.trace_id)
            .group_by(spans.c.trace_id)
            .having(sa.func.max(spans.c.arrived) < time.time() - KEPT_SECONDS, unsettled == 0)
        )
        self.db.write(self.delete(spans, spans.c.trace_id.in_(old)))
