"""The second half of a round: the candidate meets held-out subjects."""

from contextlib import nullcontext
from functools import partial
from itertools import islice

from more_itertools import interleave_longest

from rsi_pipeline._util.text import count
from rsi_pipeline._util.words import quotes
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import added_lines
from rsi_pipeline.core.records import Candidate, Regressions, Trial, Verdict
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.budget import Plan, Share
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.validate import fidelity, invariants
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.cases import as_rerun, cases_in_force, check_cases
from rsi_pipeline.loop.validate.heldout import BATCH, Validator
from rsi_pipeline.loop.validate.lineup import Pool, line_up
from rsi_pipeline.loop.validate.pairs import scope_of
from rsi_pipeline.loop.validate.production import Production
from rsi_pipeline.loop.validate.reruns import likely_cause, tested_on
from rsi_pipeline.loop.validate.retire import retire_outdated
from rsi_pipeline.loop.validate.showcase import illustrated
from rsi_pipeline.loop.validate.verdicts import gain_of
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import Reruns, Runner, Version, whole
from rsi_pipeline.store import Store
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.store.traces import PAGE

ENOUGH_TO_GIVE_UP = 100  # pairs
SPENT = "The run's budget is spent, and the next run goes on."
GOES_ON = "The evidence is kept, and testing this change again adds any fresh subjects to it."


def validate_latest(
    agent: Agent, store: Store, judge: Judge, program: Program, plan: Plan
) -> Trial | None:
    """Tests the latest round's candidate, if it has one and that still lacks a verdict."""
    with store.working_on("round"), judge.gateway.patient():
        retire_outdated(agent, store, judge, program)
        _, trial = store.rounds.latest_with_trial()
        if trial and trial.is_under_test:
            pool = pool_of(store, trial.candidate, program.reruns)
            changed = program.runner_with(trial.candidate.rewordings)
            trial = put_to_test(agent, store, judge, program, plan, trial, pool, changed)
            trial = described(agent, trial)
            if trial.is_unproposed:
                old, new = trial.candidate.baseline, trial.candidate.prompt
                sides = Version(program.runner, old), Version(changed, new)
                trial = illustrated(store, judge, trial, sides, program.reruns)
            store.rounds.save_trial(trial)
        return trial


def described(agent: Agent, trial: Trial) -> Trial:
    """Adds to the verdict what it was reached on."""
    assert trial.verdict
    on = tested_on(agent.config, trial.verdict, trial.candidate.tried)
    restates = _restated(agent.rubric, trial.candidate)
    return trial.but(verdict=trial.verdict.but(tested_on=on, restates=restates))


def pool_of(store: Store, candidate: Candidate | None = None, reruns: Reruns = whole) -> Pool:
    """The held-out traces, and those of every subject that came after the candidate was fixed."""
    window = store.window()
    held, since = store.traces.unseen(*window), candidate and candidate.fixed_at
    ids, later = (
        {card.id for card in held},
        store.traces.first_seen_after(since, *window) if since else [],
    )
    late = {card.id: card for card in later if card.id not in ids}
    return Pool([*held, *late.values()], store.traces.each, late.keys(), reruns)


def put_to_test(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    trial: Trial,
    pool: Pool,
    changed: Runner,
) -> Trial:
    """`program` runs the baseline, and `changed` the candidate."""
    candidate = trial.candidate
    store.ledger.work = scope_of(candidate)
    production = Production(agent, store, program, judge)
    judge = judge.of_edits_to(candidate.baseline)
    runner, gate = program.runner, agent.config.gate
    sides = Version(runner, candidate.baseline), Version(changed, candidate.prompt)
    batch = min(max(plan.left("gate", plan.costs.pair) // 4, 2), BATCH)
    with plan.share("gate") as share:
        cases = as_rerun(agent.rubric, cases_in_force(agent.rubric, store), pool.reruns)
        kept = check_cases(judge, *sides, cases, scope_of(candidate))
        if kept.broken:
            reason = f"It breaks {len(kept.broken)} of {count(kept.cases, 'regression case')}."
            return trial.rejected(reason, regressions=kept)
        held = _invariants(store, judge, plan, sides, scope_of(candidate), pool.reruns)
        if stopped := _stopped_by(held, trial, gate.max_rounds):
            return stopped
        validator = Validator(
            runner, judge, gate, pool, production.for_pair, batch, held.noisy, changed
        )
        if plan.is_divided:
            validator.left = partial(plan.left, "gate", plan.costs.pair)
            validator.room = validator.left()
        may_differ = agent.config.runner.is_own_agent and not validator.is_idle(trial)
        if may_differ and validator.has_changed(trial, store.ledger.run):
            reason = "Its earlier pairs come out otherwise today: the agent changed."
            return trial.rejected(reason).but(is_void=True)
    if share.is_spent:
        verdict = trial.verdict or Verdict(status="undecided", reason="")
        return trial.but(verdict=verdict.but(reason=SPENT))
    cause = likely_cause(agent.config, production)
    return weigh(
        store.tests if candidate.tried else store.rounds, validator, trial, kept, plan, cause
    )


def _restated(rubric: Rubric, candidate: Candidate) -> list[str]:
    judged = [d for d in rubric.dimensions if not d.is_coded]
    added = added_lines(candidate.baseline, candidate.prompt)
    added += [each.new for each in candidate.rewordings]
    return [d.name for d in judged if any(quotes(line, d.description) for line in added)]


def _invariants(
    store: Store,
    judge: Judge,
    plan: Plan,
    sides: tuple[Version, Version],
    scope: str,
    reruns: Reruns,
) -> invariants.Checked:
    """Runs before the gate, since an accepted verdict may be published as soon as it is saved."""
    if not any(dimension.invariant for dimension in judge.rubric.dimensions):
        return invariants.Checked()
    most = plan.config.gate.max_pairs
    if plan.is_divided:  # a tenth of the budget, which is a third of the gate's least share
        most = min(max(plan.fits(plan.costs.rollout, 0.1), plan.config.gate.min_pairs), most)
    pages = store.traces.pages(in_turns(store.traces.cards(*store.window()), "invariant"))
    # A turn of each trace, then a second of each. A page of traces has no more than this.
    each = (list(islice(interleave_longest(*map(reruns, page)), PAGE)) for page in pages)
    return invariants.check(judge, *sides, each, most, scope, strict=True)


def _stopped_by(found: invariants.Checked, trial: Trial, max_rounds: int) -> Trial | None:
    if not (cases := found.broken or found.unscored):
        return None
    name = cases[0].dimension
    share = f"{sum(c.dimension == name for c in cases)} of {count(found.cases[name], 'case')}"
    if found.broken:
        return trial.rejected(f"It breaks the invariant {name}, on {share}.")
    reason = f"The invariant {name} is unscored on {share}, so it is not known to hold."
    trial = trial.but(verdict=Verdict(status="undecided", reason=reason), rounds=trial.rounds + 1)
    return trial.rejected(reason) if _is_last(trial, max_rounds) else trial


def _is_last(trial: Trial, max_rounds: int) -> bool:
    """A round's candidate expires, since it holds up the search. A person's holds up nothing."""
    return trial.rounds >= max_rounds and not trial.candidate.tried


def weigh(
    rounds: Rounds,
    validator: Validator,
    trial: Trial,
    kept: Regressions | None = None,
    plan: Plan | None = None,
    cause_of_mismatch: str = "",
) -> Trial:
    """Adds the pool's fresh subjects to the evidence, and gives this round's verdict."""
    gate, candidate, before = validator.settings, trial.candidate, len(trial.pairs)
    others = [other for other in rounds.trials() if other.candidate.id != candidate.id]
    worn = {pair.subject for other in others for pair in other.pairs}
    lineup = line_up(trial, validator.judge.rubric, validator.pool, worn, gate.max_pairs)
    with plan.share("gate") if plan else nullcontext(Share()) as share:
        for trial in validator.run(trial, lineup):  # noqa: B020
            rounds.save_trial(trial)

    # A round that the budget cut very short is not held against the candidate.
    step = gate.min_pairs if share.is_spent else 1
    week = max((card.week for card in validator.pool.cards), default=None)
    is_counted = len(trial.pairs) // step > before // step or (week != trial.week and step == 1)
    trial = trial.but(rounds=trial.rounds + is_counted, week=week)
    is_last = _is_last(trial, gate.max_rounds)
    matches = fidelity.matches_in(trial.pairs)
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
    needed = verdict.pairs_needed
    end = (
        f" If the rest are like these, it needs about {needed:,} more held-out subjects."
        if needed
        else ""
    )
    end += f" {SPENT}" * share.is_spent
    if candidate.tried:
        return trial.but(verdict=verdict.but(reason=f"{verdict.reason} {GOES_ON}{end}"))
    if verdict.pairs_used >= gate.min_pairs and _is_hopeless(trial):
        return trial.rejected("The gain on dev did not show on held-out subjects.")
    if is_last:
        return trial.rejected(f"It expired after {count(trial.rounds, 'round')}. {verdict.reason}")
    left = count(gate.max_rounds - trial.rounds, "more round")
    waiting = f"{verdict.reason} The evidence is kept, and fresh subjects add to it for {left}."
    return trial.but(verdict=verdict.but(reason=waiting + end))


def _is_hopeless(trial: Trial) -> bool:
    """Giving up cannot ship a false gain. On few pairs it would often lose a true one."""
    gains = Differences()
    for pair in trial.pairs:
        if not pair.only_for and (gain := gain_of(pair, trial.candidate.aim)) is not None:
            gains.add(gain)
    return gains.mean + gains.standard_error * (len(gains) < ENOUGH_TO_GIVE_UP) <= 0
