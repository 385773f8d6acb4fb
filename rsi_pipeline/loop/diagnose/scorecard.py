"""Ranks issues by the subjects that they affect."""

from collections.abc import Iterable
from datetime import date
from typing import Literal

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.quality import as_drawn, exact_interval, widened
from rsi_pipeline.core.records import (
    MENDABLE,
    Blame,
    Cause,
    FollowUp,
    Issue,
    Record,
    Screening,
    Sightings,
    WeekSummary,
)
from rsi_pipeline.core.weeks import LATE_WEEKS, WEEK, WEEKS_PER_TICK, this_week, weeks_between
from rsi_pipeline.loop.diagnose.gaps import Gap, gaps_of
from rsi_pipeline.loop.diagnose.issues import cause_of
from rsi_pipeline.loop.follow.edits import recent_edits
from rsi_pipeline.store import Store

# A quiet spell shows that an issue is gone only if this many cases were due in it: at the old
# rate, seeing none has a chance of 5%.
CASES_MISSED = 3
FEW_MENDABLE = 3
Trend = Literal["rising", "falling", "no clear change"]
Judges = dict[tuple[str, date], str]  # by dimension and week


class Standing(Issue):
    subjects: int  # in the random samples
    screened: int = 0  # further subjects, which the screen found
    share: float = 0  # of the subjects that were scored on its dimension
    interval: tuple[float, float] = (0, 1)  # 95%
    trend: Trend | None = None  # of the newest weeks against the earlier ones, if there are both
    status: Literal["new", "recurring", "gone"]
    first_week: date
    last_week: date
    subjects_by_week: dict[date, int]
    causes: dict[Cause, int] = {}  # how many of its diagnoses name each
    lines: list[str] = []  # those that reruns have shown to cause it, as `file:number`

    @property
    def course(self) -> str:
        is_moving = self.status == "recurring" and self.trend in ("rising", "falling")
        return str(self.trend) if is_moving else self.status

    @property
    def affected(self) -> str:
        return f"{self.subjects:,}" + f" + {self.screened:,}" * bool(self.screened)

    @property
    def mendable(self) -> bool:
        """L2 is often wrong about the cause, so a few diagnoses are enough to try an edit."""
        is_named = self.cause in MENDABLE or self.mendable_cases >= FEW_MENDABLE
        return is_named and self.status != "gone" and not self.is_other

    @property
    def mendable_cases(self) -> int:
        return sum(self.causes.get(cause, 0) for cause in MENDABLE)


class Scorecard(Record):
    agent: str
    weeks: list[WeekSummary]
    other_judge: list[date] = []  # the weeks whose judge was not the newest week's
    issues: list[Standing]
    dismissed: list[Standing] = []
    gaps: list[Gap] = []  # what the rubric misses, going by users' dislikes
    edits: list[FollowUp] = []
    screening: Screening | None = None  # None while every trace is judged


def rank(
    issues: Iterable[Issue],
    seen: dict[str, Sightings],
    first_weeks: dict[str, date],
    examined: dict[tuple[str, date], float],
    judges: Judges,
    weeks_per_tick: int,
) -> list[Standing]:
    """`examined` counts, by dimension and week, the traces in which an issue would have shown."""

    def standing(issue: Issue) -> Standing:
        weeks = [*seen[issue.id].subjects_by_week, *seen[issue.id].screened_weeks]
        first, last = min(first_weeks.get(issue.id, date.max), *weeks), max(weeks)
        alike = _judged_like(judges, issue.dimension, last)
        looked = {week: examined.get((issue.dimension, week), 0) for week in alike}
        until = sum(n for week, n in looked.items() if week <= last)
        since = sum(n for week, n in looked.items() if week > last)
        gone = since * seen[issue.id].cases >= CASES_MISSED * max(until, 1)
        is_new = last - first < weeks_per_tick * WEEK
        causes = seen[issue.id].causes
        return Standing(
            **issue.but(cause=cause_of(causes) if causes else issue.cause).model_dump(),
            causes=causes,
            subjects=seen[issue.id].subjects,
            screened=seen[issue.id].screened,
            status="gone" if gone else "new" if is_new else "recurring",
            first_week=first,
            last_week=last,
            subjects_by_week=seen[issue.id].subjects_by_week,
        )

    standings = [standing(issue) for issue in issues if issue.id in seen]
    return sorted(
        standings, key=lambda s: (s.status == "gone", s.is_other, -s.subjects, -s.screened, s.id)
    )


def _judged_like(judges: Judges, dimension: str, week: date | None = None) -> list[date]:
    """The weeks with the same judge as this one, or as the newest. A new judge changes no issue."""
    own = {when: judge for (name, when), judge in judges.items() if name == dimension}
    version = own.get(week or max(own, default=date.min))
    return [when for when in own if own[when] == version]


def _trend(cases: dict[date, int], looked: dict[date, float], weeks: int) -> Trend | None:
    """An exact test, at 5%, of whether the newest weeks hold their share of the cases."""
    from scipy.special import bdtr

    looked = {week: n for week, n in looked.items() if n}
    newest = [week for week in looked if max(looked) - week < weeks * WEEK]
    if len(newest) == len(looked):
        return None
    due = sum(looked[week] for week in newest) / sum(looked.values())
    found, total = (sum(cases.get(week, 0) for week in each) for each in (newest, looked))
    if bdtr(found, total, due) < 0.025:
        return "falling"
    return "rising" if bdtr(total - found, total, 1 - due) < 0.025 else "no clear change"


def _with_shares(
    issues: list[Standing], store: Store, weeks: list[date], judges: Judges, weeks_per_tick: int
) -> list[Standing]:
    if not issues:
        return []
    examined = store.totals.subjects_examined
    whole, weekly = examined(min(weeks), max(weeks)), {week: examined(week, week) for week in weeks}

    def with_share(issue: Standing) -> Standing:
        name, size = issue.dimension, issue.subjects
        most, fewest = (max(each, size, 1) for each in whole.get(name, (0, 0)))
        looked = {w: weekly[w][name][0] for w in _judged_like(judges, name) if name in weekly[w]}
        return issue.but(
            share=size / most,
            interval=(exact_interval(size, most)[0], exact_interval(size, fewest)[1]),
            trend=_trend(issue.subjects_by_week, looked, weeks_per_tick) if size else None,
        )

    return list(map(with_share, issues))


def summaries_of(
    agent: Agent, store: Store, weeks: tuple[date, date] | None = None
) -> list[WeekSummary]:
    first, last = weeks or store.window()
    counts, within = store.traces.counts(), store.totals.weeks(first, last)
    # The quiet weeks since the newest trace are shown too, or a broken export would look healthy.
    until = last if weeks else min(this_week(), last + LATE_WEEKS * WEEK)
    # A window that reaches back over a gap does not list every empty week of it.
    listed = first if weeks else last - agent.config.search.window_weeks * WEEK
    draws, sides = store.marks.draws(), store.feedback.counts()

    def summary(week: date) -> WeekSummary:
        if week not in counts:
            return WeekSummary(week=week)
        size, figures = counts[week], within[week].figures if week in within else {}
        rate = round(figures["judged"] / size.runs, 6) if figures else None
        found = WeekSummary(week=week, traces=size.traces, sample_rate=rate, **figures)
        found = as_drawn(found, draws.get(week), size.subjects)
        if rated := sides.get(week):
            found = found.but(liked=rated["liked"], disliked=rated["disliked"])
        lost = (agent.config.inputs and store.marks.get(f"unanswered {week}")) or 0
        return widened(found, lost and lost / (lost + size.traces), "Some inputs got no answer.")

    found = [summary(w) for w in weeks_between(first, until) if w in counts or w >= listed]
    return found if counts or weeks else []


def scorecard_of(agent: Agent, store: Store, weeks: tuple[date, date] | None = None) -> Scorecard:
    first, last = weeks or store.window()
    summaries, totals = summaries_of(agent, store, weeks), store.totals.weeks()
    within = {week: each for week, each in totals.items() if first <= week <= last}
    decisions = store.decisions()
    roots = {each.issue_id: decisions.root(each.issue_id) for each in store.findings.decisions()}
    tallies = store.coverage.tallies()
    judges = {(t.dimension, week): t.judge for week in within for t in tallies.get(week, [])}
    issues = rank(
        decisions.roots(),
        store.totals.sightings(first, last, roots),
        {decisions.root(name): week for week in reversed(totals) for name in totals[week].issues},
        {(name, week): n for week in within for name, n in within[week].examined.items()},
        judges,
        WEEKS_PER_TICK[agent.config.cadence],
    )
    blames, screening = current_blames(store), store.marks.screening()
    is_sampled = agent.config.judge.screen and any(w.judged < w.traces for w in summaries)
    issues = _with_shares(issues, store, list(within), judges, WEEKS_PER_TICK[agent.config.cadence])
    issues = [_blamed(issue, blames.get(issue.id)) for issue in issues]
    return Scorecard(
        agent=agent.name,
        weeks=summaries,
        other_judge=sorted({w for name, w in judges if w not in _judged_like(judges, name)}),
        issues=[issue for issue in issues if not decisions.is_dismissed(issue.id)],
        dismissed=[issue for issue in issues if decisions.is_dismissed(issue.id)],
        gaps=gaps_of(agent.rubric, store, first, last) if store.feedback.counts() else [],
        edits=recent_edits(agent, store) if (first, last) == store.window() else [],
        screening=screening if screening.reason and is_sampled else None,
    )


def _blamed(issue: Standing, blame: Blame | None) -> Standing:
    lines = [f"{line.file}:{line.line}" for line in blame.culprits] if blame else []
    return issue.but(cause="prompt", lines=lines) if lines else issue


def current_blames(store: Store) -> dict[str, Blame]:
    """By issue. A blame holds only while the prompt and the tools are the ones that were tested."""
    if not (blames := store.marks.blames()):
        return {}
    root, latest = store.decisions().root, len(store.rounds.baselines()) - 1
    return {root(name): blame for name, blame in blames.items() if blame.baseline == latest}
