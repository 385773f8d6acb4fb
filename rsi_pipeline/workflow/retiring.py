"""Ends a candidate whose evidence no longer holds, or that people have overruled."""

from rsi_pipeline.records import Proposal
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.workflow import agreement
from rsi_pipeline.workflow.session import Session


def retire_changed(rounds: Rounds, baseline: str, setup: str) -> None:
    for trial in rounds.trials():
        candidate = trial.candidate
        if trial.is_under_test and (candidate.baseline, candidate.setup) != (baseline, setup):
            reason = "The prompt, the judge, the model or the gate changed before a verdict."
            rounds.save_trial(trial.rejected(reason))
        elif trial.is_unproposed and candidate.baseline != baseline:
            rounds.save_trial(trial.but(proposal=Proposal(state="stale")))


def retire_overruled(session: Session) -> None:
    """Reviews and dismissals may come in while a candidate is on its way."""
    for trial in session.rounds.trials():
        candidate = trial.candidate
        if candidate.reverts or not (trial.is_under_test or trial.is_unproposed):
            continue
        flagged = [name for name in agreement.flagged(session) if name in candidate.aim]
        if flagged:
            reason = f"The judge agrees too little with people on {', '.join(flagged)}."
            session.rounds.save_trial(trial.rejected(reason))
        elif any(session.decisions().is_dismissed(rule.issue.id) for rule in candidate.rules):
            session.rounds.save_trial(trial.rejected("A person dismissed an issue it answers."))
