"""The list of traces, with its search and filters, and each trace's own page."""

import math
from typing import get_args

from flask import abort, request
from more_itertools import map_reduce

from rsi_pipeline.core.records import FEEDBACK, Graded, Side
from rsi_pipeline.store.browsing import Filters, Result
from rsi_pipeline.web.shell import agent, agent_pages, page, store

A_PAGE, MOST_WORDS, MOST_PAGES = 50, 10, 100_000
pages = agent_pages("traces")


@pages.get("/traces")
def traces() -> str:
    rows, choices = store(), _choices()
    number = min(max(request.args.get("page", 1, type=int), 1), MOST_PAGES)
    found = _filters(choices), rows.feedback.sides(), (number - 1) * A_PAGE, A_PAGE
    ids, total = rows.browsing.find(*found)
    shown, scores = rows.traces.by_id(ids), rows.findings.scores_of(ids)
    graded = map_reduce(scores, lambda score: score.trace_id)
    return page(
        "Traces",
        "traces",
        choices=choices,
        asked=request.args,
        traces=[shown[name] for name in ids if name in shown],
        graded={name: Graded(id=name, scores=own) for name, own in graded.items()},
        sides=rows.feedback.sides_of(ids),
        total=total,
        number=number,
        last=max(math.ceil(total / A_PAGE), 1),
    )


@pages.get("/trace")
def trace() -> str:
    """The id is in the query, since it may hold any character."""
    rows, name = store(), request.args.get("id", "").replace("\0", "")
    if not (found := rows.traces.by_id([name], heldout=False).get(name)):
        abort(404, "There is no such trace, or it is held out for the gate.")
    decisions, diagnoses = rows.decisions(), rows.findings.diagnoses_of([name])
    roots = {d.dimension: decisions.root(d.issue_id) for d in diagnoses if d.issue_id}
    return page(
        "Trace",
        "trace",
        trace=found,
        scores=rows.findings.scores_of([name]),
        diagnoses={each.dimension: each for each in diagnoses},
        issues={dimension: decisions.issue(root) for dimension, root in roots.items()},
        feedback=rows.feedback.of([name]).get(name, []),
        dislike=rows.feedback.diagnosis_of(name),
    )


def _choices() -> dict[str, dict[str, str]]:
    """For each filter, its values with their labels."""
    issues = (each for each in store().decisions().roots() if each.dimension != FEEDBACK)
    plain = {
        "week": map(str, sorted(store().traces.per_week(), reverse=True)),
        "dimension": agent().rubric.names(),
        "score": get_args(Result),
        "feedback": get_args(Side),
        "version": store().browsing.versions(),
    }
    titles = {i.id: f"{i.title} ({i.dimension})" for i in sorted(issues, key=lambda i: i.title)}
    return {name: {v: v for v in values} for name, values in plain.items()} | {"issue": titles}


def _filters(choices: dict[str, dict[str, str]]) -> Filters:
    asked, decisions = {name: request.args.get(name, "") for name in choices}, store().decisions()
    asked["issue"] = decisions.root(asked["issue"])
    if unknown := [name for name, value in asked.items() if value not in ("", *choices[name])]:
        abort(404, f"This agent has no such {unknown[0]}.")
    if len(words := request.args.get("q", "").replace("\0", " ").split()) > MOST_WORDS:
        abort(400, f"A search takes at most {MOST_WORDS} words.")
    issue, weeks = asked["issue"], {str(week): week for week in store().traces.per_week()}
    return Filters(
        text=" ".join(words),
        week=weeks.get(asked["week"]),
        dimension=asked["dimension"],
        score=asked["score"] or None,  # type: ignore[arg-type]
        issues=(issue, *(each.id for each in decisions.merged_into(issue))) if issue else (),
        feedback=asked["feedback"] or None,  # type: ignore[arg-type]
        version=asked["version"],
    )
