"""The first half of a round: from the top issues to one candidate, or to the reason for none."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rsi_pipeline._util.text import digest
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.locks import require_matches
from rsi_pipeline.core.records import Candidate, EditedFile, Match, Round, Trial, rewordings_in
from rsi_pipeline.core.subjects import Card
from rsi_pipeline.loop.budget import OVERRUN, Plan
from rsi_pipeline.loop.diagnose.scorecard import Scorecard
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.choice import Found
from rsi_pipeline.loop.optimize.problem import require_budget
from rsi_pipeline.loop.optimize.rows import judged_first, rows_among, to_rerun, train_and_dev
from rsi_pipeline.loop.optimize.search import search_edits
from rsi_pipeline.loop.optimize.targets import turns_of
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.loop.validate.cases import cases_in_force
from rsi_pipeline.loop.validate.fidelity import figure_of
from rsi_pipeline.loop.validate.lineup import distinct
from rsi_pipeline.loop.validate.orphans import why_held
from rsi_pipeline.loop.validate.reruns import (
    WHOLE_RUNS,
    check_fidelity,
    needs_whole_runs,
    unrunnable,
)
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.loop.validate.trial import pool_of
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store
from rsi_pipeline.store.rounds import Rounds

OUTDATED = (
    "The rubric, the judge or the agent has changed since its test, so its verdict and its figures "
    "may no longer hold. Close it to have a new edit sought and tested."
)


def seek_candidate(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    card: Scorecard,
    flagged: list[str],
) -> Round:
    """No edit aims at a dimension whose judge is `flagged`."""
    if waiting := _waiting_for_a_person(agent.rubric, store):
        trial = store.rounds.trial(waiting.candidate_id)
        is_outdated = trial and trial.candidate.setup != setup_of(agent, judge, program)
        return waiting.but(reason=f"{waiting.reason} {OUTDATED}") if is_outdated else waiting
    cards = store.traces.visible(*store.window())
    traces = rows_among(agent.config, store, judge, cards)
    if why_not := unrunnable(agent.config, program, traces):
        return Round(id="no runner", reason=why_not)
    if going_on := unfinished(store.rounds):
        return going_on

    doubted = sorted({i.dimension for i in card.issues if i.mendable and i.dimension in flagged})
    card = card.but(issues=[issue for issue in card.issues if issue.dimension not in doubted])
    rows = to_rerun(store, judge, program, traces)
    train, dev = train_and_dev(agent.config, rows)
    aims = {issue.dimension for issue in card.issues if issue.mendable}
    beyond = [
        d.name
        for d in agent.rubric.dimensions
        if d.name in aims and needs_whole_runs(d, program, traces)
    ]
    card = card.but(issues=[issue for issue in card.issues if issue.dimension not in beyond])
    setup, config = setup_of(agent, judge, program), agent.config
    inputs = _search_inputs(agent, store, cards, card)
    inputs += filter(None, [config.locked, program.merged_rewordings])
    round_id = digest(program.baseline, setup, *inputs, length=12)
    turns = turns_of(agent, store, store.rounds.others(round_id), card, train)
    if beyond and not turns:
        return Round(id=f"{round_id} idle", reason=f"No edit aims at {beyond[0]}. {WHOLE_RUNS}")
    if not turns or not dev:
        return Round(id=f"{round_id} idle", reason=_why_no_search(card, bool(turns), doubted))
    # Searching again on the same data until something passes would raise the gate's error rate.
    if (same := store.rounds.get(round_id)) and same.candidate_id:
        return same.but(reason="Nothing has changed since this candidate was found and tested.")
    if why_not := untestable(config, len(distinct(pool_of(store).cards))):
        return Round(id=f"{round_id} idle", reason=why_not)
    require_matches(config.locked, program.baseline, program.filed_descriptions)
    require_budget(config.budget.rollouts, config.search, len(train), len(dev))

    store.ledger.work, quick = f"fidelity {round_id}", judge.with_votes(plan.search_votes)
    with plan.share("search", OVERRUN):
        # Not the search's own turns, which were chosen for having failed, nor the screen's picks.
        picked = store.findings.picked(*store.window())
        by_id = {trace.id: trace for trace in traces}
        asked = [by_id[row.place[0]] for row in [*dev, *train] if row.place[0] not in picked]
        asked = judged_first(store, judge, asked)
        pilot, why_not = check_fidelity(agent, store, quick, program, asked, f"search {round_id}")
        fidelity = figure_of(pilot)
        if why_not:
            return Round(id=round_id, reason=why_not, fidelity=fidelity)
        found = search_edits(agent, store, judge, program, plan, round_id, turns, rows, traces)
        round_ = record(store.rounds, round_id, found, program.baseline, setup, "prompt", pilot)
        return round_.but(fidelity=fidelity)
    why = "The search did not end within its share of the budget. Run again, or raise `budget`."
    return Round(id=round_id, reason=why)


def _search_inputs(agent: Agent, store: Store, cards: list[Card], card: Scorecard) -> list[object]:
    """A change in any of these makes a new round, which may search again."""
    config, budget = agent.config, agent.config.budget
    return [
        [config.models.proposer.name, config.search, budget.rollouts, budget.search_tokens],
        sorted(each.id for each in cards),
        sorted(issue.id for issue in card.issues if issue.mendable),
        [case for case, _ in cases_in_force(agent.rubric, store)],
    ]


def _waiting_for_a_person(rubric: Rubric, store: Store) -> Round | None:
    if held := why_held(rubric, store):
        return Round(id="renamed", reason=held)
    if pending := proposals.pending(store.judge_rounds):
        why = f"An edit to a judge awaits a person: {pending}. The agent is not changed till then."
        return Round(id="judge first", reason=why)
    return unfinished(store.rounds) if proposals.pending(store.rounds) else None


def untestable(config: AgentConfig, heldout: int) -> str | None:
    """With too few held-out subjects, a candidate would expire before enough new ones came."""
    gate = config.gate
    if heldout >= gate.min_pairs / 3:
        return None
    return (
        f"No edit could be tested: a verdict needs {gate.min_pairs} held-out subjects with "
        f"inputs of their own, and there {'is' if heldout == 1 else 'are'} {heldout}. "
        "Add more traces."
    )


def unfinished(rounds: Rounds, aim: str | None = None) -> Round | None:
    """With an `aim`, an undecided candidate that has another is passed over."""
    for trial in reversed(rounds.trials()):
        if trial.is_under_test and aim in (None, *trial.candidate.aim):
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
    file: EditedFile,
    pilot: Sequence[Match] = (),
) -> Round:
    round_ = Round(id=round_id, reason=found.reason, attempts=found.attempts, broken=found.broken)
    if not found.rules:
        return round_
    edit = found.prompt, *rewordings_in(found.rules)
    candidate = Candidate(
        id=digest(rounds.agent, baseline, *edit, setup, length=12),
        round=round_id,
        file=file,
        baseline=baseline,
        prompt=found.prompt,
        rules=found.rules,
        dev_rows=found.dev_rows,
        dev_before=found.dev_before,
        dev_after=found.dev_after,
        setup=setup,
        fixed_at=datetime.now(UTC),
    )
    while (earlier := rounds.trial(candidate.id)) and earlier.is_void:
        candidate = candidate.but(id=digest(candidate.id, "again", length=12))
    if earlier:
        return round_.but(reason="The best edit is one that has had its verdict already.")
    mended = [case.but(candidate_id=candidate.id) for case in found.mended]
    rounds.save_trial(Trial(candidate=candidate.but(mended=mended), pilot=list(pilot)))
    return round_.but(candidate_id=candidate.id)
