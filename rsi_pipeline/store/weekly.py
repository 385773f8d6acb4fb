"""Summaries that are made once, and made again only when their weeks have changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from rsi_pipeline._util.text import digest
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import summaries, traces, weeks


class WeeklyRows(AgentRows):
    @contextmanager
    def changing(self, changed: Iterable[date]) -> Iterator[sa.Connection]:
        """Every write to traces, scores and diagnoses must use this, or summaries go stale."""
        bump = self.db.insert(weeks).on_conflict_do_update(
            index_elements=weeks.primary_key.columns, set_={"version": weeks.c.version + 1}
        )
        rows = [{"agent": self.agent, "week": week, "version": 1} for week in sorted(set(changed))]
        with self.db.transaction() as connection:
            if rows:
                connection.execute(bump, rows)
            yield connection

    def weeks_of(self, column: Any, values: Iterable[str], *conditions: Any) -> set[date]:
        query = self.select(traces, traces.c.week).where(*conditions)
        return {week for (week,) in self.among(query, column, values)}

    def by_week(
        self, kind: str, make: Callable[[date], Any], first: date = date.min, last: date = date.max
    ) -> dict[date, Any]:
        versions = {week: n for week, n in self._versions().items() if first <= week <= last}
        wanted = {f"{kind} {week}": (str(n), partial(make, week)) for week, n in versions.items()}
        return dict(zip(versions, self._made(wanted), strict=True))

    def summary(
        self, kind: str, span: tuple[date, date], more: Any, make: Callable[[], Any]
    ) -> Any:
        """`more` is whatever else it depends on, beside the weeks of `span`."""
        versions = [(w, n) for w, n in self._versions().items() if span[0] <= w <= span[1]]
        return self._made({f"{kind} {span[0]} {span[1]}": (digest(versions, more), make)})[0]

    def _versions(self) -> dict[date, int]:
        query = self.select(weeks, weeks.c.week, weeks.c.version).order_by(weeks.c.week)
        return dict(self.db.read(query))

    def _made(self, wanted: Mapping[str, tuple[str, Callable[[], Any]]]) -> list[Any]:
        query = self.select(summaries, summaries.c.name, summaries.c.inputs, summaries.c.body)
        rows = self.among(query, summaries.c.name, wanted)
        kept = {(name, inputs): body for name, inputs, body in rows}
        for name, (inputs, make) in wanted.items():
            if (name, inputs) not in kept:
                body = kept[name, inputs] = to_jsonable_python(make())
                row = {"agent": self.agent, "name": name, "inputs": inputs, "body": body}
                self.db.put(summaries, [row])
        return [kept[name, inputs] for name, (inputs, _) in wanted.items()]
