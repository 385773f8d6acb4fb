"""The triage pages: clusters, their evidence, and people's decisions."""

from typing import Any, get_args

from flask import abort, flash, redirect, request
from flask import session as cookie
from werkzeug import Response

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.failures import UNKNOWN, Action
from rsi_pipeline.triage import actions, clusters, decisions, inbox
from rsi_pipeline.web.shell import agent, agent_pages, link, page, paging, session, store

FAILURES_A_PAGE = 10
pages = agent_pages("triage")


@pages.get("/triage")
def triage() -> str:
    settings = agent().config.triage or abort(404, "Set triage.causes in agent.yaml.")
    inbox.collect(store())
    return page("Triage", "triage", board=clusters.board(settings, store()), settings=settings)


@pages.get("/triage/<name>")
def cluster(name: str) -> str | Response:
    settings = agent().config.triage or abort(404)
    if not (found := clusters.board(settings, store(), name).clusters):
        # A cluster is empty once all its failures were corrected.
        return redirect(link("triage")) if name in store().failures.clusters() else abort(404)
    number, last = paging(found[0].failures, FAILURES_A_PAGE)
    return page(
        "Cluster",
        "cluster",
        cluster=found[0],
        failures=clusters.shown(store(), name, FAILURES_A_PAGE, (number - 1) * FAILURES_A_PAGE),
        unretried=len(decisions.unretried(settings, store(), name)),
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
        settings = agent().config.require_triage()
        if failure := form.get("failure"):
            cause = form.get(f"cause {failure}", "")
            action = decisions.correct(settings, store(), failure, cause, by, name, seen)
            flash(decisions.describe_correction(store(), action))
        elif kind in get_args(decisions.Choice):
            action = decisions.decide(settings, store(), name, kind, by, seen)
            if kind == "retry":  # a dispatch takes too long for a request, so the sensor starts it
                action = actions.carry_out(session().examiner(), action.id)
            flash(_summary(action, by))
    except RsiError as error:
        flash(str(error))
    return redirect(link("cluster", name), 303)


def _person() -> str:
    """Defaults to the reviewer's name. It has its own cookie, so that it cannot change that."""
    return cookie.get("decider") or cookie.get("reviewer", "")


def _summary(action: Action, by: str) -> str:
    first = "" if action.by == by else f"{action.by} asked for this first. "
    if action.state == "failed":
        return f"{first}The {action.kind} failed: {action.outcome}"
    if action.state == "pending":
        return f"{first}Saved. The sensor starts it within a minute, if Dagster is running."
    return first + (action.outcome or "Saved.")
