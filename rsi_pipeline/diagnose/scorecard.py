"""Ranks issues by the subjects that they affect."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Literal

from rsi_pipeline.records import MENDABLE, FollowUp, Issue, Record, WeekSummary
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
    sightings: Iterable[tuple[str, date, str]],
    first_weeks: dict[str, date],
    examined: dict[tuple[str, date], int],
    weeks_per_tick: int,
) -> list[Standing]:
    """`sightings` are (issue, week, subject). `examined` counts, by dimension and week, the
    traces in which an issue would have been seen."""
    seen: dict[str, list[tuple[date, str]]] = defaultdict(list)
    for issue_id, week, subject in sightings:
        seen[issue_id].append((week, subject))

    def standing(issue: Issue) -> Standing:
        first, last = first_weeks[issue.id], max(week for week, _ in seen[issue.id])
        looked = {week: n for (name, week), n in examined.items() if name == issue.dimension}
        until = sum(n for week, n in looked.items() if week <= last)
        since = sum(n for week, n in looked.items() if week > last)
        gone = since * len(seen[issue.id]) >= CASES_MISSED * max(until, 1)
        return Standing(
            **issue.model_dump(),
            subjects=len({subject for _, subject in seen[issue.id]}),
            status="gone"
            if gone
            else "new"
            if last - first < weeks_per_tick * WEEK
            else "recurring",
            first_week=first,
            last_week=last,
            subjects_by_week=Counter(week for week, _ in sorted(set(seen[issue.id]))),
        )

    standings = [standing(issue) for issue in issues if issue.id in seen]
    return sorted(standings, key=lambda s: (s.status == "gone", -s.subjects, s.id))
