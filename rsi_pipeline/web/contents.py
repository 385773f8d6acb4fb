"""What each read-only page shows. The server and the report share it."""

import threading
from collections import defaultdict
from functools import partial
from typing import Any

from rsi_pipeline.calibrate.faults import Faults
from rsi_pipeline.calibrate.variance import Variance
from rsi_pipeline.follow.plot import draw
from rsi_pipeline.records import MENDABLE, Cause, Diagnosis, Issue, Trial
from rsi_pipeline.web import plots
from rsi_pipeline.workflow import agreement as judges
from rsi_pipeline.workflow import following, overview, proposals
from rsi_pipeline.workflow.session import Session

Values = dict[str, Any]
MENDERS: dict[Cause, str] = {
    "prompt": "A prompt edit",
    "model": "A prompt edit, or a stronger model",
    "tool": "The tool's owner",
    "data": "The data's owner",
    "rubric": "The rubric's author",
    "judge": "Calibration of the judge",
}
_drawing = threading.Lock()  # matplotlib is not safe in threads


def scorecard(session: Session) -> Values:
    return issues(session) | {"unscored": session.totals.unscored(*session.window())}


def issues(session: Session) -> Values:
    flagged = judges.flagged(session)
    return {
        "card": overview.scorecard(session),
        "is_blocked": partial(_is_blocked, flagged),
        "mender": partial(_mender, session, flagged),
    }


def _is_blocked(flagged: list[str], issue: Issue) -> bool:
    return issue.cause in MENDABLE and issue.dimension in flagged


def _mender(session: Session, flagged: list[str], issue: Issue) -> str:
    if not _is_blocked(flagged, issue):
        return MENDERS[issue.cause]
    is_check = session.agent.rubric.dimension(issue.dimension).is_coded
    return f"The judge is flagged: {'mend its check' if is_check else 'calibrate it'} first"


def diagnoses_by_issue(session: Session) -> dict[str, list[Diagnosis]]:
    decisions, found = session.decisions(), defaultdict(list)
    for diagnosis in session.findings.diagnoses(*session.window()):
        found[decisions.root(diagnosis.issue_id or "")].append(diagnosis)
    return found


def issue(session: Session, board: Values, issue_id: str, shown: list[Diagnosis]) -> Values:
    decisions, card = session.decisions(), board["card"]
    traces = session.traces.by_id([diagnosis.trace_id for diagnosis in shown])
    return {
        "issue": decisions.issue(issue_id),
        "standing": next((s for s in card.issues + card.dismissed if s.id == issue_id), None),
        "merged": decisions.merged_into(issue_id),
        "dismissed": decisions.is_dismissed(issue_id),
        "cases": [(diagnosis, traces[diagnosis.trace_id]) for diagnosis in shown],
        "mender": board["mender"],
    }


def slope(session: Session) -> Values:
    found = following.slope(session)
    with _drawing:
        return {"slope": found, "slope_plot": draw(found, "svg") if found.weeks else None}


def trials(session: Session) -> Values:
    latest = {"agent": session.rounds.latest(), "judges": session.judge_rounds.latest()}
    found = [*reversed(session.rounds.trials()), *reversed(session.judge_rounds.trials())]
    found.sort(key=lambda trial: not (trial.is_pending or trial.is_under_test))
    dates = session.rounds.dates() | session.judge_rounds.dates()
    return {
        "trials": found,
        "dates": dates,
        "rounds": {name: round_ for name, round_ in latest.items() if round_},
    }


def trial(session: Session, found: Trial) -> Values:
    verdict, submission = found.verdict, proposals.submission(session, found)
    with _drawing:
        plot = plots.evidence(found, verdict) if verdict and verdict.dimensions else None
    return {"trial": found, "submission": submission, "evidence_plot": plot}


def agreement(session: Session) -> Values:
    found = judges.agreement(session)
    with _drawing:
        plot = plots.agreement(found) if found.reviewed else None
    return {
        "agreement": found,
        "agreement_plot": plot,
        "unjudged": len(judges.unjudged(session)),
        "faults": session.reviews.study(Faults),
        "variance": session.reviews.study(Variance),
    }
