"""What became of the edits of earlier rounds."""

from dataclasses import dataclass

from rsi_pipeline.core.prompts import alone
from rsi_pipeline.core.records import Attempt, Rule
from rsi_pipeline.store.rounds import Rounds


@dataclass(frozen=True)
class History:
    merged: list[Rule]
    declined: list[Rule]  # a person closed or reverted their proposal
    lost: list[Attempt]  # in the search or at the gate, oldest first
    rejected: list[str]  # prompts that the gate turned down, and would not test again

    def has_lost(self, text: str) -> bool:
        return any(attempt.text == text for attempt in self.lost)


def history_of(rounds: Rounds, round_id: str, setup: str | None = None) -> History:
    """The gate's rejections count only if they were made under `setup`."""
    trials = rounds.trials()
    decided = [(trial.candidate, trial.proposal.state) for trial in trials if trial.proposal]
    reverted = {candidate.reverts for candidate, state in decided if state == "merged"}
    merged = [rule for c, state in decided if state == "merged" for rule in c.rules]
    declined = [r for c, state in decided if state == "closed" or c.id in reverted for r in c.rules]
    rejected = {
        trial.candidate.id: alone(trial.candidate).prompt
        for trial in trials
        if trial.verdict and trial.verdict.status == "rejected" and not trial.is_void
        if trial.candidate.setup == setup
    }
    lost = [
        attempt
        for other in rounds.others(round_id)
        for attempt in other.attempts
        if attempt.outcome == "lost"
        or (attempt.outcome == "kept" and other.candidate_id in rejected)
    ]
    return History(merged, declined, lost, list(rejected.values()))
