"""Users' feedback. All names are stored, and the settings say which count when it is read."""

import time
from collections import Counter
from datetime import date

import sqlalchemy as sa
from more_itertools import map_reduce

from rsi_pipeline.config.sources import UsersFeedback
from rsi_pipeline.core.records import FEEDBACK, Diagnosis, Feedback, Judged, Side
from rsi_pipeline.core.subjects import Card
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.spans import KEPT_SECONDS
from rsi_pipeline.store.tables import diagnoses, feedback, traces
from rsi_pipeline.store.traces import UNIT
from rsi_pipeline.store.weekly import WeeklyRows

SIGNS: dict[Side, int] = {"liked": 1, "neutral": 0, "disliked": -1}
SIDES = {sign: side for side, sign in SIGNS.items()}


def has_no_trace() -> sa.ColumnElement[bool]:
    return ~sa.exists().where(
        traces.c.agent == feedback.c.agent, traces.c.id == feedback.c.trace_id
    )


class FeedbackRows(WeeklyRows):
    def __init__(self, database: Database, agent: str, settings: UsersFeedback) -> None:
        super().__init__(database, agent)
        self._settings = settings

    def add(self, new: list[Feedback]) -> None:
        """Keeps the latest of each, and no comment on a trace whose own text is gone."""
        erased = Marks(self.db, self.agent).erased((each.subject, each.trace_id) for each in new)
        new = [each for each in new if (each.subject, each.trace_id) not in erased]
        ids = {each.trace_id for each in new}
        query = self.select(traces, traces.c.id).where(traces.c.expired)
        expired = {name for (name,) in self.among(query, traces.c.id, ids)}
        stored = {_key(each): each for each in self._all_of(ids)}
        latest = dict(stored)
        for each in new:
            old = latest.get(_key(each), each)
            is_older = old.time and (not each.time or each.time < old.time)
            if not is_older and each.is_apart >= old.is_apart:
                comment = "" if each.trace_id in expired else each.comment
                value = old.value if each.value is None else each.value
                latest[_key(each)] = each.but(value=value, comment=comment, subject="")
        changed = [each for key, each in latest.items() if stored.get(key) != each]
        if rows := [self.row(f, "trace_id", "name", "span", **_columns(f)) for f in changed]:
            with self.changing(self.weeks_of(traces.c.id, {f.trace_id for f in changed})) as db:
                db.execute(self.db.putting(feedback, rows[0]), rows)

    def forget_strays(self) -> None:
        """Deletes what waits for a trace that was erased, or that has not come in time."""
        query = self.select(feedback, feedback.c.trace_id, feedback.c.arrived).where(has_no_trace())
        strays, oldest = self.db.read(query), time.time() - KEPT_SECONDS
        erased = Marks(self.db, self.agent).erased(("", name) for name, _ in strays)
        if due := [{"run": n} for n, came in strays if came < oldest or ("", n) in erased]:
            self.db.write(self.delete(feedback, feedback.c.trace_id == sa.bindparam("run")), due)

    def middles(self) -> dict[str, float]:
        """Each name that counts, with the middle of the scale that its numbers are on."""
        columns = feedback.c.name, feedback.c.number
        query = self.select(feedback, *columns, sa.func.count()).group_by(*columns)
        rows = map_reduce(self.db.read(query), lambda row: row.name)
        return {
            name: self._settings.middle_of({n: times for _, n, times in own if n is not None})
            for name, own in sorted(rows.items())
            if self._settings.counts(name)
        }

    def sides(self) -> sa.Subquery:
        """By trace, a sign as in SIGNS. One dislike outweighs the likes of other turns."""
        middles, number = self.middles(), feedback.c.number
        middle = sa.case(middles or {"": 0}, value=feedback.c.name)
        sign = sa.func.coalesce(
            feedback.c.thumb, sa.case((number > middle, 1), (number < middle, -1), else_=0)
        )
        side = sa.case((sa.func.min(sign) < 0, -1), else_=sa.func.max(sign)).label("side")
        query = self.select(feedback, feedback.c.trace_id, side)
        return query.where(feedback.c.name.in_(middles)).group_by(feedback.c.trace_id).subquery()

    def counts(self) -> dict[date, Counter[Side]]:
        sides, found = self.sides(), dict[date, Counter[Side]]()
        query = self._with(sides, traces.c.week, sides.c.side, sa.func.count())
        for week, sign, number in self.db.read(query.group_by(traces.c.week, sides.c.side)):
            found.setdefault(week, Counter())[SIDES[sign]] = number
        return found

    def of(self, trace_ids: list[str]) -> dict[str, list[Feedback]]:
        own = (each for each in self._all_of(set(trace_ids)) if self._settings.counts(each.name))
        return dict(map_reduce(sorted(own, key=_key), lambda each: each.trace_id))

    def sides_of(self, trace_ids: list[str]) -> dict[str, Side]:
        rows = self.among(sa.select(sides := self.sides()), sides.c.trace_id, trace_ids)
        return {name: SIDES[sign] for name, sign in rows}

    def rated(self, first: date) -> list[Judged]:
        """The liked and the disliked traces, oldest first, with 1 or 0 as their one value."""
        sides = self.sides()
        about = [traces.c.body[key].as_string() for key in ("time", "prompt_version")]
        query = self._with(sides, UNIT, *about, sides.c.side)
        found = (
            Judged(subject=who, time=at, version=version, values={FEEDBACK: sign > 0}, issues={})
            for who, at, version, sign in self.db.read(query.where(traces.c.week >= first))
            if sign
        )
        return sorted(found, key=lambda trace: (trace.time, trace.subject))

    def unexplained(self, first: date, last: date) -> list[Card]:
        """The disliked traces that L2 may read, and has not."""
        sides = self.sides()
        read = self.select(diagnoses, diagnoses.c.trace_id).where(diagnoses.c.judge == FEEDBACK)
        query = self._with(sides, *(traces.c[name] for name in Card._fields)).where(
            sides.c.side < 0,
            traces.c.week.between(first, last),
            ~traces.c.heldout & ~traces.c.expired,
            traces.c.id.not_in(read),
        )
        return [Card(*row) for row in self.db.read(query)]

    def diagnoses(self, first: date, last: date) -> list[tuple[str, Diagnosis]]:
        """Those of the traces that are still disliked, each with its subject."""
        sides = self.sides()
        own = (diagnoses.c.agent == traces.c.agent) & (diagnoses.c.trace_id == traces.c.id)
        query = self._with(sides, UNIT, diagnoses.c.body).join(diagnoses, own)
        query = query.where(diagnoses.c.judge == FEEDBACK, sides.c.side < 0, ~traces.c.expired)
        rows = self.db.read(query.where(traces.c.week.between(first, last)).order_by(traces.c.id))
        return [(subject, Diagnosis.model_validate(body)) for subject, body in rows]

    def diagnosis_of(self, trace_id: str) -> Diagnosis | None:
        own = diagnoses.c.trace_id == trace_id, diagnoses.c.judge == FEEDBACK
        return self.first(Diagnosis, self.select(diagnoses).where(*own))

    def _with(self, sides: sa.Subquery, *columns: sa.ColumnElement) -> sa.Select:
        joined = sides.join(traces, traces.c.id == sides.c.trace_id)
        return self.select(traces, *columns).select_from(joined)

    def _all_of(self, ids: set[str]) -> list[Feedback]:
        rows = self.among(self.select(feedback), feedback.c.trace_id, ids)
        return [Feedback.model_validate(body) for (body,) in rows]


def _key(feedback: Feedback) -> tuple[str, str, str]:
    return feedback.trace_id, feedback.name, feedback.span


def _columns(feedback: Feedback) -> dict[str, float | None]:
    value = feedback.value
    thumb, number = (2 * value - 1, None) if isinstance(value, bool) else (None, value)
    return {"thumb": thumb, "number": number, "arrived": time.time()}
