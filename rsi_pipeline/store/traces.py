"""Traces, and the files that they came from."""

from datetime import UTC, date, datetime

import sqlalchemy as sa

from rsi_pipeline.records import BadRow, Trace
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import agents, files, traces
from rsi_pipeline.subjects import split_of
from rsi_pipeline.text import digest
from rsi_pipeline.weeks import week_of

MOST_PARAMETERS = 10_000  # SQLite takes 32,766 in a query


class Traces(AgentRows):
    def add(self, new: list[Trace]) -> set[int]:
        """Gives the positions of those whose id belongs to a different trace already."""
        now = datetime.now(UTC)
        contents = [digest(trace.input, trace.output) for trace in new]
        query = self.select(traces, traces.c.subject).where(~traces.c.heldout).distinct()
        shown = set(self.bodies(query.where(traces.c.subject.in_({t.subject for t in new}))))
        rows = [
            self.row(
                trace.but(time=trace.time or now),
                "id",
                "subject",
                week=week_of(trace.time or now),
                heldout=split_of(trace.subject) == "heldout" and trace.subject not in shown,
                content=content,
                observed=False,
            )
            for trace, content in zip(new, contents, strict=True)
        ]
        self.db.add(traces, rows)
        query = self.select(traces, traces.c.id, traces.c.content)
        stored = dict(self.db.read(query.where(traces.c.id.in_([trace.id for trace in new]))))
        return {n for n, trace in enumerate(new) if stored[trace.id] != contents[n]}

    def move_to_train(self, subjects: set[str]) -> None:
        """For those whose text a person has seen. Their later traces follow."""
        theirs = (traces.c.agent == self.agent) & (traces.c.subject == sa.bindparam("shown"))
        if subjects:
            rows = [{"shown": subject} for subject in subjects]
            self.db.write(traces.update().where(theirs).values(heldout=False), rows)

    def ids(self) -> set[str]:
        return set(self.bodies(self.select(traces, traces.c.id)))

    def by_id(self, ids: list[str]) -> dict[str, Trace]:
        parts = (ids[n : n + MOST_PARAMETERS] for n in range(0, len(ids), MOST_PARAMETERS))
        queries = (self.select(traces).where(traces.c.id.in_(part)) for part in parts)
        found = [body for query in queries for body in self.bodies(query)]
        return {trace.id: trace for trace in map(Trace.model_validate, found)}

    def between(self, first: date, last: date, *, heldout: bool | None = None) -> list[Trace]:
        query = self.select(traces).where(traces.c.week.between(first, last))
        if heldout is not None:
            query = query.where(traces.c.heldout == heldout)
        return sorted(map(Trace.model_validate, self.bodies(query)), key=lambda trace: trace.id)

    def per_week(self, *, observed: bool | None = None) -> dict[date, int]:
        query = self.select(traces, traces.c.week, sa.func.count()).group_by(traces.c.week)
        if observed is not None:
            query = query.where(traces.c.observed == observed)
        return dict(self.db.read(query))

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
