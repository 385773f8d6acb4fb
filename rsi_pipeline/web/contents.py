"""What each read-only page shows. The server and the report share it."""

import threading
from collections import defaultdict
from typing import Any

from more_itertools import map_reduce, unique_everseen

from rsi_pipeline.calibrate.faults import Faults
from rsi_pipeline.calibrate.variance import Variance
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import (
    MENDABLE,
    Blame,
    Cause,
    Diagnosis,
    Issue,
    Suspect,
    Trace,
    Trial,
)
from rsi_pipeline.loop.diagnose.history import tried_for
from rsi_pipeline.loop.diagnose.scorecard import current_blames, scorecard_of
from rsi_pipeline.loop.follow.slope import slope_of
from rsi_pipeline.loop.optimize.likeness import most_like
from rsi_pipeline.loop.publish import descriptions, proposals
from rsi_pipeline.reviews import agreement as judges
from rsi_pipeline.store import Store
from rsi_pipeline.web import plots

Values = dict[str, Any]
EXAMPLES, MOST_COMPARED = 3, 200
WHO_CAN_FIX: dict[Cause, str] = {
    "prompt": "A prompt edit",
    "model": "A prompt edit, or a stronger model",
    "tool": "The tool's owner",
    "data": "The data's owner",
    "rubric": "The rubric's author",
    "judge": "Calibration of the judge",
}
_drawing = threading.Lock()  # matplotlib is not safe in threads


def scorecard(agent: Agent, store: Store) -> Values:
    return issues(agent, store) | {"unscored": store.totals.unscored(*store.window())}


def issues(agent: Agent, store: Store) -> Values:
    flagged = judges.flagged(agent, store)

    def is_blocked(issue: Issue) -> bool:
        return issue.cause in MENDABLE and issue.dimension in flagged

    def who_can_fix(issue: Issue) -> str:
        if issue.is_other:
            return "Nobody yet: these have little in common"
        if not is_blocked(issue):
            return WHO_CAN_FIX[issue.cause]
        is_check = agent.rubric.dimension(issue.dimension).is_coded
        return f"The judge is flagged: {'mend its check' if is_check else 'calibrate it'} first"

    return {"card": scorecard_of(agent, store), "is_blocked": is_blocked, "mender": who_can_fix}


def diagnoses_by_issue(store: Store) -> dict[str, list[Diagnosis]]:
    root, found = store.decisions().root, store.findings.diagnoses(*store.window())
    return defaultdict(list, map_reduce(found, lambda diagnosis: root(diagnosis.issue_id or "")))


def issue(store: Store, board: Values, issue_id: str, diagnoses: list[Diagnosis]) -> Values:
    decisions, card = store.decisions(), board["card"]
    standing = next((s for s in card.issues + card.dismissed if s.id == issue_id), None)
    blame = current_blames(store).get(issue_id)
    return {
        "issue": standing or decisions.issue(issue_id),
        "standing": standing,
        "merged": decisions.merged_into(issue_id),
        "dismissed": decisions.is_dismissed(issue_id),
        "cases": _telling(store, diagnoses),
        "total": len(diagnoses),
        "tried": tried_for(store, issue_id),
        "mender": board["mender"],
        "blame": blame,
        "marked": _marked(blame) if blame else [],
    }


def _telling(store: Store, diagnoses: list[Diagnosis]) -> list[tuple[Diagnosis, Trace]]:
    """The most typical, from different subjects where there are enough."""
    own = [each for each in diagnoses if each.quotation][:MOST_COMPARED] or diagnoses[:EXAMPLES]
    sentences = [each.sentence for each in own]
    typical = [own[n] for n in most_like(sentences, sentences)[: 10 * EXAMPLES]]
    traces = store.traces.by_id([each.trace_id for each in typical])
    cases = [(each, traces[each.trace_id]) for each in typical if each.trace_id in traces]
    varied = unique_everseen(cases, lambda case: case[1].subject)
    return list(unique_everseen([*varied, *cases], lambda case: case[1].id))[:EXAMPLES]


def _marked(blame: Blame) -> list[tuple[str, Suspect | None]]:
    """The prompt in pieces, each with the suspect that it is."""
    pieces: list[tuple[str, Suspect | None]] = []
    at = 0
    for line in sorted((s for s in blame.lines if not s.describes), key=lambda s: s.start):
        pieces += [(blame.prompt[at : line.start], None), (line.text, line)]
        at = line.start + len(line.text)
    return [*pieces, (blame.prompt[at:], None)] if pieces else []


def slope(agent: Agent, store: Store) -> Values:
    found = slope_of(agent, store)
    with _drawing:
        return {"slope": found, "slope_plot": plots.quality(found, "svg") if found.weeks else None}


def trials(store: Store) -> Values:
    latest = {"agent": store.rounds.latest(), "judges": store.judge_rounds.latest()}
    found = [*reversed(store.rounds.trials()), *reversed(store.judge_rounds.trials())]
    found.sort(key=lambda trial: not (trial.is_pending or trial.is_under_test))
    found += reversed(store.tests.trials())
    dates = store.rounds.dates() | store.judge_rounds.dates() | store.tests.dates()
    rounds = {name: round_ for name, round_ in latest.items() if round_}
    return {"trials": found, "dates": dates, "rounds": rounds}


def trial(agent: Agent, store: Store, found: Trial) -> Values:
    verdict, tried = found.verdict, found.candidate.tried
    submission = None if tried else proposals.submission(agent, store, found)
    with _drawing:
        plot = plots.evidence(found, verdict) if verdict and verdict.dimensions else None
    is_described = submission or (tried and verdict)
    return {
        "trial": found,
        "heading": submission.title if submission else _heading(found),
        "description": descriptions.of(agent, store, found) if is_described else None,
        "examples": descriptions.examples_of(store, found),
        "evidence_plot": plot,
    }


def _heading(trial: Trial) -> str:
    if not (tried := trial.candidate.tried):
        return f"Candidate {trial.candidate.id}"
    return f"A coding agent's fix: {tried.answers}" if tried.answers else f"Try {tried.number}"


def agreement(agent: Agent, store: Store) -> Values:
    found = judges.agreement(agent, store)
    with _drawing:
        plot = plots.agreement(found) if found.reviewed else None
    return {
        "agreement": found,
        "agreement_plot": plot,
        "unjudged": len(judges.unjudged(agent.rubric, store)),
        "faults": store.reviews.study(Faults),
        "variance": store.reviews.study(Variance),
    }
