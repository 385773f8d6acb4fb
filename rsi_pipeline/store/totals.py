"""What scores and diagnoses add up to. Reading it takes no longer with more traces."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from typing import Any

import sqlalchemy as sa

from rsi_pipeline.core.quality import quality_of
from rsi_pipeline.core.records import Record, Sightings
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.store.findings import IS_DUE, ScoreRows
from rsi_pipeline.store.tables import diagnoses, scores, traces
from rsi_pipeline.store.traces import UNIT

MOST_REASONS = 50
count = sa.func.count
REASON = scores.c.body["note"].as_string().label("reason")
FIGURES = {
    "judged": count(scores.c.trace_id.distinct()),
    "scored": count(scores.c.value),
    "unscored": count().filter(scores.c.value.is_(None)),
    "low": count().filter(scores.c.low),
    "heldout_low": count().filter(scores.c.low & traces.c.heldout),
    "diagnosed": count(diagnoses.c.cause),
    "l2_failed": count(diagnoses.c.judge) - count(diagnoses.c.cause),
    "unfiled": count(diagnoses.c.cause).filter(diagnoses.c.issue_id.is_(None), ~traces.c.expired),
    "issues": count(diagnoses.c.issue_id.distinct()),
    "no_majority": count().filter(~scores.c.body["majority"].as_boolean()),
}
PICKS = {"picked": FIGURES["judged"], "picked_low": FIGURES["judged"].filter(scores.c.low)}


class Week(Record):
    figures: dict[str, Any]
    scored: dict[str, int]  # by dimension, as is the next
    examined: dict[str, float]  # the scores among which L2 would have found an issue
    causes: dict[str, int]
    issues: dict[str, int]
    unscored: list[tuple[str, str, int]]  # dimension, reason and count


class Totals(ScoreRows):
    def weeks(self, first: date = date.min, last: date = date.max) -> dict[date, Week]:
        found = self.by_week("findings", self._week, first, last).items()
        return {week: Week(**body) for week, body in found if body}

    def scored(self) -> dict[tuple[str, date], int]:
        """By dimension and week."""
        return {(d, w): n for w, week in self.weeks().items() for d, n in week.scored.items()}

    def unscored(self, first: date, last: date) -> list[tuple[str, str, int]]:
        found: Counter[tuple[str, str]] = Counter()
        for week in self.weeks(first, last).values():
            found.update({(name, reason): n for name, reason, n in week.unscored})
        return [(name, reason, n) for (name, reason), n in found.most_common()]

    def issues_before(self, week: date) -> list[tuple[str, date, int]]:
        """Each issue's id, with its last week and its count until then."""
        last, cases = dict[str, date](), Counter[str]()
        for when, totals in self.weeks(last=week - WEEK).items():
            last |= dict.fromkeys(totals.issues, when)
            cases.update(totals.issues)
        return [(name, last[name], cases[name]) for name in sorted(last)]

    def sightings(self, first: date, last: date, roots: Mapping[str, str]) -> dict[str, Sightings]:
        """By issue. `roots` says which issue each is merged into."""

        def make() -> dict[str, Sightings]:
            columns = diagnoses.c.issue_id, scores.c.week, UNIT, diagnoses.c.cause
            query = self.in_force(first, last, *columns, scores.c.screened)
            seen, causes = defaultdict(list), defaultdict[str, Counter](Counter)
            for name, week, subject, cause, screened in self.db.read(
                query.where(columns[0].is_not(None))
            ):
                causes[name][cause] += 1
                seen[roots.get(name, name)].append((week, subject, screened))
            return {name: _sightings(cases, causes[name]) for name, cases in seen.items()}

        found = self.summary("issues seen", (first, last), roots, make)
        return {name: Sightings(**body) for name, body in found.items()}

    def subjects_examined(self, first: date, last: date) -> dict[str, tuple[float, float]]:
        """By dimension, the most and the fewest subjects among whom L2 would have found an issue.

        L2 reads a sample of those with a low score, so only that share of the others counts. One
        whose low scores it read in part counts whole in the first figure, and in part in the other.
        L2 may fail on one kind of trace, so its failures count as read in the first figure.
        """

        def make() -> dict[str, tuple[float, float]]:
            low, read = count().filter(scores.c.low), count(diagnoses.c.issue_id)
            tried = count(diagnoses.c.judge).label("tried")
            figures = low.label("low"), read.label("n"), tried
            own = self.sampled(first, last, scores.c.dimension, *figures)
            own = own.where(scores.c.value.is_not(None), ~traces.c.heldout)
            each = own.group_by(scores.c.dimension, UNIT).subquery()
            parts = sa.func.sum(sa.cast(each.c.n, sa.Float) / sa.func.nullif(each.c.low, 0))
            counts = count(), *(count().filter(n > 0) for n in (each.c.low, each.c.tried)), parts
            rows = self.db.read(sa.select(each.c.dimension, *counts).group_by(each.c.dimension))
            return {
                name: (seen * whole / failed, seen * part / failed) if failed else (seen, seen)
                for name, seen, failed, whole, part in rows
            }

        return self.summary("subjects tried", (first, last), None, make)

    def _week(self, week: date) -> Week | dict[str, Any]:
        def counted(*groups: Any, only: Any) -> list[Any]:
            query = self.sampled(week, week, *groups, count()).where(only)
            return list(map(tuple, self.db.read(query.group_by(*groups).order_by(count().desc()))))

        (figures,) = self.db.read(self.sampled(week, week, *FIGURES.values()))
        if not figures[0]:
            return {}
        has_level, is_labelled = scores.c.value.is_not(None), diagnoses.c.issue_id.is_not(None)
        visible = has_level & ~traces.c.heldout
        seen, low, labelled = (
            dict(counted(scores.c.dimension, only=visible & only))
            for only in (sa.true(), scores.c.low, is_labelled)
        )
        causes = counted(diagnoses.c.cause, only=diagnoses.c.judge.is_not(None))
        picks = self.in_force(week, week, *PICKS.values()).where(scores.c.screened)
        picked = dict(zip(PICKS, *self.db.read(picks), strict=True))
        return Week(
            figures=dict(zip(FIGURES, figures, strict=True)) | picked | self._quality(week),
            scored=dict(counted(scores.c.dimension, only=has_level)),
            # L2 reads a sample of the low scores, so only that share of the passes counts.
            examined={
                name: n * (labelled.get(name, 0) / low[name] if name in low else 1)
                for name, n in seen.items()
            },
            causes={cause or "undiagnosed": n for cause, n in causes},
            issues=dict(counted(diagnoses.c.issue_id, only=is_labelled)),
            unscored=counted(scores.c.dimension, REASON, only=~has_level)[:MOST_REASONS],
        )

    def _quality(self, week: date) -> dict[str, Any]:
        """A trace's mean over its dimensions, then a subject's over its traces."""
        value, avg = scores.c.value, sa.func.avg
        means = [avg(value), avg(sa.func.coalesce(value, 0)), avg(sa.func.coalesce(value, 1))]
        named = [mean.label(f"mean_{n}") for n, mean in enumerate(means)]
        due = self.sampled(week, week).where(IS_DUE)
        by_trace = due.with_only_columns(sa.func.min(UNIT).label("unit"), *named)
        each = by_trace.group_by(scores.c.trace_id).subquery()
        by_subject = sa.select(*(avg(each.c[m.name]) for m in named)).group_by(each.c.unit)
        reasons = due.with_only_columns(REASON).where(value.is_(None)).group_by(REASON)
        commonest = self.db.read(reasons.order_by(count().desc(), REASON).limit(1))
        return quality_of(self.db.read(by_subject)) | {"why_left_out": "".join(*commonest or [""])}


def _sightings(cases: list[tuple[date, str, bool]], causes: Counter) -> Sightings:
    drawn = [(week, subject) for week, subject, screened in cases if not screened]
    subjects = {subject for _, subject in drawn}
    return Sightings(
        cases=len(drawn),
        subjects=len(subjects),
        subjects_by_week=Counter(week for week, _ in sorted(set(drawn))),
        causes=causes,
        screened=len({subject for _, subject, _ in cases} - subjects),
        screened_weeks=sorted({week for week, _, screened in cases if screened}),
    )
