"""Which judges' scores are in force in each week, and which traces of its sample have them."""

from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from rsi_pipeline.core.subjects import Card, in_turns
from rsi_pipeline.store.tables import scores, traces
from rsi_pipeline.store.weekly import WeeklyRows


class Tally(NamedTuple):
    dimension: str
    judge: str
    scored: int


class Coverage(WeeklyRows):
    def tallies(self) -> dict[date, list[Tally]]:
        """Oldest week first, and within a week the judge with the fewest scores."""

        def make(week: date) -> list[tuple[str, str, int]]:
            groups, size = (scores.c.dimension, scores.c.judge), sa.func.count()
            query = self._of(week, *groups, size).where(scores.c.value.is_not(None))
            return list(map(tuple, self.db.read(query.group_by(*groups).order_by(size, *groups))))

        found = self.by_week("judges", make).items()
        return {week: [Tally(*row) for row in rows] for week, rows in found if rows}

    def judged(self, week: date) -> list[str]:
        """The judged traces' ids: one of each subject at random, then a second, and so on."""
        ids = self._of(week, scores.c.trace_id)
        query = self.select(traces, traces.c.id, traces.c.subject).where(traces.c.id.in_(ids))
        cards = (Card(name, subject, question=subject) for name, subject in self.db.read(query))
        return [card.id for card in in_turns(cards, "sample")]

    def values(self, week: date, dimension: str) -> dict[str, float | None]:
        """By trace. None where it is unscored."""
        query = self._of(week, scores.c.trace_id, scores.c.value)
        return dict(self.db.read(query.where(scores.c.dimension == dimension)))

    def _of(self, week: date, *columns: object) -> sa.Select:
        query = self.select(scores, *columns).where(scores.c.week == week)
        return query.where(scores.c.in_force, ~scores.c.screened)
