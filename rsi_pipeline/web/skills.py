"""The work behind the assistant's tools. None of it reveals a held-out trace."""

from statistics import fmean
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import diff_of, placeholders, with_component, within
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.golden import current
from rsi_pipeline.golden.coverage import coverage_of
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.before_redaction import checked_first
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.rows import train_and_dev
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.loop.validate.reruns import one_of_each, unrunnable
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

EXAMPLE_CHARACTERS = 4000
SCORE = {"dimension", "level", "low", "note"}
Json = dict[str, Any]


def issues(agent: Agent, store: Store) -> Json:
    card, unlisted = scorecard_of(agent, store), {"subjects_by_week"}
    listed = [i.model_dump(exclude=unlisted) | {"mendable": i.mendable} for i in card.issues]
    return {"issues": listed, "weeks": card.weeks}


def evidence(rubric: Rubric, store: Store, issue_id: str, most: int) -> Json:
    decisions = store.decisions()
    issue = decisions.issue(decisions.root(issue_id))
    dimension = rubric.dimension(*rubric.names(issue.dimension))
    traces = {trace.id: trace for trace in _visible(store)}
    found = [
        diagnosis
        for diagnosis in store.findings.diagnoses(*store.window())
        if decisions.root(diagnosis.issue_id or "") == issue.id and diagnosis.trace_id in traces
    ]
    examples = [
        d.model_dump(include={"trace_id", "cause", "sentence", "quotation"})
        | evidence_for(dimension, traces[d.trace_id], EXAMPLE_CHARACTERS).fields
        for d in found[:most]
    ]
    return {"issue": issue, "traces": len(found), "examples": examples}


def grade(agent: Agent, store: Store, judge: Judge, trace_id: str | None, given: Json) -> Json:
    """Scores `given`, laid over the stored trace if one is named. Nothing is stored."""
    trace = Trace(id="given", subject="given", input=None)
    if trace_id:
        found = store.traces.by_id([trace_id], heldout=False)
        if trace_id not in found:
            raise RsiError(f"No train or dev trace has the id {one_line(trace_id)}.")
        trace = found[trace_id]
    trace = trace.but(**{k: v for k, v in given.items() if v is not None})
    trace = checked_first(agent, store.redactor, trace)
    if trace.input is None:
        raise RsiError("Give a trace_id, or an input and an output.")
    store.ledger.work = "skills"
    return {"scores": _shown(judge.score_all(trace))}


def try_prompt(
    config: AgentConfig,
    store: Store,
    judge: Judge,
    program: Program,
    prompt: str,
    component: str,
    most: int,
) -> Json:
    sides = Wording(program.baseline), Wording(edited(config, program.baseline, prompt, component))
    traces = _visible(store)
    if why_not := unrunnable(config, program, traces):
        raise RsiError(why_not)
    _, dev = train_and_dev(config, [t for t in traces if t.may_run(component)])
    if not (dev := one_of_each(judge.rubric, program, dev)[:most]):
        raise RsiError("No subject falls in the dev set yet. Add more traces, and start a round.")
    store.ledger.work = "skills"
    adapter = Adapter(program.runner_with, judge, f"try {digest(program.baseline)}")
    adapter.run(sides, dev)
    changes = {
        name: [c for row in dev if (c := adapter.change(*sides, row, name)) is not None]
        for name in judge.rubric.names()
    }
    tried = [adapter.results[sides[1], row.id] for row in dev]
    return {
        "note": "Dev gains often vanish. Only a round's verdict, on held-out subjects, is proof.",
        "change": {name: {"mean": fmean(c), "pairs": len(c)} for name, c in changes.items() if c},
        "rows": [
            {"trace_id": r.asked.place[0], "output": r.rollout and r.rollout.output}
            | {"scores": _shown(list(r.scores.values()))}
            for r in tried
        ],
        "cost": store.ledger.spent(),
    }


def verdict(store: Store) -> Json:
    """Leaves out the trial's pairs, because they name held-out subjects."""
    round_, trial = store.rounds.latest_with_trial()
    return {
        "round": round_ and round_.reason,
        "diff": trial and diff_of(trial.candidate),
        "verdict": trial and trial.verdict,
        "proposal": trial and trial.proposal,
    }


def coverage(agent: Agent, store: Store) -> Json:
    import_traces(agent, store)
    return dict(coverage_of(agent, store))


def read_case(agent: Agent, store: Store, case_id: str) -> Json:
    cases = {c.id: c for c in current.set_of(agent).cases if c.split != "heldout"}
    if case_id not in cases:
        raise RsiError(f"No train or dev case has the id {one_line(case_id)}.")
    return dict(store.redactor.record(cases[case_id]))


def edited(config: AgentConfig, baseline: str, prompt: str, component: str) -> str:
    """The baseline, with `prompt` in place of one component's."""
    component = config.component_named(component)
    if placeholders(prompt) != placeholders(within(baseline, component)):
        raise RsiError("The prompt must keep the placeholders of today's, and add none.")
    return with_component(baseline, component, prompt)


def _visible(store: Store) -> list[Trace]:
    return store.traces.between(*store.window(), heldout=False)


def _shown(scores: list[Score]) -> list[Json]:
    return [score.model_dump(include=SCORE) for score in scores]
