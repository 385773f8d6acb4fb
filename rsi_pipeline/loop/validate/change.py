"""Puts a change that anyone made through the gate, and counts it as a try."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.placeholders import why_not_rendered
from rsi_pipeline.core.prompts import parted, version_of
from rsi_pipeline.core.records import Candidate, Trace, Trial, Try, Verdict
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.cases import cases_in_force
from rsi_pipeline.loop.validate.fidelity import figure_of
from rsi_pipeline.loop.validate.lineup import Pool, distinct
from rsi_pipeline.loop.validate.orphans import why_held
from rsi_pipeline.loop.validate.quoted import without_quoted
from rsi_pipeline.loop.validate.reruns import check_fidelity, unrunnable
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.loop.validate.trial import described, pool_of, put_to_test
from rsi_pipeline.reviews import agreement
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.proof import prove
from rsi_pipeline.store import Store

MOST_ROWS, PROBES = 200, 8  # visible traces that the checks read, and that they try the runner on
SAME = (
    "It changes nothing: the prompt and the model are the baseline's. Without `repository`, the "
    "baseline is the prompt file in the agent's folder, so save your text under another name."
)
OWN_MODEL = (
    "The agent made no call to api_base, so it would not use another model. Have it send its "
    "calls to the api_base that it is given."
)
FLAGGED = "The judge agrees too little with people on every dimension. See `rsi agreement DIR`."


@dataclass(frozen=True)
class Changed:
    """The agent as it would be."""

    prompt: str
    program: Program  # the baseline's own, unless the model differs


def try_change(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    changed: Changed,
    not_worse: float = 0,
) -> Trial:
    """Always gives a verdict. A change that was tried before goes on from its stored evidence."""
    with store.working_on("test"), judge.gateway.patient(), changed.program.gateway.patient():
        store.rounds.note_baseline(program.baseline)  # an edit since the traces is no mismatch
        trial = _trial_of(agent, store, judge, program, changed, not_worse)
        if not trial.is_under_test:
            return trial
        candidate, rows = trial.candidate, _visible(store)
        pool, quoted = without_quoted(pool_of(store, candidate), candidate)
        if why_not := _untestable(agent, store, program, changed, trial, pool, rows):
            return _undecided(trial, why_not + quoted)
        scope = f"fidelity {digest(candidate.baseline, candidate.setup)}"
        pilot, why_not = check_fidelity(agent, store, judge, program, rows, scope)
        trial, fidelity = trial.but(pilot=pilot), figure_of(pilot)
        if not (why_not or trial.pairs):
            why_not = _unused(agent, program, changed, candidate, rows)
        if why_not:
            return trial.but(verdict=Verdict(status="undecided", reason=why_not, fidelity=fidelity))

        _say_how_many(candidate, pool)
        trial = put_to_test(agent, store, judge, program, plan, trial, pool, changed.program.runner)
        trial = described(agent, trial)
        assert trial.verdict
        is_priced = trial.verdict.usage and _is_priced(agent, changed, rows)
        verdict = trial.verdict.but(
            reason=trial.verdict.reason + quoted,
            fidelity=trial.verdict.fidelity or fidelity,
            dollars=_dollars(program, changed.program, trial.verdict) if is_priced else None,
        )
        store.tests.save_trial(trial := trial.but(verdict=verdict))
        return _undecided(trial, f"{verdict.reason} Test it again.") if trial.is_void else trial


def _trial_of(
    agent: Agent, store: Store, judge: Judge, program: Program, changed: Changed, not_worse: float
) -> Trial:
    flagged, setup = agreement.flagged(agent, store), setup_of(agent, judge, program)
    aim = [name for name in agent.rubric.names() if name not in flagged]
    cases = [case.key for case, _ in cases_in_force(agent.rubric, store)]
    sides = version_of(program.baseline), version_of(changed.prompt), changed.program.version
    name = digest(agent.name, sides, setup, aim, cases, not_worse, length=12)
    held = {card.id for card in store.traces.cards(*store.window())}
    while (earlier := store.tests.trial(name)) and (earlier.is_void or _is_past(earlier, held)):
        name = digest(name, "again", length=12)
    if earlier and (earlier.pairs or not earlier.is_under_test):
        return earlier
    model = "" if changed.program is program else changed.program.gateway.models.agent.name
    attempt = Try(number=_next_number(store, held), aim=aim, model=model, not_worse=not_worse)
    candidate = Candidate(
        id=name,
        round="",
        baseline=program.baseline,
        prompt=changed.prompt,
        rules=[],
        setup=setup,
        tried=attempt,
        fixed_at=datetime.now(UTC),
    )
    return Trial(candidate=candidate)


def _is_past(trial: Trial, held: set[str]) -> bool:
    """Whether every trace that it was run on has left the window."""
    return bool(trial.pairs) and not any(pair.trace in held for pair in trial.pairs)


def _next_number(store: Store, held: set[str]) -> int:
    """No two tries that still count have one number, since each number has its share of the 5%."""
    trials = [*store.tests.trials(), *store.rounds.trials()]
    tries = [each.candidate.tried for each in trials if each.pairs and not _is_past(each, held)]
    taken = {tried.number for tried in tries if tried}
    return next(number for number in count(len(tries) + 1) if number not in taken)


def _visible(store: Store) -> list[Trace]:
    return store.traces.load(in_turns(store.traces.visible(*store.window()), "sample"), MOST_ROWS)


def _untestable(
    agent: Agent,
    store: Store,
    program: Program,
    changed: Changed,
    trial: Trial,
    pool: Pool,
    rows: list[Trace],
) -> str | None:
    """Why no verdict could be reached, as far as that is known without running anything."""
    candidate, least = trial.candidate, agent.config.gate.min_pairs
    if not candidate.changes_prompt and changed.program is program:
        return SAME
    if not candidate.aim:
        return FLAGGED
    if why_not := why_held(agent.rubric, store) or unrunnable(agent.config, program, rows):
        return why_not
    if (subjects := len(trial.pairs) + len(distinct(pool.cards, trial.pairs, least))) < least:
        return (
            f"A verdict needs {least} held-out subjects with inputs of their own, and there are "
            f"only {subjects}. Add more traces."
        )
    if agent.config.runner.is_own_agent:
        return None
    return why_not_rendered(candidate.prompt, rows, program.logged_values)


def _unused(
    agent: Agent, program: Program, changed: Changed, candidate: Candidate, rows: list[Trace]
) -> str | None:
    """An agent that ignores the change is its own baseline, and would be proven not worse."""
    if not agent.config.runner.is_own_agent:
        return None
    if changed.program is not program and not _calls_api_base(changed, rows):
        return OWN_MODEL
    old, new = parted(candidate.baseline), parted(candidate.prompt)
    edited = [name for name in new if candidate.floor and new[name] != old.get(name)]
    rows = [trace for trace in rows if trace.can_be_rerun]
    traces = {name: [t for t in rows if t.may_run(name)][:PROBES] for name in edited}
    if idle := traces.keys() - prove(program.own_agent, candidate.baseline, traces).keys():
        return f"No run that was tried used the prompt of {min(idle) or 'the agent'}."
    return None


def _calls_api_base(changed: Changed, rows: list[Trace]) -> bool:
    for trace in [trace for trace in rows if trace.can_be_rerun][:PROBES]:
        with suppress(CallFailed):
            if changed.program.own_agent.run(changed.prompt, trace, "probe")[1]:
                return True
    return False


def _is_priced(agent: Agent, changed: Changed, rows: list[Trace]) -> bool:
    """Code that does not call api_base may call any model, at any price."""
    if not changed.program.gateway.profile("agent").price:
        return False
    return not agent.config.runner.is_own_agent or _calls_api_base(changed, rows)


def _say_how_many(candidate: Candidate, pool: Pool) -> None:
    (equal := Differences()).add(0)
    if needed := equal.needed_to_prove_above(candidate.floor, candidate.alpha):
        there = len(distinct(pool.cards))
        say(f"If no score changes, this try needs {needed:,} held-out subjects, of {there:,}.")


def _dollars(before: Program, after: Program, verdict: Verdict) -> tuple[float, float] | None:
    """A run's mean cost at list prices."""
    if not verdict.usage:
        return None
    found = []
    for program, usage in zip((before, after), verdict.usage, strict=True):
        if not (price := program.gateway.profile("agent").price) or usage.tokens is None:
            return None
        read = max(usage.tokens - usage.written, 0)
        found.append((read * price.input + usage.written * price.output) / 1e6)
    return found[0], found[1]


def _undecided(trial: Trial, reason: str) -> Trial:
    return trial.but(verdict=Verdict(status="undecided", reason=reason))
