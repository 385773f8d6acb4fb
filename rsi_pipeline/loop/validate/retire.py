"""Ends a candidate whose evidence no longer holds, or that people have overruled."""

from collections.abc import Collection

from rsi_pipeline._util.text import digest
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.locks import Locks
from rsi_pipeline.core.prompts import alone
from rsi_pipeline.core.records import Proposal, Trial
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.reviews import agreement
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store
from rsi_pipeline.store.rounds import Rounds

METHOD = 2  # the version of the test. Raising it discards the evidence of earlier versions


def setup_of(agent: Agent, judge: Judge, program: Program) -> str:
    """A digest of the judge, the agent and the gate. Evidence holds only while it is the same."""
    gate = agent.config.gate.model_dump(include={"min_pairs", "harm_margin", "max_rise"})
    invariants = [d.name for d in agent.rubric.dimensions if d.invariant]
    about = judge.versions, program.version, agent.fields
    return digest(METHOD, about, invariants, gate)


def judges_setup(config: AgentConfig, judge: Judge) -> str:
    return digest(METHOD, judge.versions, config.models.l2.name, config.gate.min_pairs)


def retire_outdated(agent: Agent, store: Store, judge: Judge, program: Program) -> None:
    names = agent.rubric.names()
    retire_changed(store.rounds, program.baseline, setup_of(agent, judge, program), names)
    retire_overruled(agent, store)


def retire_changed(rounds: Rounds, baseline: str, setup: str, aims: Collection[str]) -> None:
    """`aims` are the dimensions that an edit can aim at today."""
    changed = "The prompt, the judge, the agent or the way of testing changed"
    for trial in rounds.trials():
        candidate = trial.candidate
        if (candidate.baseline, candidate.setup) == (baseline, setup):
            continue
        if trial.is_under_test:
            rounds.save_trial(trial.rejected(f"{changed} before a verdict."))
        elif trial.is_unproposed and (candidate.baseline != baseline or candidate.reverts):
            rounds.save_trial(trial.but(proposal=Proposal(state="stale")))
        elif trial.is_unproposed:
            name = digest(candidate.id, setup, length=12)
            mended = [case.but(candidate_id=name) for case in candidate.mended]
            again = candidate.but(id=name, setup=setup, mended=mended)
            reason = f"{changed} before it was proposed."
            if set(candidate.aim) <= set(aims) and not rounds.trial(again.id):
                rounds.save_trial(Trial(candidate=again))
                reason += f" It is tested again, as {again.id}."
            rounds.save_trial(trial.rejected(reason))


def retire_overruled(agent: Agent, store: Store) -> None:
    """Rejects a candidate whose judge people have since flagged, or whose issue they dismissed."""
    for trial in store.rounds.trials():
        candidate = alone(trial.candidate)
        if candidate.reverts or not (trial.is_under_test or trial.is_unproposed):
            continue
        flagged = [name for name in agreement.flagged(agent, store) if name in candidate.aim]
        if flagged:
            reason = f"The judge agrees too little with people on {', '.join(flagged)}."
            store.rounds.save_trial(trial.rejected(reason))
        elif Locks(agent.config.locked, candidate.baseline).are_broken_by(
            candidate.prompt, candidate.rewordings
        ):
            store.rounds.save_trial(trial.rejected("A person locked a line that it changes."))
        elif any(store.decisions().is_dismissed(rule.issue.id) for rule in candidate.rules):
            store.rounds.save_trial(trial.rejected("A person dismissed an issue it answers."))
