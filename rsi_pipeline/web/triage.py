"""The triage pages: clusters, their evidence, and people's decisions."""

import math
from typing import Any, get_args

from flask import abort, flash, g, redirect, request
from flask import session as cookie
from werkzeug import Response

from rsi_pipeline.errors import RsiError
from rsi_pipeline.failures import UNKNOWN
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
        person=cookie.get("reviewer", ""),
        number=number,
        last=last,
    )


@pages.post("/triage/<name>")
def act(name: str) -> Response:
    form = request.form
    by = cookie["reviewer"] = form.get("by", "").strip()[:80] or cookie.get("reviewer", "")
    kind: Any = form.get("decision")
    try:
        if failure := form.get("failure"):
            action = deciding.correct(g.session, failure, form.get(f"cause {failure}", ""), by)
            flash(f"{action.outcome} It is now a test case, and is grouped again.")
        elif kind in get_args(deciding.Choice):
            action = deciding.decide(g.session, name, kind, by, form.get("seen", 0, type=int))
            if kind == "retry":  # a dispatch takes too long for a request, so the sensor starts it
                action = acting.carry_out(g.session, action.id)
            waits = "Saved. The sensor starts it within a minute, if Dagster is running."
            flash(action.outcome or (waits if kind == "dispatch" else "Saved."))
    except RsiError as error:
        flash(str(error))
    return redirect(link("cluster", name), 303)
