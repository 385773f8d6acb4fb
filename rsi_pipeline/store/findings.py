"""Scores, diagnoses and issues."""

from collections import Counter
from datetime import date
from typing import Any

import sqlalchemy as sa

from rsi_pipeline.records import Decision, Diagnosis, Issue, Judged, Score
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import decisions, diagnoses, issues, scores, traces

KEY = ("trace_id", "dimension", "judge")
SCORED = scores.join(
    traces, (traces.c.agent == scores.c.agent) & (traces.c.id == scores.c.trace_id)
).outerjoin(diagnoses, sa.and_(*(diagnoses.c[key] == scores.c[key] for key in ("agent", *KEY))))


class Findings(AgentRows):
    def use_judges(self, week: date, versions: list[str]) -> None:
        """Scores by other versions of the judge are kept, and no longer counted."""
        of_week = (scores.c.agent == self.agent) & (scores.c.week == week)
        self.db.write(scores.update().where(of_week).values(in_force=scores.c.judge.in_(versions)))

    def save_scores(self, week: date, new: list[Score]) -> None:
        self.db.put(
            scores, [self.row(s, *KEY, "value", "low", week=week, in_force=True) for s in new]
        )

    def scores(self, week: date) -> list[Score]:
        query = self._in_force(week, week, scores.c.body)
        return sorted(map(Score.model_validate, self.bodies(query)), key=_order)

    def save_diagnoses(self, new: list[Diagnosis]) -> None:
        self.db.put(diagnoses, [self.row(d, *KEY, "cause", "issue_id") for d in new])

    def diagnoses(self, first: date, last: date) -> list[Diagnosis]:
        query = self._in_force(first, last, diagnoses.c.body).where(diagnoses.c.judge.is_not(None))
        return sorted(map(Diagnosis.model_validate, self.bodies(query)), key=_order)

    def latest(
        self, last: date, most: int, dimension: str | None = None
    ) -> list[tuple[date, str, Diagnosis]]:
        """The newest diagnoses, each with its week and subject."""
        query = (
            self._in_force(date.min, last, scores.c.week, traces.c.subject, diagnoses.c.body)
            .where(diagnoses.c.cause.is_not(None))
            .where(scores.c.dimension == dimension if dimension else sa.true())
            .order_by(scores.c.week.desc(), scores.c.trace_id, scores.c.dimension)
        )
        rows = self.db.read(query.limit(most))
        return [(week, subject, Diagnosis.model_validate(body)) for week, subject, body in rows]

    def issues_before(self, week: date) -> list[tuple[str, date, int]]:
        """Each issue's id, with its last week and its count until then."""
        found = diagnoses.c.issue_id, sa.func.max(scores.c.week), sa.func.count()
        query = self._in_force(date.min, week, *found).where(scores.c.week < week)
        labelled = query.where(found[0].is_not(None)).group_by(found[0]).order_by(found[0])
        return [tuple(row) for row in self.db.read(labelled)]

    def add_issues(self, new: list[Issue]) -> None:
        self.db.add(issues, [self.row(issue, "id") for issue in new])

    def issues(self) -> list[Issue]:
        return list(
            map(Issue.model_validate, self.bodies(self.select(issues).order_by(issues.c.id)))
        )

    def decide(self, changed: list[Decision]) -> None:
        self.db.put(decisions, [self.row(decision, "issue_id") for decision in changed])

    def decisions(self) -> list[Decision]:
        return list(map(Decision.model_validate, self.bodies(self.select(decisions))))

    def unscored(self, first: date, last: date) -> list[tuple[str, str, int]]:
        """Each dimension and reason, with its count."""
        query = self._in_force(first, last, scores.c.dimension, scores.c.body["note"].as_string())
        found = Counter(map(tuple, self.db.read(query.where(scores.c.value.is_(None)))))
        return [(dimension, reason, n) for (dimension, reason), n in found.most_common()]

    def sightings(self, first: date, last: date) -> list[tuple[str, date, str]]:
        query = self._in_force(first, last, diagnoses.c.issue_id, scores.c.week, traces.c.subject)
        return [tuple(row) for row in self.db.read(query.where(diagnoses.c.issue_id.is_not(None)))]

    def first_weeks(self) -> dict[str, date]:
        query = self._in_force(date.min, date.max, diagnoses.c.issue_id, sa.func.min(scores.c.week))
        labelled = query.where(diagnoses.c.issue_id.is_not(None))
        return dict(self.db.read(labelled.group_by(diagnoses.c.issue_id)))

    def examined(self, first: date, last: date) -> dict[tuple[str, date], int]:
        """By dimension and week, the scores that passed or were labelled with an issue."""
        groups = (scores.c.dimension, scores.c.week)
        query = (
            self._in_force(first, last, *groups, sa.func.count(scores.c.value))
            .where(~traces.c.heldout, ~scores.c.low | diagnoses.c.issue_id.is_not(None))
            .group_by(*groups)
        )
        return {(dimension, week): n for dimension, week, n in self.db.read(query)}

    def totals(self, first: date, last: date) -> dict[date, dict[str, Any]]:
        count = sa.func.count
        columns = {
            "judged": count(scores.c.trace_id.distinct()),
            "scored": count(scores.c.value),
            "unscored": count().filter(scores.c.value.is_(None)),
            "low": count().filter(scores.c.low),
            "heldout_low": count().filter(scores.c.low & traces.c.heldout),
            "diagnosed": count(diagnoses.c.cause),
            "issues": count(diagnoses.c.issue_id.distinct()),
            "quality": sa.func.avg(scores.c.value),
        }
        query = self._in_force(first, last, scores.c.week, *columns.values()).group_by(
            scores.c.week
        )
        return {week: dict(zip(columns, rest, strict=True)) for week, *rest in self.db.read(query)}

    def judged(self, first: date, judges: list[str]) -> list[Judged]:
        """The traces that these versions of the judge have scored, oldest first."""
        about = [traces.c.body[key].as_string() for key in ("time", "prompt_version")]
        query = (
            self.select(scores, traces.c.id, traces.c.subject, *about, traces.c.heldout)
            .add_columns(scores.c.dimension, scores.c.value, scores.c.low, diagnoses.c.issue_id)
            .select_from(SCORED)
            .where(scores.c.judge.in_(judges), scores.c.week >= first, scores.c.value.is_not(None))
        )
        found: dict[str, Judged] = {}
        for key, subject, time, version, heldout, name, value, low, issue in self.db.read(query):
            if key not in found:
                found[key] = Judged(
                    subject=subject, time=time, version=version, values={}, issues={}
                )
            found[key].values[name] = value
            if not heldout and (issue or not low):
                found[key].issues[name] = issue
        return [found[key] for key in sorted(found, key=lambda key: (found[key].time, key))]

    def _in_force(self, first: date, last: date, *columns: Any) -> sa.Select:
        query = self.select(scores, *columns).select_from(SCORED)
        return query.where(scores.c.in_force, scores.c.week.between(first, last))


def _order(record: Score | Diagnosis) -> tuple[str, str]:
    return record.dimension, record.trace_id
