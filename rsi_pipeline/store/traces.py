"""Traces, and the files that they came from."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from rsi_pipeline.records import BadRow, Trace
from rsi_pipeline.store.database import AgentRows, Database, Row
from rsi_pipeline.store.tables import agents, diagnoses, files, scores, traces
from rsi_pipeline.subjects import split_of
from rsi_pipeline.text import digest
from rsi_pipeline.weeks import week_of

MOST_PARAMETERS = 10_000  # SQLite takes 32,766 in a query


def content_of(trace: Trace) -> str:
    return digest(trace.input, trace.output)


class Traces(AgentRows):
    def __init__(
        self, database: Database, agent: str, named: Callable[[Trace], Trace] = lambda trace: trace
    ) -> None:
        """`named` gives a trace's parts their components, as agent.yaml has them today."""
        super().__init__(database, agent)
        self._named = named

    def add(self, new: list[Trace], contents: list[str] | None = None) -> set[int]:
        """Gives the positions of those whose id belongs to a different trace already."""
        contents = contents or list(map(content_of, new))
        self.db.add(traces, self._rows(new, contents))
        query = self.select(traces, traces.c.id, traces.c.content)
        stored = dict(self.db.read(query.where(traces.c.id.in_([trace.id for trace in new]))))
        return {n for n, trace in enumerate(new) if stored[trace.id] != contents[n]}

    def replace(self, new: list[Trace]) -> None:
        """For those made of spans. One that a late span has changed is judged again."""
        query = self.select(traces, traces.c.id, traces.c.body, traces.c.heldout, traces.c.observed)
        found = self.db.read(query.where(traces.c.id.in_([trace.id for trace in new])))
        old = {row.id: Trace.model_validate(row.body) for row in found}
        changed = [
            t for t in new if t.id in old and t.but(time=t.time or old[t.id].time) != old[t.id]
        ]
        seen = {row.id for row in found if row.observed and not row.heldout}
        rows = self._rows(changed, list(map(content_of, changed)))
        with self.db.transaction() as connection:
            for table in (scores, diagnoses) if changed else ():
                theirs = table.c.trace_id.in_([trace.id for trace in changed])
                connection.execute(table.delete().where(table.c.agent == self.agent, theirs))
            for row in rows:
                own = (traces.c.agent == self.agent) & (traces.c.id == row["id"])
                connection.execute(traces.update().where(own).values(row))
        # A late root may name another subject, for text that L2 has read already.
        self.move_to_train({trace.subject for trace in changed if trace.id in seen})
        self.add([trace for trace in new if trace.id not in old])

    def _rows(self, new: list[Trace], contents: list[str]) -> list[Row]:
        now = datetime.now(UTC)
        query = self.select(traces, traces.c.subject).where(~traces.c.heldout).distinct()
        shown = set(self.bodies(query.where(traces.c.subject.in_({t.subject for t in new}))))
        return [
            self.row(
                trace.but(time=trace.time or now),
                "id",
                "subject",
                "sample_rate",
                week=week_of(trace.time or now),
                heldout=split_of(trace.subject) == "heldout" and trace.subject not in shown,
                content=content,
                observed=False,
            )
            for trace, content in zip(new, contents, strict=True)
        ]

    def move_to_train(self, subjects: set[str]) -> None:
        """For those whose text a person has seen. Their later traces follow."""
        theirs = (traces.c.agent == self.agent) & (traces.c.subject == sa.bindparam("shown"))
        if subjects:
            rows = [{"shown": subject} for subject in subjects]
            self.db.write(traces.update().where(theirs).values(heldout=False), rows)

    def ids(self) -> set[str]:
        return set(self.bodies(self.select(traces, traces.c.id)))

    def by_id(self, ids: list[str], *, heldout: bool = True) -> dict[str, Trace]:
        """`heldout` says whether those are given too."""
        allowed = sa.true() if heldout else ~traces.c.heldout
        parts = (ids[n : n + MOST_PARAMETERS] for n in range(0, len(ids), MOST_PARAMETERS))
        queries = (self.select(traces).where(traces.c.id.in_(part), allowed) for part in parts)
        found = [body for query in queries for body in self.bodies(query)]
        return {trace.id: trace for trace in map(self._trace, found)}

    def between(self, first: date, last: date, *, heldout: bool | None = None) -> list[Trace]:
        query = self.select(traces).where(traces.c.week.between(first, last))
        if heldout is not None:
            query = query.where(traces.c.heldout == heldout)
        return sorted(map(self._trace, self.bodies(query)), key=lambda trace: trace.id)

    def per_week(self, *, observed: bool | None = None) -> dict[date, int]:
        query = self.select(traces, traces.c.week, sa.func.count()).group_by(traces.c.week)
        if observed is not None:
            query = query.where(traces.c.observed == observed)
        return dict(self.db.read(query))

    def runs_per_week(self) -> dict[date, float]:
        """An estimate: a sampled trace stands for those that were left out."""
        query = self.select(traces, traces.c.week, sa.func.sum(1 / traces.c.sample_rate))
        return dict(self.db.read(query.group_by(traces.c.week)))

    def mark_observed(self, week: date) -> None:
        of_week = (traces.c.agent == self.agent) & (traces.c.week == week)
        self.db.write(traces.update().where(of_week).values(observed=True))
        until = agents.c.observed_until
        behind = (agents.c.agent == self.agent) & (until.is_(None) | (until < week))
        self.db.write(agents.update().where(behind).values(observed_until=week))

    def observed_until(self) -> date | None:
        return next(iter(self.bodies(self.select(agents, agents.c.observed_until))), None)

    def stamps(self) -> dict[str, str]:
        return dict(self.db.read(self.select(files, files.c.path, files.c.stamp)))

    def note_file(self, path: str, stamp: str, bad_rows: list[BadRow]) -> None:
        rows = [bad.model_dump() for bad in bad_rows]
        self.db.put(files, [{"agent": self.agent, "path": path, "stamp": stamp, "bad_rows": rows}])

    def bad_rows(self, paths: list[str]) -> list[BadRow]:
        noted = dict(self.db.read(self.select(files, files.c.path, files.c.bad_rows)))
        return [BadRow(**row) for path in paths for row in noted.get(path, [])]

    def _trace(self, body: Any) -> Trace:
        return self._named(Trace.model_validate(body))
