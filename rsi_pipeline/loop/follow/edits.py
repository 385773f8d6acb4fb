"""Compares production before and after each merged edit. Nothing here calls a model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Literal

from more_itertools import map_reduce

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import UNKNOWN, version_of
from rsi_pipeline.core.records import (
    ALPHA,
    FEEDBACK,
    Baseline,
    Change,
    FeedbackTrend,
    FollowUp,
    IssueTrend,
    Judged,
    Rule,
    Trial,
)
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.weeks import WEEK, week_of
from rsi_pipeline.loop.follow.comparable import comparable
from rsi_pipeline.loop.validate.gate import Paired
from rsi_pipeline.store import Store

MOST_A_WEEK = 5000  # the judged traces that are read of each week, chosen at random
OVERALL = "overall quality"


def recent_edits(agent: Agent, store: Store) -> list[FollowUp]:
    """The edits that have traces to compare, and the newest edit while it waits for traces."""
    if not (merged := store.rounds.merged()):
        return []
    first = store.window()[0] - agent.config.search.window_weeks * WEEK
    weeks = [week for week in comparable(agent.rubric, store).weeks if week >= first]
    inputs = [merged, store.rounds.baselines(), store.findings.decisions()]
    found = store.findings.summary(
        "edits",
        (first, date.max),
        [inputs, weeks, agent.config.gate.min_pairs, store.feedback.middles()],
        lambda: follow_merges(agent.config, store, merged, judged_traces(store, weeks)),
    )
    edits = list(map(FollowUp.model_validate, found))
    waiting = is_latest_change(store, merged[-1]) and not edits[-1].subjects_after
    return [edit for edit in edits if edit.quality or (waiting and edit is edits[-1])]


def is_latest_change(store: Store, trial: Trial) -> bool:
    latest = len(store.rounds.baselines()) - 1
    return trial.proposal is not None and trial.proposal.merged_in == latest


def judged_traces(store: Store, weeks: list[date]) -> list[Judged]:
    ids = [name for week in weeks for name in store.coverage.judged(week)[:MOST_A_WEEK]]
    return store.findings.judged(ids)


def follow_merges(
    config: AgentConfig, store: Store, merged: list[Trial], traces: list[Judged]
) -> list[FollowUp]:
    baselines, min_pairs = store.rounds.baselines(), config.gate.min_pairs
    reverted = {trial.candidate.reverts for trial in merged}
    decisions = store.decisions()
    edits = [trial for trial in merged if not trial.candidate.reverts]
    found = [follow(trial, traces, baselines, min_pairs, decisions.root) for trial in edits]
    rated = store.feedback.rated(week_of(traces[0].time) if traces else date.min) if edits else []
    return [
        edit.but(
            reverted=edit.candidate_id in reverted,
            feedback=_dislikes(*_sides(trial, rated, baselines)[1:]),
        )
        for trial, edit in zip(edits, found, strict=True)
    ]


def follow(
    trial: Trial,
    traces: Sequence[Judged],
    baselines: Sequence[Baseline],
    min_pairs: int,
    root: Callable[[str], str] = str,
) -> FollowUp:
    """`traces` are in order of time. `root` gives the issue that one was merged into."""
    basis, earlier, later = _sides(trial, traces, baselines)
    before, after = _by_subject(earlier), _by_subject(later)
    changes = _changes(before, after)
    doubts = _doubts(changes, earlier, later)
    widened = {name: _widened(change.change(), doubts[name]) for name, change in changes.items()}
    tested = {name: c for name, c in changes.items() if len(changes) > 2 or name == OVERALL}
    rules = {root(rule.issue.id): rule for rule in trial.candidate.rules}
    return FollowUp(
        candidate_id=trial.candidate.id,
        basis=basis,
        subjects_before=len(before),
        subjects_after=len(after),
        quality=widened.get(OVERALL),
        dimensions={name: change for name, change in widened.items() if name != OVERALL},
        fell=[
            name
            for name, change in tested.items()
            if len(change) >= min_pairs and change.proves_below(-doubts[name], ALPHA / len(tested))
        ],
        unscored_before=sum(len(trace.unscored) for trace in earlier),
        unscored_after=sum(len(trace.unscored) for trace in later),
        issues=[_trend(rule, earlier, later, root) for rule in rules.values()],
    )


def _sides(
    trial: Trial, traces: Sequence[Judged], baselines: Sequence[Baseline]
) -> tuple[Literal["prompt", "date"], list[Judged], list[Judged]]:
    candidate, number = trial.candidate, trial.proposal.merged_in if trial.proposal else None
    merged = [baselines[number].prompt] if number else []  # with any changes by reviewers
    versions = {version_of(prompt) for prompt in (candidate.prompt, *merged)}
    before = [trace for trace in traces if trace.version == version_of(candidate.baseline)]
    after = [trace for trace in traces if trace.version in versions]
    if candidate.changes_prompt and (before or not number):
        return "prompt", before, after
    if not number:
        return "date", [], []

    def during(n: int, trace: Judged) -> bool:
        """Leaves out the time between two rounds, when either prompt may have been live."""
        begun = n == 0 or trace.time >= baselines[n].first_seen
        return begun and (n == len(baselines) - 1 or trace.time <= baselines[n].last_seen)

    if not candidate.changes_prompt:  # a prompt's version says nothing of the tools' descriptions
        before, after = ([t for t in traces if during(n, t)] for n in (number - 1, number))
        return "date", before, after
    before = [t for t in traces if t.version not in versions and during(number - 1, t)]
    # A label that was in use before shows that the edit is not live yet.
    labels = {trace.version for trace in before} - {UNKNOWN}
    after = [
        t
        for t in traces
        if t.version in versions or (t.version not in labels and during(number, t))
    ]
    return "date", before, after


def _by_subject(traces: list[Judged]) -> list[Judged]:
    """Each subject's mean scores. First traces would not compare if only one side is sampled."""

    def means(own: list[Judged]) -> Judged:
        values = (item for trace in own for item in trace.values.items())
        return own[0].but(values=dict(map_reduce(values, itemgetter(0), itemgetter(1), fmean)))

    scored = (trace for trace in traces if trace.values)
    return list(map_reduce(scored, attrgetter("subject"), reducefunc=means).values())


def _doubts(
    changes: dict[str, Paired], before: list[Judged], after: list[Judged]
) -> dict[str, float]:
    """How much of each change could come from one side leaving more unscored than the other.

    At worst, the scores that only one side lacks were all the best, or all the worst.
    """

    def scored(side: list[Judged], name: str) -> float:
        asked = (trace for trace in side if name in trace.values or name in trace.unscored)
        by_subject = map_reduce(asked, attrgetter("subject"), lambda t: name in t.values, fmean)
        return fmean(by_subject.values())

    doubts = {}
    for name in changes.keys() - {OVERALL}:
        less, more = sorted((scored(before, name), scored(after, name)))
        doubts[name] = 1 - less / more
    sizes = [len(changes[name]) for name in doubts]
    return doubts | {OVERALL: fmean(doubts.values(), sizes)} if doubts else {}


def _widened(change: Change, doubt: float) -> Change:
    return change.but(low=max(change.low - doubt, -1), high=min(change.high + doubt, 1))


def _changes(before: list[Judged], after: list[Judged]) -> dict[str, Paired]:
    """One pair for each earlier subject: its score, and the mean of its later partners'.

    That gives the gate's betting test something to bet on, and it may be looked at every week.
    """
    changes: dict[str, Paired] = defaultdict(Paired)
    for old, partners in _partners(before, after):
        both = {
            name: (value, fmean(later))
            for name, value in old.values.items()
            if (later := [new.values[name] for new in partners if name in new.values])
        }
        for name, pair in both.items():
            changes[name].add_mean([pair])
        if both:
            changes[OVERALL].add_mean(list(both.values()))
    return changes


def _partners(before: list[Judged], after: list[Judged]) -> list[tuple[Judged, list[Judged]]]:
    """Spreads the later subjects evenly over the earlier: each to itself, or else at random."""
    drawn = sorted(before, key=lambda trace: lottery("partner", trace.subject))
    hands: dict[str, list[Judged]] = {trace.subject: [] for trace in drawn}
    waiting: dict[str, list[Judged]] = {}
    for new in after if before else []:
        waiting = waiting or dict(hands)
        hand = waiting.pop(new.subject) if new.subject in waiting else waiting.popitem()[1]
        hand.append(new)
    return [(old, hands[old.subject]) for old in drawn]


def _trend(
    rule: Rule, before: list[Judged], after: list[Judged], root: Callable[[str], str]
) -> IssueTrend:
    def counts(side: list[Judged]) -> tuple[int, int]:
        """How many subjects show the issue, and how many were examined. If L2 read only a share
        of the failures, the same share of the passes counts, or the issue would look rarer."""
        name = rule.issue.dimension
        drawn = sorted(side, key=lambda trace: lottery("trend", f"{trace.subject} {trace.time}"))
        found = list({t.subject: t.issues[name] for t in drawn if name in t.issues}.values())
        read, passed = [root(each) for each in found if each], found.count(None)
        share = len(read) / (len(found) - passed) if passed < len(found) else 1
        return read.count(root(rule.issue.id)), len(read) + round(passed * share)

    (old, old_total), (new, new_total) = counts(before), counts(after)
    return IssueTrend(
        issue=rule.issue,
        before=old,
        examined_before=old_total,
        after=new,
        examined_after=new_total,
        trend=_direction(old, old_total, new, new_total),
    )


def _dislikes(before: list[Judged], after: list[Judged]) -> FeedbackTrend | None:
    """Each subject counts once on a side, by their latest rating."""
    old, new = (list({t.subject: t.values[FEEDBACK] for t in s}.values()) for s in (before, after))
    if not (old and new):
        return None
    return FeedbackTrend(
        before=old.count(0),
        among_before=len(old),
        after=new.count(0),
        among_after=len(new),
        trend=_direction(old.count(0), len(old), new.count(0), len(new)),
    )


def _direction(
    old: int, old_total: int, new: int, new_total: int
) -> Literal["rarer", "commoner", "unclear"]:
    from scipy.stats import fisher_exact

    if fisher_exact([[old, old_total - old], [new, new_total - new]]).pvalue >= ALPHA:
        return "unclear"
    return "rarer" if new * old_total < old * new_total else "commoner"
