"""Finds traces for a person to read. It never gives a held-out one."""

import json
from datetime import date
from typing import Literal, NamedTuple

import sqlalchemy as sa

from rsi_pipeline.core.records import Side
from rsi_pipeline.store.feedback import SIGNS
from rsi_pipeline.store.findings import IS_DUE, ScoreRows
from rsi_pipeline.store.tables import diagnoses, feedback, scores, traces

VERSION = traces.c.body["prompt_version"].as_string()
SEARCHED = ("input", "output", "steps", "error")  # earlier turns are other traces' own
IS_SHOWN = ~traces.c.heldout & ~traces.c.expired
Result = Literal["low", "passed", "unscored", "not judged"]


class Filters(NamedTuple):
    text: str = ""
    week: date | None = None
    dimension: str = ""
    score: Result | None = None
    issues: tuple[str, ...] = ()  # any of them
    feedback: Side | None = None
    version: str = ""


class Browsing(ScoreRows):
    def find(
        self, filters: Filters, sides: sa.Subquery, skip: int, most: int
    ) -> tuple[list[str], int]:
        """Ids, the newest first, and how many there are in all. `sides` are the feedback's."""
        query = self.select(traces, traces.c.id, sa.func.count().over()).where(IS_SHOWN)
        query = query.where(*map(self._holds, filters.text.split()), *self._by_scores(filters))
        if filters.week:
            query = query.where(traces.c.week == filters.week)
        if filters.version:
            query = query.where(VERSION.in_([filters.version]))
        if filters.feedback:
            rated = sa.select(sides.c.trace_id).where(sides.c.side == SIGNS[filters.feedback])
            query = query.where(traces.c.id.in_(rated))
        newest = traces.c.week.desc(), traces.c.body["time"].as_string().desc(), traces.c.id
        rows = self.db.read(query.order_by(*newest).offset(skip).limit(most))
        return [name for name, _ in rows], rows[0][1] if rows else 0

    def versions(self) -> list[str]:
        """The prompt's, the newest first."""

        def make(week: date) -> list[str]:
            query = self.select(traces, VERSION).where(traces.c.week == week, ~traces.c.heldout)
            return sorted(self.bodies(query.distinct()))

        found = reversed(self.by_week("versions", make).values())
        return list(dict.fromkeys(name for own in found for name in own))

    def _by_scores(self, filters: Filters) -> list[sa.ColumnElement[bool]]:
        own = self.select(scores, scores.c.trace_id).where(scores.c.in_force, IS_DUE)
        if filters.dimension:
            own = own.where(scores.c.dimension == filters.dimension)
        is_unscored, name = scores.c.value.is_(None), traces.c.id
        found: list[sa.ColumnElement[bool]] = []
        if filters.score or filters.dimension:
            found += {
                None: [name.in_(own)],
                "low": [name.in_(own.where(scores.c.low))],
                "passed": [name.in_(own), name.not_in(own.where(scores.c.low | is_unscored))],
                "unscored": [name.in_(own.where(is_unscored))],
                "not judged": [name.not_in(own)],
            }[filters.score]
        if filters.issues:
            filed = self.in_force(date.min, date.max, scores.c.trace_id).correlate(None)
            found.append(name.in_(filed.where(diagnoses.c.issue_id.in_(filters.issues))))
        return found

    def _holds(self, word: str) -> sa.ColumnElement[bool]:
        """Only ASCII is compared in any letter case, so a word's usual cases are all tried."""
        cases = (
            {word, word.lower(), word.upper(), word.capitalize()} if not word.isascii() else {word}
        )
        as_json = {json.dumps(each)[1:-1] for each in cases}  # as it stands inside an object
        places = [
            traces.c.id,
            traces.c.subject,
            *(traces.c.body[key].as_string() for key in SEARCHED),
        ]
        forms = sorted(cases | as_json)
        comment = feedback.c.body["comment"].as_string()
        said = sa.or_(*(comment.icontains(form, autoescape=True) for form in forms))
        commented = traces.c.id.in_(self.select(feedback, feedback.c.trace_id).where(said))
        return sa.or_(commented, *(x.icontains(f, autoescape=True) for x in places for f in forms))
