"""Quality over time, and who changed the prompt."""

from datetime import date
from itertools import pairwise
from statistics import fmean

from more_itertools import map_reduce
from pydantic import computed_field

from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.quality import as_drawn, quality_of
from rsi_pipeline.core.records import Baseline, FollowUp, Judged, Record, Trial, WeekSummary
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.loop.follow.comparable import comparable
from rsi_pipeline.loop.follow.edits import follow_merges, judged_traces
from rsi_pipeline.store import Store


class Point(Record):
    """Mean quality, each subject counting once, with a 95% interval."""

    name: str
    first_week: date
    last_week: date
    live_weeks: list[date] = []  # of a version: those in which it has judged traces
    subjects: int
    unscored: int  # scores that it leaves out
    quality: float
    low: float
    high: float


class Merge(Record):
    candidate_id: str
    day: date
    is_revert: bool


class Slope(Record):
    agent: str
    judge: str
    versions: list[Point]
    weeks: list[Point]
    weeks_left_out: list[date]  # the weeks that `judge` has not scored on all its dimensions
    changes: int
    changes_proposed: int
    edits: list[FollowUp]
    merges: list[Merge] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_proposed(self) -> float | None:
        return self.changes_proposed / self.changes if self.changes else None


def slope_of(agent: Agent, store: Store) -> Slope:
    judges, weeks = comparable(agent.rubric, store)
    totals, sizes, draws = store.totals.weeks(), store.traces.counts(), store.marks.draws()
    summaries = [WeekSummary(week=w, traces=sizes[w].traces, **totals[w].figures) for w in weeks]
    traces, merged = judged_traces(store, weeks), store.rounds.merged()
    versions = map_reduce(traces, lambda trace: trace.version)  # in order of time, as the traces
    # A merge that came with other changes counts once for the pipeline, and once for people.
    ours = {(trial.candidate.baseline, trial.candidate.prompt) for trial in merged}
    baselines = store.rounds.baselines()
    prompts = [baseline.prompt for baseline in baselines]
    return Slope(
        agent=agent.name,
        judge=digest(judges, length=8),
        versions=[
            _point(name, own) for name, own in versions.items() if any(t.values for t in own)
        ],
        weeks=[_week(as_drawn(s, draws.get(s.week), sizes[s.week].subjects)) for s in summaries],
        weeks_left_out=sorted({*store.traces.per_week()} - {*weeks}),
        changes=len(merged) + sum(change not in ours for change in pairwise(prompts)),
        changes_proposed=len(merged),
        edits=follow_merges(agent.config, store, merged, traces),
        merges=[_merge(store, trial, baselines, versions) for trial in merged],
    )


def _merge(
    store: Store, trial: Trial, baselines: list[Baseline], versions: dict[str, list[Judged]]
) -> Merge:
    """Its day is that of its first judged trace, or else when a round first saw it merged."""
    candidate, number = trial.candidate, trial.proposal.merged_in if trial.proposal else None
    day = baselines[number].first_seen.date() if number else store.rounds.dates()[candidate.id]
    # A revert brings back a version that was live before, so only later traces can show it.
    since = baselines[number - 1].last_seen if number and candidate.reverts else None
    own = (trace.time for trace in versions.get(version_of(candidate.prompt), []))
    days = [time.date() for time in own if not since or time >= since] * candidate.changes_prompt
    return Merge(
        candidate_id=candidate.id, day=min([day, *days]), is_revert=bool(candidate.reverts)
    )


def _point(name: str, traces: list[Judged]) -> Point:
    by_subject = map_reduce(traces, lambda trace: trace.subject)
    found = quality_of([[_mean(own, n) for n in (None, 0, 1)] for own in by_subject.values()])
    return Point(
        name=name,
        first_week=week_of(traces[0].time),
        last_week=week_of(traces[-1].time),
        live_weeks=sorted({week_of(trace.time) for trace in traces}),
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


def _week(summary: WeekSummary) -> Point:
    """Uses the scorecard's figures, so that the slope agrees with it."""
    week, (low, high) = summary.week, summary.interval or (0, 1)
    own = summary.model_dump(include={"subjects", "unscored", "quality"})
    return Point(name=str(week), first_week=week, last_week=week, low=low, high=high, **own)
