"""Quality over time, and who changed the prompt."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from statistics import fmean

from pydantic import computed_field

from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.quality import as_drawn, quality_of
from rsi_pipeline.core.records import Candidate, FollowUp, Judged, Record, WeekSummary
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.loop.follow.comparable import comparable
from rsi_pipeline.loop.follow.merges import follow_merges, judged_traces, merged_trials
from rsi_pipeline.store import Store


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


def slope_of(agent: Agent, store: Store) -> Slope:
    judges, weeks = comparable(agent.rubric, store)
    totals, sizes, draws = store.totals.weeks(), store.traces.counts(), store.marks.draws()
    summaries = [WeekSummary(week=w, traces=sizes[w].traces, **totals[w].figures) for w in weeks]
    traces, merged = judged_traces(store, weeks), merged_trials(store)
    prompts = [baseline.prompt for baseline in store.rounds.baselines()]
    return Slope(
        agent=agent.name,
        judge=digest(judges, length=8),
        versions=points(traces, lambda trace: trace.version),
        weeks=[
            _week_point(as_drawn(each, draws.get(each.week), sizes[each.week].subjects))
            for each in summaries
        ],
        weeks_left_out=sorted({*store.traces.per_week()} - {*weeks}),
        changes=len(merged) + changes_by_people(prompts, [trial.candidate for trial in merged]),
        changes_proposed=len(merged),
        edits=follow_merges(agent.config, store, merged, traces),
    )


def _week_point(summary: WeekSummary) -> Point:
    """The scorecard's own figures."""
    week, (low, high) = summary.week, summary.interval or (0, 1)
    own = summary.model_dump(include={"subjects", "unscored", "quality"})
    return Point(name=str(week), first_week=week, last_week=week, low=low, high=high, **own)
