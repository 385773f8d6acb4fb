"""Scores, diagnoses and issues."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import date
from typing import Any

import sqlalchemy as sa

from rsi_pipeline.core.records import Decision, Diagnosis, Issue, Judged, Score
from rsi_pipeline.store.tables import decisions, diagnoses, issues, scores, traces
from rsi_pipeline.store.traces import UNIT
from rsi_pipeline.store.weekly import WeeklyRows

KEY = ("trace_id", "dimension", "judge")
SCORED = scores.join(
    traces, (traces.c.agent == scores.c.agent) & (traces.c.id == scores.c.trace_id)
).outerjoin(diagnoses, sa.and_(*(diagnoses.c[key] == scores.c[key] for key in ("agent", *KEY))))
# A score is due unless its dimension does not apply to the trace.
APPLIES = sa.func.coalesce(scores.c.body["applies"].as_boolean(), sa.true())
IS_DUE = scores.c.value.is_not(None) | APPLIES


class ScoreRows(WeeklyRows):
    def in_force(self, first: date, last: date, *columns: Any) -> sa.Select:
        query = self.select(scores, *columns).select_from(SCORED)
        return query.where(scores.c.in_force, scores.c.week.between(first, last))

    def sampled(self, first: date, last: date, *columns: Any) -> sa.Select:
        """Without the screen's picks. Every estimate must start from these."""
        return self.in_force(first, last, *columns).where(~scores.c.screened)


class Findings(ScoreRows):
    def use(self, week: date, versions: list[str], sample: Collection[str] | None = None) -> None:
        """Scores by other judges, or outside the sample and the screen's picks, are not counted.

        A trace with no text cannot be judged again, so its scores stand.
        """
        key = [scores.c[name] for name in KEY]
        query = self.select(scores, *key, scores.c.in_force, scores.c.screened).select_from(SCORED)
        rows = [
            {f"its_{name}": value for name, value in zip(KEY, row, strict=False)}
            for row in self.db.read(query.where(scores.c.week == week, ~traces.c.expired))
            if row.in_force
            != (
                row.judge in versions and (row.screened or sample is None or row.trace_id in sample)
            )
        ]
        if rows:
            its = [column == sa.bindparam(f"its_{column.name}") for column in key]
            change = self.update(scores, *its).values(in_force=~scores.c.in_force)
            with self.changing([week]) as connection:
                connection.execute(change, rows)

    def tried(
        self, first: date, last: date, versions: list[str], *, screened: bool
    ) -> dict[str, set[str]]:
        """By trace, the dimensions that these judges have tried to score."""
        query = self.select(scores, scores.c.trace_id, scores.c.dimension)
        query = query.where(scores.c.week.between(first, last), scores.c.judge.in_(versions))
        found = defaultdict(set)
        for name, dimension in self.db.read(query if screened else query.where(~scores.c.screened)):
            found[name].add(dimension)
        return dict(found)

    def judges(self, first: date, last: date) -> list[str]:
        """The versions that have scored in these weeks, in force or not."""
        query = self.select(scores, scores.c.judge).where(scores.c.week.between(first, last))
        return self.bodies(query.distinct())

    def lows(self, first: date, last: date, versions: list[str]) -> dict[tuple[str, str], bool]:
        """By trace and dimension, whether the level that these judges gave is low."""
        query = self.in_force(first, last, scores.c.trace_id, scores.c.dimension, scores.c.low)
        query = query.where(scores.c.judge.in_(versions), scores.c.value.is_not(None))
        return {(name, dimension): low for name, dimension, low in self.db.read(query)}

    def picked(self, first: date, last: date) -> set[str]:
        """The traces that were judged only because the screen picked them."""
        query = self.in_force(first, last, scores.c.trace_id).where(scores.c.screened)
        return set(self.bodies(query))

    def diagnosed(self, first: date, last: date) -> set[str]:
        query = self.in_force(first, last, scores.c.trace_id)
        return set(self.bodies(query.where(diagnoses.c.cause.is_not(None))))

    def save_scores(self, week: date, new: list[Score], *, screened: bool = False) -> None:
        about = {"week": week, "in_force": True, "screened": screened}
        if rows := [self.row(s, *KEY, "value", "low", **about) for s in new]:
            with self.changing([week]) as connection:
                connection.execute(self.db.putting(scores, rows[0]), rows)

    def scores(self, week: date) -> list[Score]:
        query = self.in_force(week, week, scores.c.body)
        return sorted(self.records(Score, query), key=_order)

    def scores_of(self, trace_ids: list[str]) -> list[Score]:
        query = self.select(scores).where(scores.c.in_force)
        rows = self.among(query, scores.c.trace_id, trace_ids)
        return sorted((Score.model_validate(body) for (body,) in rows), key=_order)

    def scored(self, trace_ids: list[str]) -> set[tuple[str, str]]:
        """Each trace and dimension that has a level in a sample.

        A pick joins a grown sample only when its turn comes, and it is scored again from the cache.
        """
        query = self.select(scores, scores.c.trace_id, scores.c.dimension)
        query = query.where(scores.c.in_force, ~scores.c.screened, scores.c.value.is_not(None))
        return set(map(tuple, self.among(query, scores.c.trace_id, trace_ids)))

    def worst(self, week: date, most: int) -> list[Score]:
        """The lowest scores, with the unscored first. None is of a held-out trace."""
        query = self.in_force(week, week, scores.c.body).where(~traces.c.heldout)
        query = query.order_by(scores.c.value.nulls_first(), scores.c.dimension, scores.c.trace_id)
        return self.records(Score, query.limit(most))

    def save_diagnoses(self, new: list[Diagnosis], named: Collection[Issue] = ()) -> None:
        if rows := [self.row(d, *KEY, "cause", "issue_id") for d in new]:
            with self.changing(self.weeks_of(traces.c.id, [d.trace_id for d in new])) as connection:
                connection.execute(self.db.putting(diagnoses, rows[0]), rows)
                if named:
                    connection.execute(self.db.adding(issues), [self.row(i, "id") for i in named])

    def forget_diagnoses(self, week: date, trace_ids: Collection[str]) -> None:
        if rows := [{"its_id": name} for name in trace_ids]:
            theirs = self.delete(diagnoses, diagnoses.c.trace_id == sa.bindparam("its_id"))
            with self.changing([week]) as connection:
                connection.execute(theirs, rows)

    def diagnoses(self, first: date, last: date, most: int | None = None) -> list[Diagnosis]:
        query = self.in_force(first, last, diagnoses.c.body).where(diagnoses.c.judge.is_not(None))
        return sorted(self.records(Diagnosis, query.limit(most)), key=_order)

    def diagnoses_of(self, trace_ids: list[str]) -> list[Diagnosis]:
        query = self.select(scores, diagnoses.c.body).select_from(SCORED)
        query = query.where(scores.c.in_force, diagnoses.c.cause.is_not(None))
        rows = self.among(query, scores.c.trace_id, trace_ids)
        return sorted((Diagnosis.model_validate(body) for (body,) in rows), key=_order)

    def sentences_on(self, trace_ids: list[str]) -> set[str]:
        """What L2 has said of these traces, under any judge."""
        query = self.select(diagnoses, diagnoses.c.body["sentence"].as_string())
        return {sentence for (sentence,) in self.among(query, diagnoses.c.trace_id, trace_ids)}

    def undiagnosed(self, week: date) -> Counter[str]:
        """By trace, its low scores that have no cause."""
        query = self.in_force(week, week, scores.c.trace_id).where(scores.c.low)
        query = query.where(~traces.c.expired, ~traces.c.heldout, diagnoses.c.cause.is_(None))
        return Counter(self.bodies(query))

    def unlabelled(self, week: date) -> list[str]:
        """The ids of the traces with a diagnosis that belongs to no issue."""
        query = self.in_force(week, week, scores.c.trace_id).where(~traces.c.expired)
        query = query.where(diagnoses.c.cause.is_not(None), diagnoses.c.issue_id.is_(None))
        return sorted(set(self.bodies(query)))

    def latest(
        self, last: date, most: int, dimension: str | None = None
    ) -> list[tuple[date, str, Diagnosis]]:
        """The newest diagnoses, each with its week and subject."""
        query = (
            self.in_force(date.min, last, scores.c.week, traces.c.subject, diagnoses.c.body)
            .where(diagnoses.c.cause.is_not(None), ~traces.c.expired)
            .where(scores.c.dimension == dimension if dimension else sa.true())
            .order_by(scores.c.week.desc(), scores.c.trace_id, scores.c.dimension)
        )
        rows = self.db.read(query.limit(most))
        return [(week, subject, Diagnosis.model_validate(body)) for week, subject, body in rows]

    def add_issues(self, new: list[Issue]) -> None:
        self.db.add(issues, [self.row(issue, "id") for issue in new])

    def issues(self) -> list[Issue]:
        return self.records(Issue, self.select(issues).order_by(issues.c.id))

    def decide(self, changed: list[Decision]) -> None:
        self.db.put(decisions, [self.row(decision, "issue_id") for decision in changed])

    def decisions(self) -> list[Decision]:
        return self.records(Decision, self.select(decisions))

    def judged(self, trace_ids: list[str]) -> list[Judged]:
        """These traces with their scores that are in force, oldest first."""
        about = [traces.c.body[key].as_string() for key in ("time", "prompt_version")]
        query = (
            self.select(scores, traces.c.id, UNIT, *about, traces.c.heldout)
            .add_columns(scores.c.dimension, scores.c.value, scores.c.low, diagnoses.c.issue_id)
            .select_from(SCORED)
            .where(scores.c.in_force, IS_DUE)
        )
        found: dict[str, Judged] = {}
        rows = self.among(query, scores.c.trace_id, trace_ids)
        for key, subject, time, version, heldout, name, value, low, issue in rows:
            if key not in found:
                found[key] = Judged(
                    subject=subject, time=time, version=version, values={}, issues={}
                )
            if value is None:
                found[key].unscored.append(name)
                continue
            found[key].values[name] = value
            if not heldout:
                found[key].issues[name] = (issue or "") if low else None
        return [found[key] for key in sorted(found, key=lambda key: (found[key].time, key))]


def _order(record: Score | Diagnosis) -> tuple[str, str]:
    return record.dimension, record.trace_id
