"""Runs the agent on its golden cases."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import as_finished
from rsi_pipeline._util.text import one_line, pick
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.golden.current import FAILED, SPLITS, set_of
from rsi_pipeline.golden.results import CaseResult, Results
from rsi_pipeline.golden.sets import GoldenCase, GoldenSet
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.store import Store


@dataclass(frozen=True)
class Choice:
    cases: Collection[str] = ()
    rules: Collection[str] = ()
    splits: Collection[str] = ()
    last_failed: bool = False
    set_name: str | None = None  # None is the current set


def waiting_cases(agent: Agent, store: Store, program: Program) -> list[Trace]:
    """The cases that have no trace under today's prompt."""
    if not agent.config.golden:
        return []
    cases = {_trace_id(program, case.id): case for case in set_of(agent).cases}
    done = store.traces.by_id(list(cases))
    return [store.redactor.record(c.trace) for name, c in cases.items() if name not in done]


def make_traces(agent: Agent, store: Store, gateway: Gateway, program: Program) -> None:
    if due := waiting_cases(agent, store, program):
        run = partial(roll_out, program.runner, program.baseline)
        made = as_finished(run, due, "Running the golden cases", gateway.workers)
        for trace in filter(None, made):
            trace = trace.but(id=_trace_id(program, trace.id), made_by=program.version)
            store.traces.add([store.redactor.record(trace)])


def run_cases(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    choice: Choice,
    prompt: str,
    scope: str = "",
) -> Results:
    frozen = set_of(agent, choice.set_name)
    # Each failed case maps to its cache scope, so that a cached pass hides no --fresh failure.
    failed: dict[str, str] = store.marks.get(FAILED) or {}
    chosen = _chosen(frozen, choice, failed)
    scopes = {case.id: scope or failed.get(case.id, "") for case in chosen}
    runner = program.runner
    store.ledger.work = "golden"

    def one(case: GoldenCase) -> CaseResult:
        ran = roll_out(runner, prompt, store.redactor.record(case.trace), scopes[case.id])
        outage = Score(trace_id=case.id, dimension="run", judge="", note="The run met an outage.")
        scores = judge.score_all(ran, scopes[case.id]) if ran else [outage]
        if case.split == "heldout":  # or a person would tune the prompt on it
            scores = [s if s.level is None else s.but(note="(held out)") for s in scores]
        about = case.model_dump(include={"id", "kind", "group"})
        edited = bool(ran and pick(ran.output, "files"))
        return CaseResult(**about, split=case.split, edited=edited, scores=scores)

    results = judge.gateway.map(one, chosen, "Golden cases")
    others = {name: own for name, own in failed.items() if name not in scopes}
    store.marks.set(FAILED, others | {r.id: scopes[r.id] for r in results if not r.passed})
    cost = store.ledger.spent()
    return Results(set=frozen.name, prompt_version=version_of(prompt), cost=cost, cases=results)


def prompt_of(store: Store, candidate_id: str) -> str:
    if not (trial := store.rounds.trial(candidate_id)):
        raise RsiError(
            f"No candidate has the id {one_line(candidate_id)}. `rsi run --json` gives it."
        )
    return trial.candidate.prompt


def _chosen(frozen: GoldenSet, choice: Choice, failed: Collection[str]) -> list[GoldenCase]:
    cases = frozen.cases
    groups = {name for case in cases for name in (case.group, *case.rules)}
    for kind, given, known in (
        ("case", choice.cases, {case.id for case in cases}),
        ("rule", choice.rules, groups),
        ("split", choice.splits, set(SPLITS)),
    ):
        if unknown := sorted(set(given) - known):
            some = ", ".join(sorted(known)[: 3 if kind == "case" else 40])
            why = frozen.shortfalls.get(unknown[0], f"It has, for example, {some}.")
            raise RsiError(f"The set has no {kind} {one_line(unknown[0])}. {why}")
    fitting = [
        case
        for case in cases
        if (not choice.cases or case.id in choice.cases)
        and (not choice.rules or {case.group, *case.rules} & set(choice.rules))
        and (not choice.splits or case.split in choice.splits)
    ]
    if not fitting:
        raise RsiError("No case fits all the filters, so none was run. Leave one of them out.")
    return [case for case in fitting if not choice.last_failed or case.id in failed]


def _trace_id(program: Program, case_id: str) -> str:
    return f"{case_id} {version_of(program.baseline)}"
