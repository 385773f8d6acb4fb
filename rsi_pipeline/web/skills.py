"""The loop's steps, one at a time, for a person's own assistant. None gives a held-out trace."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.core.prompts import diff_of, parted, placeholders, with_component, within
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.golden import current, runs
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.before_redaction import checked_first
from rsi_pipeline.loop.judge.parts import may_run
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.rows import train_and_dev
from rsi_pipeline.loop.validate.reruns import unrunnable
from rsi_pipeline.session import Session

EXAMPLE_CHARACTERS = 4000
SCORE = {"dimension", "level", "low", "note"}
Json = dict[str, Any]


def issues(session: Session) -> Json:
    card = scorecard_of(session.agent, session.store)
    listed = [
        i.model_dump(exclude={"subjects_by_week"}) | {"mendable": i.mendable} for i in card.issues
    ]
    return {"issues": listed, "weeks": card.weeks}


def prompts(session: Session) -> Json:
    return {"prompts": parted(session.program.baseline), "rubric": session.agent.rubric}


def evidence(session: Session, issue_id: str, most: int) -> Json:
    from rsi_pipeline.loop.judge.evidence import evidence_for

    decisions = session.store.decisions()
    issue = decisions.issue(decisions.root(issue_id))
    dimension = session.agent.rubric.dimension(*session.agent.rubric.names(issue.dimension))
    traces = {trace.id: trace for trace in _visible(session)}
    found = [
        diagnosis
        for diagnosis in session.store.findings.diagnoses(*session.store.window())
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
        found = session.store.traces.by_id([trace_id], heldout=False)
        if trace_id not in found:
            raise RsiError(f"No train or dev trace has the id {one_line(trace_id)}.")
        trace = found[trace_id]
    trace = trace.but(**{k: v for k, v in given.items() if v is not None})
    trace = checked_first(session.agent, session.store.redactor, trace)
    if trace.input is None:
        raise RsiError("Give a trace_id, or an input and an output.")
    session.store.ledger.work = "skills"
    return {"scores": _shown(session.judge.score_all(trace))}


def try_prompt(session: Session, prompt: str, component: str, most: int) -> Json:
    edited = _edited(session, prompt, component)
    traces = _visible(session)
    if why_not := unrunnable(session.agent.config, session.program, traces):
        raise RsiError(why_not)
    _, dev = train_and_dev(session.agent.config, [t for t in traces if may_run(component, t)])
    if not (dev := dev[:most]):
        raise RsiError("No subject falls in the dev set yet. Add more traces, and start a round.")
    sides = session.program.baseline, edited
    session.store.ledger.work = "skills"
    adapter = Adapter(
        session.program.runner, session.judge, f"try {digest(session.program.baseline)}"
    )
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
        "cost": session.store.ledger.spent(),
    }


def verdict(session: Session) -> Json:
    """Without the pairs, which name held-out subjects."""
    round_, trial = session.store.rounds.latest_with_trial()
    return {
        "round": round_ and round_.reason,
        "diff": trial and diff_of(trial.candidate),
        "verdict": trial and trial.verdict,
        "proposal": trial and trial.proposal,
    }


def make_set(session: Session) -> Json:
    return dict(current.make_set(session.agent))


def coverage(session: Session) -> Json:
    import_traces(session.agent, session.store)
    return dict(current.coverage_of(session.agent, session.store))


def read_case(session: Session, case_id: str) -> Json:
    cases = {c.id: c for c in current.set_of(session.agent).cases if c.split != "heldout"}
    if case_id not in cases:
        raise RsiError(f"No train or dev case has the id {one_line(case_id)}.")
    return dict(session.store.redactor.record(cases[case_id]))


def run_cases(session: Session, choice: runs.Choice, prompt: str | None, component: str) -> Json:
    edited = session.prompt_on_disk() if prompt is None else _edited(session, prompt, component)
    return runs.run_cases(
        session.agent,
        session.store,
        session.judge,
        session.program,
        replace(choice, splits=("train", "dev")),
        prompt=edited,
    ).model_dump()


def _edited(session: Session, prompt: str, component: str) -> str:
    known = list(session.agent.config.prompts)
    component = component if component or known[1:] else known[0]
    if component not in known:
        names = ", ".join(session.agent.config.components) or "none: leave it out"
        raise RsiError(f"Name the component that the prompt is for. There are {names}.")
    if placeholders(prompt) != placeholders(within(session.program.baseline, component)):
        raise RsiError("The prompt must keep the placeholders of today's, and add none.")
    return with_component(session.program.baseline, component, prompt)


def _visible(session: Session) -> list[Trace]:
    return session.store.traces.between(*session.store.window(), heldout=False)


def _shown(scores: list[Score]) -> list[Json]:
    return [score.model_dump(include=SCORE) for score in scores]
