"""The first half of a round: from the top issues to one candidate, or to the reason for none."""

from rsi_pipeline.diagnose.scorecard import Scorecard
from rsi_pipeline.optimize.adapter import Adapter
from rsi_pipeline.optimize.guards import Guards, UserData
from rsi_pipeline.optimize.search import Searcher, Target
from rsi_pipeline.records import Candidate, Issue, Round, Trace, Trial
from rsi_pipeline.subjects import one_per_subject, split_of
from rsi_pipeline.text import as_text, digest
from rsi_pipeline.workflow import following, overview, proposals, validation
from rsi_pipeline.workflow.session import Session


def find_candidate(session: Session) -> Round:
    with session.working_on("round"):
        round_ = _round(session)
        session.rounds.save(round_)
        return round_


def train_and_dev(session: Session, traces: list[Trace]) -> tuple[list[Trace], list[Trace]]:
    dev = one_per_subject((t for t in traces if split_of(t.subject) == "dev"), "dev")
    train = [trace for trace in traces if split_of(trace.subject) == "train"]
    return train, dev[: session.config.search.dev_rows]


def _round(session: Session) -> Round:
    proposals.refresh(session)
    validation.retire_outdated(session)
    if revert := following.revert(session, validation.setup_of(session)):
        session.rounds.save_trial(revert)
        reason = "Quality fell after an earlier edit, so this round takes that edit back."
        return Round(id=revert.candidate.round, reason=reason, candidate_id=revert.candidate.id)
    for trial in session.rounds.trials():
        if reason := _unfinished(trial):
            name = trial.candidate.id
            return Round(id=f"with {name}", reason=reason, candidate_id=name)

    traces = session.traces.between(*session.window(), heldout=False)
    train, dev = train_and_dev(session, traces)
    card = overview.scorecard(session)
    targets = _targets(session, card, train)
    round_id = digest(
        session.baseline,
        validation.setup_of(session),
        [
            session.config.models.proposer.name,
            session.config.search,
            session.config.budget.rollouts,
        ],
        [trace.id for trace in traces],
        [target.issue.id for target in targets],
        length=12,
    )
    if not targets or not dev:
        return Round(id=f"{round_id} idle", reason=_why_no_search(card, bool(targets)))
    # Searching again on the same data until something passes would void the 5%.
    earlier = session.rounds.get(round_id)
    if earlier and earlier.candidate_id:
        return earlier.but(reason="Nothing has changed since this candidate was found and tested.")
    return _search(session, round_id, targets, traces)


def _unfinished(trial: Trial) -> str | None:
    if trial.verdict is None or trial.verdict.status == "undecided":
        return "An earlier candidate has no verdict yet, so it goes on with any fresh subjects."
    if trial.verdict.accepted and trial.proposal is None:
        return "An earlier candidate was accepted, and is still to be proposed."
    if trial.proposal and trial.proposal.state == "open":
        return "A proposal is open. The next search starts once a person merges or closes it."
    return None


def _targets(session: Session, card: Scorecard, train: list[Trace]) -> list[Target]:
    diagnoses = session.findings.diagnoses(*session.window())
    targets = []
    for standing in card.issues:
        if standing.mendable and standing.dimension in session.judge.versions:
            shown_in = {d.trace_id for d in diagnoses if d.issue_id == standing.id}
            if rows := one_per_subject((t for t in train if t.id in shown_in), "train"):
                targets.append(Target(Issue(**standing.model_dump()), standing.subjects, rows))
            if len(targets) == session.config.search.issues:
                break
    return targets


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


def _search(session: Session, round_id: str, targets: list[Target], traces: list[Trace]) -> Round:
    agent, baseline, settings = session.agent, session.baseline, session.config.search
    public = [baseline, agent.rubric.model_dump_json(), as_text(agent.output_schema)]
    user_data = UserData(traces, "\n".join(public))
    trials = session.rounds.trials()
    closed = [t for t in trials if t.proposal and t.proposal.state == "closed"]
    declined = [rule.text for trial in closed for rule in trial.candidate.rules]
    train, dev = train_and_dev(session, traces)
    session.ledger.work = scope = f"search {round_id}"
    found = Searcher(
        adapter=Adapter(session.runner, session.judge, scope),
        judge=session.judge,
        guards=Guards(baseline, settings.max_growth, user_data, declined),
        settings=settings,
        rollouts=session.config.budget.rollouts,
        targets=targets,
        train=train,
        dev=dev,
        scope=scope,
    ).run(baseline)
    round_ = Round(id=round_id, reason=found.reason, attempts=found.attempts)
    if not found.rules:
        return round_

    def publishable(issue: Issue) -> Issue:
        """A model named the issue from users' traces, and the name goes into a pull request."""
        title = f"Issue {issue.id}" if user_data.copied(issue.title) else issue.title
        return issue.but(title=title, summary="")

    setup = validation.setup_of(session)
    candidate = Candidate(
        id=digest(agent.name, baseline, found.prompt, setup, length=12),
        round=round_id,
        baseline=baseline,
        prompt=found.prompt,
        rules=[rule.but(issue=publishable(rule.issue)) for rule in found.rules],
        dev_rows=len(dev),
        dev_before=found.dev_before,
        dev_after=found.dev_after,
        setup=setup,
    )
    if session.rounds.trial(candidate.id):
        return round_.but(reason="The best edit is one that has had its verdict already.")
    session.rounds.save_trial(Trial(candidate=candidate))
    return round_.but(candidate_id=candidate.id)
