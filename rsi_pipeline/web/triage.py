"""The triage pages: clusters, their evidence, and people's decisions."""

import math
from typing import Any, get_args

from flask import abort, flash, g, redirect, request
from flask import session as cookie
from werkzeug import Response

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.failures import UNKNOWN, Action
from rsi_pipeline.triage import actions, clusters, decisions, inbox
from rsi_pipeline.web.pages import pages
from rsi_pipeline.web.shell import link, page

FAILURES_A_PAGE = 10


@pages.get("/triage")
def triage() -> str:
    settings = g.session.agent.config.triage or abort(404, "Set triage.causes in agent.yaml.")
    inbox.collect(g.session.store)
    return page(
        "Triage",
        "triage",
        board=clusters.board(g.session.agent.config.fast_lane, g.session.store),
        settings=settings,
    )


@pages.get("/triage/<name>")
def cluster(name: str) -> str | Response:
    session, settings = g.session, g.session.agent.config.triage or abort(404)
    if not (found := clusters.board(session.agent.config.fast_lane, session.store, name).clusters):
        # One whose failures were all corrected is gone.
        return redirect(link("triage")) if name in session.store.failures.clusters() else abort(404)
    last = math.ceil(found[0].failures / FAILURES_A_PAGE)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return page(
        "Cluster",
        "cluster",
        cluster=found[0],
        failures=clusters.shown(
            session.store, name, FAILURES_A_PAGE, (number - 1) * FAILURES_A_PAGE
        ),
        unretried=len(decisions.unretried(session.agent.config.fast_lane, session.store, name)),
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
            action = decisions.correct(
                g.session.agent.config.fast_lane, g.session.store, failure, cause, by, name, seen
            )
            flash(decisions.told_of_correction(g.session.store, action))
        elif kind in get_args(decisions.Choice):
            action = decisions.decide(
                g.session.agent.config.fast_lane, g.session.store, name, kind, by, seen
            )
            if kind == "retry":  # a dispatch takes too long for a request, so the sensor starts it
                action = actions.carry_out(
                    g.session.agent, g.session.store, g.session.judge, action.id
                )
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
