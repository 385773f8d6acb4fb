"""The first half of a round: from the top issues to one candidate, or to the reason for none."""

from rsi_pipeline.diagnose.scorecard import Scorecard
from rsi_pipeline.optimize.search import Found
from rsi_pipeline.records import Candidate, EditedFile, Round, Trace, Trial
from rsi_pipeline.runners.own import CHOOSE_TOOLS
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.text import digest
from rsi_pipeline.workflow import (
    agreement,
    following,
    overview,
    proposals,
    regressions,
    searching,
    validation,
)
from rsi_pipeline.workflow.session import NEEDS_RUNNER, Session


def find_candidate(session: Session) -> Round:
    with session.working_on("round"):
        round_ = _round(session)
        session.rounds.save(round_)
        return round_


def _round(session: Session) -> Round:
    proposals.refresh(session)
    flagged = agreement.measured(session).having("flagged")
    validation.retire_outdated(session)
    card = overview.scorecard(session)
    if revert := following.revert(session, card.edits, validation.setup_of(session)):
        session.rounds.save_trial(revert)
        why = "Quality fell after an earlier edit, so this round takes that edit back."
        return Round(id=revert.candidate.round, reason=why, candidate_id=revert.candidate.id)
    if pending := proposals.pending(session.judge_rounds):
        why = f"An edit to a judge awaits a person: {pending}. The agent is not changed till then."
        return Round(id="judge first", reason=why)
    if going_on := unfinished(session.rounds):
        return going_on

    doubted = sorted({i.dimension for i in card.issues if i.mendable and i.dimension in flagged})
    card = card.but(issues=[issue for issue in card.issues if issue.dimension not in doubted])
    traces = session.traces.between(*session.window(), heldout=False)
    if why_not := unrunnable(session, traces):
        return Round(id="no runner", reason=why_not)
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
        return Round(id=f"{round_id} idle", reason=_why_no_search(card, bool(turns), doubted))
    # Searching again on the same data until something passes would void the 5%.
    same = session.rounds.get(round_id)
    if same and same.candidate_id:
        return same.but(reason="Nothing has changed since this candidate was found and tested.")
    found = searching.search(session, round_id, turns, traces)
    return record(session.rounds, round_id, found, session.baseline, validation.setup_of(session))


def unrunnable(session: Session, traces: list[Trace]) -> str | None:
    """A gain under a stand-in for the agent would say nothing of the agent."""
    settings, kinds = session.config.runner, {step.kind for t in traces for step in t.steps}
    if settings.is_own_agent:
        return CHOOSE_TOOLS if "tool" in kinds and not settings.tools else None
    if session.config.components:
        return NEEDS_RUNNER.format("several prompts")
    return NEEDS_RUNNER.format("tools") if kinds & {"tool", "retrieval"} else None


def unfinished(rounds: Rounds) -> Round | None:
    for trial in reversed(rounds.trials()):
        if trial.is_under_test:
            why = "An earlier candidate has no verdict yet, so it goes on with any fresh subjects."
        elif trial.is_unproposed:
            why = "An earlier candidate was accepted, and is still to be proposed."
        elif trial.is_pending:
            why = "A proposal is open. The next search starts once a person merges or closes it."
        else:
            continue
        return Round(id=f"with {trial.candidate.id}", reason=why, candidate_id=trial.candidate.id)
    return None


def _why_no_search(card: Scorecard, has_targets: bool, flagged: list[str]) -> str:
    if has_targets:
        return "No subject falls in the dev set yet, so no edit can be measured. Add more traces."
    if not card.weeks:
        return "There are no traces to learn from."
    if not any(week.scored for week in card.weeks):
        return "No trace in the window has a score, so nothing is known about the agent."
    if any(issue.mendable for issue in card.issues):
        return "No training subject shows an issue that a prompt can mend. Add more traces."
    if flagged:
        return (
            f"The judge agrees too little with people on {', '.join(flagged)}, so no edit aims "
            "there. `rsi agreement DIR` shows how, and `rsi calibrate` tries to mend it."
        )
    if card.issues or card.dismissed:
        return "No current issue has a cause that a prompt can mend."
    if any(week.low for week in card.weeks):
        return "There are low scores, but none has a diagnosis."
    return "No score is low, so there is nothing to mend."


def record(
    rounds: Rounds,
    round_id: str,
    found: Found,
    baseline: str,
    setup: str,
    file: EditedFile = "prompt",
) -> Round:
    round_ = Round(id=round_id, reason=found.reason, attempts=found.attempts, broken=found.broken)
    if not found.rules:
        return round_
    candidate = Candidate(
        id=digest(rounds.agent, baseline, found.prompt, setup, length=12),
        round=round_id,
        file=file,
        baseline=baseline,
        prompt=found.prompt,
        rules=found.rules,
        dev_rows=found.dev_rows,
        dev_before=found.dev_before,
        dev_after=found.dev_after,
        setup=setup,
    )
    if rounds.trial(candidate.id):
        return round_.but(reason="The best edit is one that has had its verdict already.")
    mended = [case.but(candidate_id=candidate.id) for case in found.mended]
    rounds.save_trial(Trial(candidate=candidate.but(mended=mended)))
    return round_.but(candidate_id=candidate.id)
