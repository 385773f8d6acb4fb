"""Replaces traces when their source rows are read differently, and updates what refers to them."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.store import tables as t
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.rename import Substitution
from rsi_pipeline.store.traces import UNSWEPT, Traces

FINDINGS = (t.scores, t.diagnoses)
REFERRING = (t.cases, t.queue, t.reviews, t.failures, t.trials, t.rounds, t.studies, t.feedback)
# With a row in any of these, a model or a person may have read any training trace.
LEARNED = (t.diagnoses, t.issues, t.rounds, t.cases, t.queue, t.reviews)


class Revision(NamedTuple):
    replaces: list[str]  # the first is the one whose place it takes
    trace: Trace
    content: str
    is_judged_again: bool


class Revisions(Traces):
    def with_text(self, ids: set[str]) -> dict[str, Trace]:
        found = self.among(self.select(t.traces).where(~t.traces.c.expired), t.traces.c.id, ids)
        return {trace.id: trace for trace in self._pieces.traces([body for (body,) in found])}

    def apply(self, revisions: list[Revision]) -> None:
        """Applies all or none. A subject that gets text seen in training is moved to train."""
        if not revisions:
            return
        successors = {old: each.trace for each in revisions for old in each.replaces}
        columns = (t.traces.c[name] for name in ("id", "subject", "week", "heldout", "observed"))
        query = self.select(t.traces, *columns)
        old = {row.id: row for row in self.among(query, t.traces.c.id, successors)}
        has_learned = any(self.db.read(self.select(table).limit(1)) for table in LEARNED)
        seen = {
            successors[row.id].subject
            for row in old.values()
            if not row.heldout
            and (has_learned or row.observed or split_of(row.subject) == "heldout")
        }
        made = self._rows([each.trace for each in revisions], [each.content for each in revisions])
        rows = [
            {**row, "heldout": was.heldout} if was.subject == row["subject"] else row
            for row, was in zip(made, (old[each.replaces[0]] for each in revisions), strict=True)
        ]
        weeks = {*(row.week for row in old.values()), *(row["week"] for row in rows)}
        weeks |= self.weeks_of(t.traces.c.subject, seen, t.traces.c.heldout)
        Marks(self.db, self.agent).set(UNSWEPT, True)
        with self.changing(weeks) as db:
            db.execute(self.delete(t.traces, t.traces.c.id.in_(successors)))
            db.execute(t.traces.insert(), self._pieces.packed(db, rows))
            db.execute(self.update(t.traces, t.traces.c.subject.in_(seen)).values(heldout=False))
            self._move_findings(db, revisions, {row["id"]: row["week"] for row in rows})
            if names := {name: new.id for name, new in successors.items() if name != new.id}:
                for table in REFERRING:
                    self._rename(db, table, names)

    def _move_findings(
        self, db: sa.Connection, revisions: list[Revision], weeks: dict[str, Any]
    ) -> None:
        ids = [old for each in revisions for old in each.replaces]
        kept = {each.replaces[0]: each.trace.id for each in revisions if not each.is_judged_again}
        renamed = Substitution({"trace_id": kept}).applied
        for table in FINDINGS:
            query = self.select(table, table).where(table.c.trace_id.in_(kept))
            rows = [renamed(dict(row)) for row in db.execute(query).mappings()]
            db.execute(self.delete(table, table.c.trace_id.in_(ids)))
            if table is t.scores:
                rows = [row | {"week": weeks[row["trace_id"]]} for row in rows]
            if rows:
                db.execute(table.insert(), rows)
        outdated = t.queue.c.trace_id.in_(set(ids) - set(kept))  # may hold a score of the old text
        self.rewrite(db, t.queue, lambda item: item | {"score": None}, outdated)

    def _rename(self, db: sa.Connection, table: sa.Table, names: dict[str, str]) -> None:
        query = sa.select(table).where(self.owned(table))
        if table is t.feedback:
            query = query.where(table.c.trace_id.in_(names))
        if table is t.failures:
            query = query.where(table.c.body["trace_id"].as_string().in_(names))
        rows = map(dict, db.execute(query).mappings().all())
        renamed = Substitution({"trace_id": names}).applied
        changed = [(row, new) for row in rows if (new := renamed(row)) != row]
        for row, _ in changed:
            db.execute(table.delete().where(*(c == row[c.name] for c in table.primary_key)))
        if changed:
            db.execute(self.db.adding(table), [new for _, new in changed])
