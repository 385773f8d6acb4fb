"""The second half of a round: the candidate meets held-out subjects."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rsi_pipeline.records import Candidate, Regressions, Trial, Verdict
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.subjects import in_turns
from rsi_pipeline.text import count, quotes
from rsi_pipeline.validate import fidelity, invariants, regressions
from rsi_pipeline.validate.heldout import BATCH, Validator
from rsi_pipeline.validate.lineup import Pool, line_up
from rsi_pipeline.validate.pairs import scope_of
from rsi_pipeline.workflow import rerunning
from rsi_pipeline.workflow.budgeting import Plan, Share, plan_of
from rsi_pipeline.workflow.production import Production
from rsi_pipeline.workflow.regressions import in_force
from rsi_pipeline.workflow.retiring import retire_outdated
from rsi_pipeline.workflow.session import Session

SPENT = "The run's budget is spent, and the next run goes on."


def validate(session: Session) -> Trial | None:
    """Tests the latest round's candidate, if it has one and that still lacks a verdict."""
    with session.working_on("round"), session.gateway.patient():
        retire_outdated(session)
        _, trial = session.rounds.latest_with_trial()
        if trial and trial.is_under_test:
            session.ledger.work = scope_of(trial.candidate)
            trial = _test(session, trial)
            assert trial.verdict
            about = {"restates": _restated(session, trial.candidate)}
            verdict = trial.verdict.but(tested_on=rerunning.tested_on(session), **about)
            session.rounds.save_trial(trial := trial.but(verdict=verdict))
        return trial


def pool_of(session: Session) -> Pool:
    return Pool(session.traces.unseen(*session.window()), session.traces.each)


def _test(session: Session, trial: Trial) -> Trial:
    candidate, plan = trial.candidate, plan_of(session)
    judge, production = session.judge.of_edits_to(candidate.baseline), Production(session)
    runner, gate, pool = session.runner, session.config.gate, pool_of(session)
    batch = min(max(plan.left("gate", plan.costs.pair) // 4, 2), BATCH)
    with plan.share("gate") as share:
        prompts, scope = (candidate.baseline, candidate.prompt), scope_of(candidate)
        kept = regressions.check(runner, judge, *prompts, in_force(session), scope)
        if kept.broken:
            reason = f"It breaks {len(kept.broken)} of {count(kept.cases, 'regression case')}."
            return trial.rejected(reason, regressions=kept)
        held = _invariants(session, candidate, plan)
        if stopped := _stopped_by(held, trial, gate.max_rounds):
            return stopped
        validator = Validator(runner, judge, gate, pool, production.answers, batch, held.noisy)
        goes_on = session.config.runner.is_own_agent and not validator.is_idle(trial)
        if goes_on and validator.has_changed(trial, session.ledger.run):
            reason = "Its earlier pairs come out otherwise today: the agent changed."
            return trial.rejected(reason).but(is_void=True)
    if share.is_spent:
        verdict = trial.verdict or Verdict(status="undecided", reason="")
        return trial.but(verdict=verdict.but(reason=SPENT))
    cause = rerunning.likely_cause(session, production)
    return weigh(session.rounds, validator, trial, kept, lambda: plan.share("gate"), cause)


def _restated(session: Session, candidate: Candidate) -> list[str]:
    judged = [d for d in session.agent.rubric.dimensions if not d.is_coded]
    return [d.name for d in judged if any(quotes(r.text, d.description) for r in candidate.rules)]


def _invariants(session: Session, candidate: Candidate, plan: Plan) -> invariants.Checked:
    """Before the gate, whose `accepted` may be published as soon as it is saved."""
    if not any(dimension.invariant for dimension in session.agent.rubric.dimensions):
        return invariants.Checked()
    gate = session.config.gate
    cards = in_turns(session.traces.cards(*session.window()), "invariant")
    # A tenth of the budget, which is a third of the gate's least share.
    most = max(plan.fits(plan.costs.rollout, 0.1), gate.min_pairs) if plan.is_divided else None
    return invariants.check(
        session.runner,
        session.judge.of_edits_to(candidate.baseline),
        (candidate.baseline, candidate.prompt),
        session.traces.pages(cards),
        min(most or gate.max_pairs, gate.max_pairs),
        scope_of(candidate),
        strict=True,
    )


def _stopped_by(found: invariants.Checked, trial: Trial, max_rounds: int) -> Trial | None:
    if not (cases := found.broken or found.unscored):
        return None
    name = cases[0].dimension
    share = f"{sum(c.dimension == name for c in cases)} of {count(found.cases[name], 'case')}"
    if found.broken:
        return trial.rejected(f"It breaks the invariant {name}, on {share}.")
    reason = f"The invariant {name} is unscored on {share}, so it is not known to hold."
    trial = trial.but(verdict=Verdict(status="undecided", reason=reason), rounds=trial.rounds + 1)
    return trial.rejected(reason) if trial.rounds >= max_rounds else trial


def weigh(
    rounds: Rounds,
    validator: Validator,
    trial: Trial,
    kept: Regressions | None = None,
    within: Callable[[], AbstractContextManager[Share]] = lambda: nullcontext(Share()),
    cause_of_mismatch: str = "",
) -> Trial:
    """Adds the pool's fresh subjects to the evidence, and gives this round's verdict."""
    gate, candidate, before = validator.settings, trial.candidate, len(trial.pairs)
    others = [other for other in rounds.trials() if other.candidate.id != candidate.id]
    worn = {pair.subject for other in others for pair in other.pairs}
    lineup = line_up(trial, validator.judge.rubric, validator.pool, worn, gate.max_pairs)
    with within() as share:
        for trial in validator.run(trial, lineup):  # noqa: B020
            rounds.save_trial(trial)

    # A round that the budget cut very short is not held against the candidate.
    step = gate.min_pairs if share.is_spent else 1
    week = max((card.week for card in validator.pool.cards), default=None)
    counts = len(trial.pairs) // step > before // step or (week != trial.week and step == 1)
    trial = trial.but(rounds=trial.rounds + counts, week=week)
    is_last = trial.rounds >= gate.max_rounds
    matches = [pair.match for pair in trial.pairs if pair.match]
    verdict = validator.decide(trial, lineup, is_last=is_last)
    if differs := validator.mismatch(trial):
        verdict = Verdict(status="undecided", reason=f"{differs} {cause_of_mismatch}")
    verdict = verdict.but(regressions=kept, fidelity=fidelity.figure_of(matches))
    trial = trial.but(verdict=verdict)
    if differs:
        void = trial.rejected(f"Its evidence is void. {verdict.reason}").but(is_void=True)
        return void if before else trial
    if verdict.status != "undecided":
        return trial
    # Giving up early can only lose a gain; it cannot ship a false one.
    if verdict.gain and verdict.pairs_used >= gate.min_pairs and verdict.gain.mean <= 0:
        return trial.rejected("The gain on dev did not show on held-out subjects.")
    if is_last:
        return trial.rejected(f"It expired after {count(trial.rounds, 'round')}. {verdict.reason}")
    left = count(gate.max_rounds - trial.rounds, "more round")
    waiting = f"{verdict.reason} The evidence is kept, and fresh subjects add to it for {left}."
    if verdict.pairs_needed:
        waiting += f" At the gain seen so far, it needs about {verdict.pairs_needed:,} more."
    return trial.but(verdict=verdict.but(reason=f"{waiting} {SPENT * share.is_spent}".strip()))
