"""The loop's steps, one at a time, for a person's own assistant. None gives a held-out trace."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from rsi_pipeline.errors import RsiError
from rsi_pipeline.judge.parts import may_run
from rsi_pipeline.optimize.adapter import Adapter
from rsi_pipeline.prompts import diff_of, parted, placeholders, with_component, within
from rsi_pipeline.records import Score, Trace
from rsi_pipeline.text import digest, one_line
from rsi_pipeline.workflow import golden, importing, overview, rerunning, searching
from rsi_pipeline.workflow.redacting import checked_first
from rsi_pipeline.workflow.session import Session

EXAMPLE_CHARACTERS = 4000
SCORE = {"dimension", "level", "low", "note"}
Json = dict[str, Any]


def issues(session: Session) -> Json:
    card = overview.scorecard(session)
    listed = [
        i.model_dump(exclude={"subjects_by_week"}) | {"mendable": i.mendable} for i in card.issues
    ]
    return {"issues": listed, "weeks": card.weeks}


def prompts(session: Session) -> Json:
    return {"prompts": parted(session.baseline), "rubric": session.agent.rubric}


def evidence(session: Session, issue_id: str, most: int) -> Json:
    from rsi_pipeline.judge.evidence import evidence_for

    decisions = session.decisions()
    issue = decisions.issue(decisions.root(issue_id))
    dimension = session.agent.rubric.dimension(*session.agent.rubric.names(issue.dimension))
    traces = {trace.id: trace for trace in _visible(session)}
    found = [
        diagnosis
        for diagnosis in session.findings.diagnoses(*session.window())
        if decisions.root(diagnosis.issue_id or "") == issue.id and diagnosis.trace_id in traces
    ]
    examples = [
        d.model_dump(include={"trace_id", "cause", "sentence", "quotation"})
        | evidence_for(dimension, traces[d.trace_id], EXAMPLE_CHARACTERS).fields
        for d in found[:most]
    ]
    return {"issue": issue, "traces": len(found), "examples": examples}


def grade(session: Session, trace_id: str | None, given: Json) -> Json:
    """What is given replaces that part of the stored trace, if one is named. Nothing is stored."""
    trace = Trace(id="given", subject="given", input=None)
    if trace_id:
        found = session.traces.by_id([trace_id], heldout=False)
        if trace_id not in found:
            raise RsiError(f"No train or dev trace has the id {one_line(trace_id)}.")
        trace = found[trace_id]
    trace = trace.but(**{k: v for k, v in given.items() if v is not None})
    trace = checked_first(session.agent, session.redactor, trace)
    if trace.input is None:
        raise RsiError("Give a trace_id, or an input and an output.")
    session.ledger.work = "skills"
    return {"scores": _shown(session.judge.score_all(trace))}


def try_prompt(session: Session, prompt: str, component: str, most: int) -> Json:
    edited = _edited(session, prompt, component)
    traces = _visible(session)
    if why_not := rerunning.unrunnable(session, traces):
        raise RsiError(why_not)
    _, dev = searching.train_and_dev(session, [t for t in traces if may_run(component, t)])
    if not (dev := dev[:most]):
        raise RsiError("No subject falls in the dev set yet. Add more traces, and start a round.")
    sides = session.baseline, edited
    session.ledger.work = "skills"
    adapter = Adapter(session.runner, session.judge, f"try {digest(session.baseline)}")
    adapter.run(sides, dev)
    changes = {
        name: [c for row in dev if (c := adapter.change(*sides, row, name)) is not None]
        for name in session.agent.rubric.names()
    }
    tried = [adapter.results[sides[1], row.id] for row in dev]
    return {
        "note": "Dev gains often vanish. Only a round's verdict, on held-out subjects, is proof.",
        "change": {name: {"mean": fmean(c), "pairs": len(c)} for name, c in changes.items() if c},
        "rows": [
            {"trace_id": r.asked.id, "output": r.rollout and r.rollout.output}
            | {"scores": _shown(list(r.scores.values()))}
            for r in tried
        ],
        "cost": session.ledger.spent(),
    }


def verdict(session: Session) -> Json:
    """Without the pairs, which name held-out subjects."""
    round_, trial = session.rounds.latest_with_trial()
    return {
        "round": round_ and round_.reason,
        "diff": trial and diff_of(trial.candidate),
        "verdict": trial and trial.verdict,
        "proposal": trial and trial.proposal,
    }


def make_set(session: Session) -> Json:
    return dict(golden.make(session.agent))


def coverage(session: Session) -> Json:
    importing.import_traces(session)
    return dict(golden.covered(session))


def read_case(session: Session, case_id: str) -> Json:
    cases = {c.id: c for c in golden.set_of(session.agent).cases if c.split != "heldout"}
    if case_id not in cases:
        raise RsiError(f"No train or dev case has the id {one_line(case_id)}.")
    return dict(session.redactor.record(cases[case_id]))


def run_cases(session: Session, choice: golden.Choice, prompt: str | None, component: str) -> Json:
    edited = None if prompt is None else _edited(session, prompt, component)
    return golden.run(session, replace(choice, splits=("train", "dev")), prompt=edited).model_dump()


def _edited(session: Session, prompt: str, component: str) -> str:
    known = list(session.config.prompts)
    component = component if component or known[1:] else known[0]
    if component not in known:
        names = ", ".join(session.config.components) or "none: leave it out"
        raise RsiError(f"Name the component that the prompt is for. There are {names}.")
    if placeholders(prompt) != placeholders(within(session.baseline, component)):
        raise RsiError("The prompt must keep the placeholders of today's, and add none.")
    return with_component(session.baseline, component, prompt)


def _visible(session: Session) -> list[Trace]:
    return session.traces.between(*session.window(), heldout=False)


def _shown(scores: list[Score]) -> list[Json]:
    return [score.model_dump(include=SCORE) for score in scores]
