"""Small facts that outlast a run: where a source was left off, what was sent, who is erased."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from statistics import fmean
from typing import Any

import sqlalchemy as sa

from rsi_pipeline._util.text import digest
from rsi_pipeline.config import Model, Role
from rsi_pipeline.core.records import Draw, Trace
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.keys import ERASED, EVERY_AGENT, erased_name, key_of
from rsi_pipeline.store.tables import marks

Run = tuple[str, str]  # its subject and its id


class Marks(AgentRows):
    def get(self, name: str) -> Any:
        return next(iter(self.bodies(self.select(marks).where(marks.c.name == name))), None)

    def draws(self) -> dict[date, Draw]:
        query = self.select(marks, marks.c.name, marks.c.body)
        rows = self.db.read(query.where(marks.c.name.startswith("draw ")))
        return {date.fromisoformat(name[-10:]): Draw(**body) for name, body in rows}

    def set_draw(self, week: date, draw: Draw) -> None:
        self.set(f"draw {week}", draw.model_dump())

    def thinking(self, role: Role, model: Model) -> float | None:
        """The mean tokens that this model spent on thinking, in the last run that called it."""
        return self.get(_thinking(role, model))

    def note_thinking(self, role: Role, model: Model, tokens: list[float]) -> None:
        self.set(_thinking(role, model), fmean(tokens))

    def set(self, name: str, value: Any) -> None:
        self.db.put(marks, [{"agent": self.agent, "name": name, "body": value}])

    def erase(self, names: Iterable[str]) -> None:
        rows = [{"agent": self.agent, "name": self.signed(name), "body": True} for name in names]
        self.db.add(marks, rows)

    def erase_runs(self, ids: Iterable[str]) -> None:
        self.erase(map(_run, ids))

    def spared(self, traces: list[Trace]) -> list[Trace]:
        erased = self.erased((trace.subject, trace.id) for trace in traces)
        return [trace for trace in traces if (trace.subject, trace.id) not in erased]

    def erased(self, runs: Iterable[Run]) -> frozenset[Run]:
        """The runs among these that were erased, and so must not be stored again."""
        theirs = {run: {run[0], _run(run[1])} for run in runs}
        known = self.erased_among(name for pair in theirs.values() for name in pair)
        return frozenset(run for run, pair in theirs.items() if pair & known)

    def erased_among(self, names: Iterable[str]) -> frozenset[str]:
        query = sa.select(marks.c.name).where(marks.c.agent.in_([self.agent, EVERY_AGENT]))
        if not self.bodies(query.where(marks.c.name.startswith(ERASED)).limit(1)):
            return frozenset()  # the usual case, so that an import hashes nothing for it
        # Only these are looked up: an erased user who stays active adds a mark with every run.
        signed = {self.signed(name): name for name in names}
        return frozenset(signed[row.name] for row in self.among(query, marks.c.name, signed))

    def signed(self, name: str) -> str:
        """The name's keyed hash, which is all that an erasure leaves of it."""
        return erased_name(self._key, digest(name))

    @cached_property
    def _key(self) -> str:
        return key_of(self.db)


def _run(trace_id: str) -> str:
    return f"trace {trace_id}"


def _thinking(role: Role, model: Model) -> str:
    return f"thinking {role} {digest(model.name, model.parameters)}"
