"""The second half of a round: the candidate meets held-out subjects."""

from rsi_pipeline.records import Pair, Regressions, Trace, Trial, Verdict
from rsi_pipeline.runners.own import fingerprint
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.text import count, digest
from rsi_pipeline.validate import invariants, regressions
from rsi_pipeline.validate.heldout import Validator, scope_of
from rsi_pipeline.workflow.regressions import in_force
from rsi_pipeline.workflow.retiring import retire_changed, retire_overruled
from rsi_pipeline.workflow.session import Session


def setup_of(session: Session) -> str:
    """Evidence holds only under the judge, the agent and the rules that it was gathered with."""
    config, model = session.config, session.config.models.agent
    agent = [model.name, model.max_tokens, config.runner.temperature, session.agent.output_schema]
    agent += [fingerprint(session.agent)] if config.runner.is_own_agent else []
    agent += [d.name for d in session.agent.rubric.dimensions if d.invariant]
    return digest(session.judge.versions, agent, config.gate.min_pairs, config.gate.harm_margin)


def retire_outdated(session: Session) -> None:
    retire_changed(session.rounds, session.baseline, setup_of(session))
    retire_overruled(session)


def validate(session: Session) -> Trial | None:
    """Tests the latest round's candidate, if it has one and that still lacks a verdict."""
    with session.working_on("round"):
        retire_outdated(session)
        _, trial = session.rounds.latest_with_trial()
        if trial and trial.is_under_test:
            session.ledger.work = scope_of(trial.candidate)
            trial = _test(session, trial)
            session.rounds.save_trial(trial)
        return trial


def _test(session: Session, trial: Trial) -> Trial:
    candidate = trial.candidate
    prompts, scope = (candidate.baseline, candidate.prompt), scope_of(candidate)
    kept = regressions.check(session.runner, session.judge, *prompts, in_force(session), scope)
    if kept.broken:
        reason = f"It breaks {len(kept.broken)} of {count(kept.cases, 'regression case')}."
        return trial.rejected(reason, regressions=kept)
    if stopped := _stopped_by_invariants(session, trial):
        return stopped
    validator = Validator(session.runner, session.judge, session.config.gate)
    traces = session.traces.between(*session.window(), heldout=True)
    return weigh(session.rounds, validator, trial, traces, kept)


def _stopped_by_invariants(session: Session, trial: Trial) -> Trial | None:
    """Before the gate, whose `accepted` may be published as soon as it is saved."""
    if not any(dimension.invariant for dimension in session.agent.rubric.dimensions):
        return None
    candidate, gate = trial.candidate, session.config.gate
    found = invariants.check(
        session.runner,
        session.judge,
        (candidate.baseline, candidate.prompt),
        session.traces.between(*session.window()),
        gate.max_pairs,
        scope_of(candidate),
    )
    if not (cases := found.broken or found.unscored):
        return None
    name = cases[0].dimension
    share = f"{sum(c.dimension == name for c in cases)} of {count(found.cases[name], 'case')}"
    if found.broken:
        return trial.rejected(f"It breaks the invariant {name}, on {share}.")
    reason = f"The invariant {name} is unscored on {share}, so it is not known to hold."
    trial = trial.but(verdict=Verdict(status="undecided", reason=reason), rounds=trial.rounds + 1)
    return trial.rejected(reason) if trial.rounds >= gate.max_rounds else trial


def weigh(
    rounds: Rounds,
    validator: Validator,
    trial: Trial,
    traces: list[Trace],
    kept: Regressions | None = None,
) -> Trial:
    """Adds the fresh subjects among `traces` to the evidence, and gives this round's verdict."""
    gate, candidate = validator.settings, trial.candidate
    others = [other for other in rounds.trials() if other.candidate.id != candidate.id]
    worn = {pair.subject for other in others for pair in other.pairs}
    met = {pair.subject for pair in trial.pairs}
    # A pair that an outage emptied told the gate nothing, so its subject may try again.
    available = {trace.subject for trace in traces}
    trial = trial.but(pairs=[p for p in trial.pairs if not (_empty(p) and p.subject in available)])
    subjects = validator.fresh_subjects(trial, traces, worn)[: gate.max_pairs]
    for progress in validator.run(trial, subjects):
        rounds.save_trial(trial := progress)

    verdict = validator.decide(candidate, trial.pairs).but(regressions=kept)
    fresh = any(trace.subject not in met for trace in subjects)
    trial = trial.but(verdict=verdict, rounds=trial.rounds + fresh)
    if verdict.status != "undecided":
        return trial
    # Giving up early can only lose a gain; it cannot ship a false one.
    if verdict.gain and verdict.pairs_used >= gate.min_pairs and verdict.gain.mean <= 0:
        return trial.rejected("The gain on dev did not show on held-out subjects.")
    if trial.rounds >= gate.max_rounds:
        return trial.rejected(f"It expired after {count(trial.rounds, 'round')}. {verdict.reason}")
    left = count(gate.max_rounds - trial.rounds, "more round")
    waiting = f"{verdict.reason} The evidence is kept, and fresh subjects add to it for {left}."
    if verdict.pairs_needed:
        waiting += f" At the gain seen so far, it needs about {verdict.pairs_needed:,} more."
    return trial.but(verdict=verdict.but(reason=waiting))


def _empty(pair: Pair) -> bool:
    return all(None in (value, pair.candidate[name]) for name, value in pair.baseline.items())
