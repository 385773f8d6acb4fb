"""Puts a change that anyone made through the gate, and counts it as a try."""

from datetime import UTC, datetime
from itertools import count

from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Candidate, Trace, Trial, Try, Verdict
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.cases import cases_in_force
from rsi_pipeline.loop.validate.changed import Changed, marking_files
from rsi_pipeline.loop.validate.exercised import (
    calls_api_base,
    left_out,
    models_of,
    why_broken,
    why_idle,
    why_not_run,
    why_unused,
)
from rsi_pipeline.loop.validate.fidelity import figure_of
from rsi_pipeline.loop.validate.gate import TOO_SMALL
from rsi_pipeline.loop.validate.lineup import Pool, distinct
from rsi_pipeline.loop.validate.orphans import why_held
from rsi_pipeline.loop.validate.quoted import without_quoted
from rsi_pipeline.loop.validate.reruns import check_fidelity, one_of_each, unrunnable
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.loop.validate.trial import described, pool_of, put_to_test
from rsi_pipeline.reviews import agreement
from rsi_pipeline.runners.conversation import first_message
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

MOST_ROWS = 200  # visible traces that the checks read
LONGEST_PATCH = 30_000  # characters
NO_COMMITS = (
    "It changes nothing in the agent. Only commits count, and not edits to the rubric or to the "
    "gate's settings."
)
SAME = (
    "It changes nothing: the prompt and the model are the baseline's. Without `repository`, the "
    "baseline is the prompt file in the agent's folder, so save your text under another name."
)
FLAGGED = "The judge agrees too little with people on every dimension. See `rsi agreement DIR`."


def try_change(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    changed: Changed,
    not_worse: float = 0,
    dimension: str = "",
) -> Trial:
    """Always gives a verdict. A change that was tried before goes on from its stored evidence.

    It aims at `dimension`, or else at all.
    """
    with store.working_on("test"), judge.gateway.patient(), changed.program.gateway.patient():
        if not changed.branch:  # whose base may be any commit
            program.note_baseline()  # an edit since the traces is no mismatch
        trial = _trial_of(agent, store, judge, program, changed, not_worse, dimension)
        if not trial.is_under_test:
            say("This change was tested before, and its verdict stands.")
            return trial
        candidate, rows = trial.candidate, _visible(store)
        patch = changed.branch.patch if changed.branch else ""
        pool, quoted = without_quoted(pool_of(store, candidate, program.reruns), candidate, patch)
        if why_not := _untestable(agent, store, program, changed, trial, pool, rows):
            return _undecided(trial, why_not + quoted)
        scope = f"fidelity {digest(candidate.baseline, candidate.setup)}"
        pilot, why_not = check_fidelity(agent, store, judge, program, rows, scope)
        trial, fidelity = trial.but(pilot=pilot), figure_of(pilot)
        rows = list(map(first_message, one_of_each(agent.rubric, program, rows)))
        if not why_not and (broken := why_broken(changed, rows)):
            return trial.rejected(broken, fidelity=fidelity)
        if not (why_not or trial.pairs):
            why_not = why_unused(program, changed, candidate, rows) or why_idle(
                program, changed, rows
            )
        if why_not:
            return trial.but(verdict=Verdict(status="undecided", reason=why_not, fidelity=fidelity))

        _say_how_many(candidate, pool)
        trial = put_to_test(agent, store, judge, program, plan, trial, pool, changed.program.runner)
        trial = described(agent, trial)
        assert trial.verdict
        verdict, not_run = trial.verdict, None
        if verdict.status != "rejected" or verdict.reason == TOO_SMALL:  # harm stands, whatever ran
            not_run = why_not_run(program, changed, trial, rows)
        verdict = _withheld(verdict, candidate, not_run) if not_run else verdict
        before, after = models_of(trial)
        is_priced = (
            verdict.usage and before.keys() == after.keys() and _is_priced(agent, changed, rows)
        )
        verdict = verdict.but(
            reason=verdict.reason + quoted + ("" if not_run else left_out(program, changed)),
            fidelity=verdict.fidelity or fidelity,
            dollars=_dollars(program, changed.program, verdict) if is_priced else None,
        )
        store.tests.save_trial(trial := trial.but(verdict=verdict))
        return _undecided(trial, f"{verdict.reason} Test it again.") if trial.is_void else trial


def _withheld(verdict: Verdict, candidate: Candidate, not_run: str) -> Verdict:
    """Figures that show no change would be those of code that never ran."""
    if verdict.accepted and not candidate.floor:
        return verdict.but(status="undecided", reason=f"What ran is a proven gain. {not_run}")
    return Verdict(status="undecided", reason=not_run, fidelity=verdict.fidelity)


def _trial_of(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    changed: Changed,
    not_worse: float,
    dimension: str,
) -> Trial:
    flagged, setup = agreement.flagged(agent, store), setup_of(agent, judge, program)
    aim = [name for name in agent.rubric.names(dimension or None) if name not in flagged]
    cases = [case.key for case, _ in cases_in_force(agent.rubric, store)]
    sides = version_of(program.baseline), version_of(changed.prompt), changed.program.version
    code = [changed.branch.after.tree] if changed.branch and changed.files(program) else []
    name = digest(agent.name, sides, setup, aim, cases, not_worse, *code, length=12)
    held = {card.id for card in store.traces.cards(*store.window())}
    while (earlier := store.tests.trial(name)) and (earlier.is_void or _is_past(earlier, held)):
        name = digest(name, "again", length=12)
    if earlier and (earlier.pairs or not earlier.is_under_test):
        return earlier
    model = changed.program.gateway.models.agent.name if changed.has_other_model(program) else ""
    attempt = Try(number=_next_number(store, held), aim=aim, model=model, not_worse=not_worse)
    if branch := changed.branch:
        attempt = attempt.but(
            commits=(branch.before.commit, branch.after.commit),
            files=branch.files,
            marking=marking_files(agent, branch),
        )
    candidate = Candidate(
        patch=branch.patch[:LONGEST_PATCH] if branch else "",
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
    others = changed.has_other_settings(program)
    if not (candidate.changes_prompt or others or changed.files(program)):
        return NO_COMMITS if changed.branch else SAME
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
    return program.why_not_rendered(candidate.prompt, rows)


def _is_priced(agent: Agent, changed: Changed, rows: list[Trace]) -> bool:
    """Code that does not call api_base may call any model, at any price."""
    if not changed.program.gateway.profile("agent").price:
        return False
    return not agent.config.runner.is_own_agent or calls_api_base(changed, rows)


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
