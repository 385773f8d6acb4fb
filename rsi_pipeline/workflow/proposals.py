"""Opens a proposal for an accepted candidate, and follows what a person does with it."""

from rsi_pipeline.publish.description import submission_for
from rsi_pipeline.publish.host import Submission
from rsi_pipeline.records import Trial
from rsi_pipeline.workflow.session import Session


def refresh(session: Session) -> None:
    states = [
        (trial, trial.proposal.but(state=session.host.state(trial.candidate, trial.proposal)))
        for trial in session.rounds.trials()
        if trial.proposal and trial.proposal.state == "open"
    ]
    session.forget_baseline()  # read after the states, so that a merge is never missed
    number = session.rounds.note_baseline(session.baseline)
    for trial, proposal in states:
        if proposal.state == "merged":
            proposal = proposal.but(merged_in=number)
            session.cases.add(trial.candidate.mended)
            if reverted := trial.candidate.reverts:
                lost = [case for case in session.cases.all() if case.candidate_id == reverted]
                session.cases.save([case.but(retired=True) for case in lost])
        session.rounds.save_trial(trial.but(proposal=proposal))


def submission(session: Session, trial: Trial) -> Submission | None:
    if not (trial.verdict and trial.verdict.accepted):
        return None
    candidate = trial.candidate
    cost = session.ledger.cost_of([f"search {candidate.round}", f"validation {candidate.id}"])
    return submission_for(session.agent.name, candidate, trial.verdict, cost)


def publish(session: Session, candidate_id: str | None = None) -> tuple[Trial | None, str]:
    """Safe to call at any time, for any candidate. Says what it did."""
    with session.working_on("publish", lock="round"):
        candidate_id = candidate_id or next(iter(session.rounds.awaiting_proposal()), None)
        trial = session.rounds.trial(candidate_id)
        if trial is None or (ready := submission(session, trial)) is None:
            return None, "Nothing was published: only an accepted candidate is proposed."
        if trial.proposal:
            return trial, f"It has a proposal already, which is {trial.proposal.state}."
        refresh(session)
        others = any(t.proposal and t.proposal.state == "open" for t in session.rounds.trials())
        if others and not trial.candidate.reverts:  # production is worse until a revert is merged
            return None, "Nothing was published: another proposal is open."
        proposal = session.host.propose(ready)
        session.rounds.save_trial(trial := trial.but(proposal=proposal))
        if proposal.state == "stale":
            return trial, "Nothing was published: the prompt has changed since the test."
        return trial, f"Proposed at {proposal.location}"
