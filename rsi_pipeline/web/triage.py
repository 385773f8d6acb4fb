"""The triage pages: clusters, their evidence, and people's decisions."""

import math
from typing import Any, get_args

from flask import abort, flash, g, redirect, request
from flask import session as cookie
from werkzeug import Response

from rsi_pipeline.errors import RsiError
from rsi_pipeline.failures import UNKNOWN, Action
from rsi_pipeline.web.pages import pages
from rsi_pipeline.web.shell import link, page
from rsi_pipeline.workflow import acting, arriving, clusters, deciding

FAILURES_A_PAGE = 10


@pages.get("/triage")
def triage() -> str:
    settings = g.session.config.triage or abort(404, "Set triage.causes in agent.yaml.")
    arriving.collect(g.session)
    return page("Triage", "triage", board=clusters.board(g.session), settings=settings)


@pages.get("/triage/<name>")
def cluster(name: str) -> str | Response:
    session, settings = g.session, g.session.config.triage or abort(404)
    if not (found := clusters.board(session, name).clusters):
        # One whose failures were all corrected is gone.
        return redirect(link("triage")) if name in session.failures.clusters() else abort(404)
    last = math.ceil(found[0].failures / FAILURES_A_PAGE)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return page(
        "Cluster",
        "cluster",
        cluster=found[0],
        failures=clusters.shown(session, name, FAILURES_A_PAGE, (number - 1) * FAILURES_A_PAGE),
        unretried=len(deciding.unretried(session, name)),
        settings=settings,
        causes=[*settings.causes, UNKNOWN],
        person=_person(),
        number=number,
        last=last,
    )


@pages.post("/triage/<name>")
def act(name: str) -> Response:
    form = request.form
    by = cookie["decider"] = form.get("by", "").strip()[:80] or _person()
    kind: Any = form.get("decision")
    seen = form.get("seen", type=int)
    try:
        if failure := form.get("failure"):
            cause = form.get(f"cause {failure}", "")
            action = deciding.correct(g.session, failure, cause, by, name, seen)
            flash(deciding.told_of_correction(g.session, action))
        elif kind in get_args(deciding.Choice):
            action = deciding.decide(g.session, name, kind, by, seen)
            if kind == "retry":  # a dispatch takes too long for a request, so the sensor starts it
                action = acting.carry_out(g.session, action.id)
            flash(_told(action, by))
    except RsiError as error:
        flash(str(error))
    return redirect(link("cluster", name), 303)


def _person() -> str:
    """The reviewer's name is only offered: one typed here must not change who is reviewing."""
    return cookie.get("decider") or cookie.get("reviewer", "")


def _told(action: Action, by: str) -> str:
    first = "" if action.by == by else f"{action.by} asked for this first. "
    if action.state == "failed":
        return f"{first}The {action.kind} failed: {action.outcome}"
    if action.state == "pending":
        return f"{first}Saved. The sensor starts it within a minute, if Dagster is running."
    return first + (action.outcome or "Saved.")
