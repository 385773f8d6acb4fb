"""Ranks issues by the subjects that they affect."""

from collections.abc import Iterable
from datetime import date
from typing import Literal

from rsi_pipeline.records import MENDABLE, FollowUp, Issue, Record, Sightings, WeekSummary
from rsi_pipeline.weeks import WEEK

# A quiet spell shows that an issue is gone only if this many cases were due in it: at the old
# rate, seeing none has a chance of 5%.
CASES_MISSED = 3


class Standing(Issue):
    subjects: int
    status: Literal["new", "recurring", "gone"]
    first_week: date
    last_week: date
    subjects_by_week: dict[date, int]

    @property
    def mendable(self) -> bool:
        return self.cause in MENDABLE and self.status != "gone"


class Scorecard(Record):
    agent: str
    weeks: list[WeekSummary]
    issues: list[Standing]
    dismissed: list[Standing] = []
    edits: list[FollowUp] = []


def rank(
    issues: Iterable[Issue],
    seen: dict[str, Sightings],
    first_weeks: dict[str, date],
    examined: dict[tuple[str, date], float],
    weeks_per_tick: int,
) -> list[Standing]:
    """`examined` counts, by dimension and week, the traces in which an issue would have shown."""

    def standing(issue: Issue) -> Standing:
        first, last = first_weeks[issue.id], max(seen[issue.id].subjects_by_week)
        looked = {week: n for (name, week), n in examined.items() if name == issue.dimension}
        until = sum(n for week, n in looked.items() if week <= last)
        since = sum(n for week, n in looked.items() if week > last)
        gone = since * seen[issue.id].cases >= CASES_MISSED * max(until, 1)
        is_new = last - first < weeks_per_tick * WEEK
        return Standing(
            **issue.model_dump(),
            subjects=seen[issue.id].subjects,
            status="gone" if gone else "new" if is_new else "recurring",
            first_week=first,
            last_week=last,
            subjects_by_week=seen[issue.id].subjects_by_week,
        )

    standings = [standing(issue) for issue in issues if issue.id in seen]
    return sorted(standings, key=lambda s: (s.status == "gone", -s.subjects, s.id))
