"""What has been tried against an issue."""

from datetime import date

from rsi_pipeline.core.records import Attempt, Record, Trial
from rsi_pipeline.store import Store


class Tried(Record):
    day: date
    attempts: list[Attempt]
    trial: Trial | None  # if an edit for this issue went on to the gate


def tried_for(store: Store, issue_id: str) -> list[Tried]:
    """A round each, the newest first."""
    root, found = store.decisions().root, []
    for round_, day in reversed(store.rounds.dated()):
        if attempts := [each for each in round_.attempts if root(each.issue_id) == issue_id]:
            trial = store.rounds.trial(round_.candidate_id)
            is_own = trial and any(root(r.issue.id) == issue_id for r in trial.candidate.rules)
            found.append(Tried(day=day, attempts=attempts, trial=trial if is_own else None))
    return found
