"""Quality over time, and who changed the prompt."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from statistics import fmean

from pydantic import computed_field

from rsi_pipeline.quality import quality_of
from rsi_pipeline.records import Candidate, FollowUp, Judged, Record
from rsi_pipeline.weeks import week_of


class Point(Record):
    """Mean quality, each subject counting once, with a 95% interval."""

    name: str
    first_week: date
    last_week: date
    subjects: int
    unscored: int  # scores that it leaves out
    quality: float
    low: float
    high: float


class Slope(Record):
    agent: str
    judge: str
    versions: list[Point]
    weeks: list[Point]
    weeks_left_out: list[date]  # that judge has not scored them on all its dimensions
    changes: int
    changes_proposed: int
    edits: list[FollowUp]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_proposed(self) -> float | None:
        return self.changes_proposed / self.changes if self.changes else None


def points(traces: Sequence[Judged], name_of: Callable[[Judged], str]) -> list[Point]:
    """`traces` are in order of time, and so are the points."""
    groups: dict[str, list[Judged]] = defaultdict(list)
    for trace in traces:
        groups[name_of(trace)].append(trace)
    return [_point(name, group) for name, group in groups.items() if any(t.values for t in group)]


def changes_by_people(baselines: list[str], merged: list[Candidate]) -> int:
    """A merge that came with other changes counts once for the pipeline, and once here."""
    ours = {(candidate.baseline, candidate.prompt) for candidate in merged}
    return sum(change not in ours for change in pairwise(baselines))


def _point(name: str, traces: list[Judged]) -> Point:
    by_subject: dict[str, list[Judged]] = defaultdict(list)
    for trace in traces:
        by_subject[trace.subject].append(trace)
    found = quality_of([[_mean(own, n) for n in (None, 0, 1)] for own in by_subject.values()])
    return Point(
        name=name,
        first_week=week_of(traces[0].time),
        last_week=week_of(traces[-1].time),
        subjects=found["subjects"],
        unscored=sum(len(trace.unscored) for trace in traces),
        quality=found["quality"],
        low=found["interval"][0],
        high=found["interval"][1],
    )


def _mean(traces: list[Judged], unscored: int | None) -> float | None:
    """`unscored` is what a missing score counts as, if it counts."""
    rows = ([*t.values.values(), *[unscored] * len(t.unscored)] for t in traces)
    known = ([value for value in row if value is not None] for row in rows)
    means = [fmean(row) for row in known if row]
    return fmean(means) if means else None
