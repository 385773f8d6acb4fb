"""The first half of a round: from the top issues to one candidate, or to the reason for none."""

from rsi_pipeline.diagnose.scorecard import Scorecard
from rsi_pipeline.optimize.search import Found
from rsi_pipeline.records import Candidate, Round, Trial
from rsi_pipeline.text import digest
from rsi_pipeline.workflow import following, overview, proposals, regressions, searching, validation
from rsi_pipeline.workflow.session import Session


def find_candidate(session: Session) -> Round:
    with session.working_on("round"):
        round_ = _round(session)
        session.rounds.save(round_)
        return round_


def _round(session: Session) -> Round:
    proposals.refresh(session)
    validation.retire_outdated(session)
    card = overview.scorecard(session)
    if revert := following.revert(session, card.edits, validation.setup_of(session)):
        session.rounds.save_trial(revert)
        why = "Quality fell after an earlier edit, so this round takes that edit back."
        return Round(id=revert.candidate.round, reason=why, candidate_id=revert.candidate.id)
    for trial in reversed(session.rounds.trials()):
        if reason := _unfinished(trial):
            name = trial.candidate.id
            return Round(id=f"with {name}", reason=reason, candidate_id=name)

    traces = session.traces.between(*session.window(), heldout=False)
    train, dev = searching.train_and_dev(session, traces)
    round_id = digest(
        session.baseline,
        validation.setup_of(session),
        [
            session.config.models.proposer.name,
            session.config.search,
            session.config.budget.rollouts,
            session.config.budget.search_tokens,
        ],
        [trace.id for trace in traces],
        sorted(issue.id for issue in card.issues if issue.mendable),
        [case for case, _ in regressions.in_force(session)],
        length=12,
    )
    earlier = session.rounds.others(round_id)
    turns = searching.turns(session, earlier, card, train)
    if not turns or not dev:
        return Round(id=f"{round_id} idle", reason=_why_no_search(card, bool(turns)))
    # Searching again on the same data until something passes would void the 5%.
    same = session.rounds.get(round_id)
    if same and same.candidate_id:
        return same.but(reason="Nothing has changed since this candidate was found and tested.")
    return _record(session, round_id, searching.search(session, round_id, earlier, turns, traces))


def _unfinished(trial: Trial) -> str | None:
    if trial.verdict is None or trial.verdict.status == "undecided":
        return "An earlier candidate has no verdict yet, so it goes on with any fresh subjects."
    if trial.verdict.accepted and trial.proposal is None:
        return "An earlier candidate was accepted, and is still to be proposed."
    if trial.proposal and trial.proposal.state == "open":
        return "A proposal is open. The next search starts once a person merges or closes it."
    return None


def _why_no_search(card: Scorecard, has_targets: bool) -> str:
    if has_targets:
        return "No subject falls in the dev set yet, so no edit can be measured. Add more traces."
    if not card.weeks:
        return "There are no traces to learn from."
    if not any(week.scored for week in card.weeks):
        return "No trace in the window has a score, so nothing is known about the agent."
    if any(issue.mendable for issue in card.issues):
        return "No training subject shows an issue that a prompt can mend. Add more traces."
    if card.issues:
        return "No current issue has a cause that a prompt can mend."
    if any(week.low for week in card.weeks):
        return "There are low scores, but none has a diagnosis."
    return "No score is low, so there is nothing to mend."


def _record(session: Session, round_id: str, found: Found) -> Round:
    baseline = session.baseline
    round_ = Round(id=round_id, reason=found.reason, attempts=found.attempts, broken=found.broken)
    if not found.rules:
        return round_
    setup = validation.setup_of(session)
    candidate = Candidate(
        id=digest(session.agent.name, baseline, found.prompt, setup, length=12),
        round=round_id,
        baseline=baseline,
        prompt=found.prompt,
        rules=found.rules,
        dev_rows=found.dev_rows,
        dev_before=found.dev_before,
        dev_after=found.dev_after,
        setup=setup,
    )
    if session.rounds.trial(candidate.id):
        return round_.but(reason="The best edit is one that has had its verdict already.")
    mended = [case.but(candidate_id=candidate.id) for case in found.mended]
    session.rounds.save_trial(Trial(candidate=candidate.but(mended=mended)))
    return round_.but(candidate_id=candidate.id)
