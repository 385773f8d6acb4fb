"""Small facts that outlast a run: where a source was left off, what was sent, who is erased."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from rsi_pipeline.records import Draw, Trace
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import marks
from rsi_pipeline.text import digest

Run = tuple[str, str]  # its subject and its id
ERASED = "erased "


class Marks(AgentRows):
    def get(self, name: str) -> Any:
        return next(iter(self.bodies(self.select(marks).where(marks.c.name == name))), None)

    def draws(self) -> dict[date, Draw]:
        query = self.select(marks, marks.c.name, marks.c.body)
        rows = self.db.read(query.where(marks.c.name.startswith("draw ")))
        return {date.fromisoformat(name[-10:]): Draw(**body) for name, body in rows}

    def set_draw(self, week: date, draw: Draw) -> None:
        self.set(f"draw {week}", draw.model_dump())

    def set(self, name: str, value: Any) -> None:
        self.db.put(marks, [{"agent": self.agent, "name": name, "body": value}])

    def erase(self, names: Iterable[str]) -> None:
        self.db.add(marks, [{"agent": self.agent, "name": _mark(n), "body": True} for n in names])

    def erase_runs(self, ids: Iterable[str]) -> None:
        self.erase(map(_run, ids))

    def spared(self, traces: list[Trace]) -> list[Trace]:
        erased = self.erased((trace.subject, trace.id) for trace in traces)
        return [trace for trace in traces if (trace.subject, trace.id) not in erased]

    def erased(self, runs: Iterable[Run]) -> frozenset[Run]:
        """Those that must not come back when they are read or sent again."""
        query = self.select(marks, marks.c.name)
        if not self.bodies(query.where(marks.c.name.startswith(ERASED)).limit(1)):
            return frozenset()  # the usual case, so that an import hashes nothing for it
        # Only these are looked up: an erased user who stays active adds a mark with every run.
        theirs = {run: {_mark(run[0]), _mark(_run(run[1]))} for run in runs}
        names = {name for pair in theirs.values() for name in pair}
        known = {row.name for row in self.among(query, marks.c.name, names)}
        return frozenset(run for run, pair in theirs.items() if pair & known)


def _mark(name: str) -> str:
    return ERASED + digest(name)


def _run(trace_id: str) -> str:
    return f"trace {trace_id}"
