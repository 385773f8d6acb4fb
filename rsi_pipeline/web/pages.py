"""An agent's pages. None of them calls a model or shows a held-out trace."""

import math
import os
from typing import Any

from flask import Blueprint, abort, current_app, flash, g, redirect, request
from werkzeug import Response

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.decisions import Decisions
from rsi_pipeline.core.records import Decision
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.session import Session
from rsi_pipeline.web import contents
from rsi_pipeline.web.shell import link, page, typed

ISSUES_AT_FIRST, TRACES_A_PAGE = 50, 20
pages = Blueprint("pages", __name__, url_prefix="/agents/<agent>")


@pages.url_value_preprocessor
def take_agent(_: str | None, values: dict[str, Any] | None) -> None:
    g.asked_for = (values or {}).pop("agent")


@pages.before_request
def open_session() -> None:
    """Reads the folder again, so that a changed rubric shows at once."""
    folder = current_app.config["AGENTS"].get(g.asked_for) or abort(404)
    g.agent = g.asked_for
    g.session = Session(load_agent(folder, os.environ.get("RSI_MODEL")))


@pages.teardown_request
def close_session(_: BaseException | None) -> None:
    if "session" in g:
        g.session.__exit__()


@pages.get("/")
def scorecard() -> str:
    most = None if "all" in request.args else ISSUES_AT_FIRST
    return page(
        "Scorecard", "scorecard", most=most, **contents.scorecard(g.session.agent, g.session.store)
    )


@pages.get("/issues/<name>")
def issue(name: str) -> str | Response:
    session, decisions = g.session, g.session.store.decisions()
    if (root := decisions.root(name)) != name:
        return redirect(link("issue", root))
    others = {other.id: other for other in decisions.roots()}
    dimension = (others.pop(name, None) or abort(404)).dimension
    board, diagnoses = (
        contents.issues(session.agent, session.store),
        contents.diagnoses_by_issue(session.store)[name],
    )
    card = board["card"]
    last = max(math.ceil(len(diagnoses) / TRACES_A_PAGE), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    values = contents.issue(
        session.store, board, name, diagnoses[(number - 1) * TRACES_A_PAGE :][:TRACES_A_PAGE]
    )
    values |= {
        "seen": decisions.version(name),
        "total": len(diagnoses),
        "number": number,
        "last": last,
        "others": [
            other for other in card.issues if other.dimension == dimension and other.id != name
        ],
    }
    return page("Issue", "issue_page", **values)


@pages.post("/issues/<name>")
def decide(name: str) -> Response:
    form = request.form

    def choose(made: Decisions) -> Decision:
        if form["action"] == "merge" and made.of(name).merged_into == form.get("into", ""):
            return made.of(name)  # the second click of two
        choices = {
            "rename": lambda: made.renamed(name, form.get("title", "")),
            "merge": lambda: made.merged(name, form.get("into", "")),
            "dismiss": lambda: made.dismissed(name),
            "restore": lambda: made.restored(name),
        }
        decision, now = (choices.get(form["action"]) or abort(400))(), made.version(name)
        into = decision.merged_into if form["action"] == "merge" else None
        is_stale = form.get("seen", now) != now or into not in (None, form.get("into"))
        if is_stale and decision != made.of(name):
            raise RsiError("Nothing was changed: someone changed the issue after you loaded it.")
        return decision

    try:
        g.session.store.decide(choose)
        flash("Saved. Later runs follow this.")
    except RsiError as error:
        flash(" ".join([str(error), *(f"You wrote: {one_line(text, 500)}" for text in typed())]))
    return redirect(link("issue", name), 303)


@pages.get("/slope")
def slope() -> str:
    return page("Slope", "slope", **contents.slope(g.session.agent, g.session.store))


@pages.get("/proposals")
def trials() -> str:
    return page("Proposals", "trials", **contents.trials(g.session.store))


@pages.get("/proposals/<name>")
def trial(name: str) -> str:
    found = {trial.candidate.id: trial for trial in proposals.all_trials(g.session.store)}
    return page(
        "Proposal",
        "trial",
        **contents.trial(g.session.agent, g.session.store, found.get(name) or abort(404)),
    )


@pages.get("/agreement")
def agreement() -> str:
    return page("Agreement", "agreement", **contents.agreement(g.session.agent, g.session.store))
