"""Follows merged edits into production. Nothing here calls a model."""

from datetime import date

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import FollowUp, Judged, Trial
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop.follow.comparable import comparable
from rsi_pipeline.loop.follow.edits import follow
from rsi_pipeline.store import Store

MOST_A_WEEK = 5000  # judged traces behind a prompt version or an edit, drawn by lot


def recent_edits(agent: Agent, store: Store) -> list[FollowUp]:
    """Those that have traces to compare, and the newest while it waits for its own."""
    if not (merged := merged_trials(store)):
        return []
    first = store.window()[0] - agent.config.search.window_weeks * WEEK
    weeks = [week for week in comparable(agent.rubric, store).weeks if week >= first]
    inputs = [merged, store.rounds.baselines(), store.findings.decisions()]
    found = store.findings.summary(
        "edits",
        (first, date.max),
        [inputs, weeks, agent.config.gate.min_pairs],
        lambda: follow_merges(agent.config, store, merged, judged_traces(store, weeks)),
    )
    edits = list(map(FollowUp.model_validate, found))
    waiting = is_latest_change(store, merged[-1]) and not edits[-1].subjects_after
    return [edit for edit in edits if edit.quality or (waiting and edit is edits[-1])]


def merged_trials(store: Store) -> list[Trial]:
    return [t for t in store.rounds.trials() if t.proposal and t.proposal.state == "merged"]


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
    return [
        follow(trial, traces, baselines, min_pairs, decisions.root).but(
            reverted=trial.candidate.id in reverted
        )
        for trial in merged
        if not trial.candidate.reverts
    ]
