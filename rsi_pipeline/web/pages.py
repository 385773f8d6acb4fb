"""An agent's pages. None of them calls a model or shows a held-out trace."""

from flask import abort, flash, redirect, request
from werkzeug import Response

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.decisions import Decisions
from rsi_pipeline.core.records import FEEDBACK, Decision
from rsi_pipeline.web import contents
from rsi_pipeline.web.shell import agent, agent_pages, link, page, store, typed

ISSUES_AT_FIRST = 50
pages = agent_pages("pages")


@pages.get("/")
def scorecard() -> str:
    most = None if "all" in request.args else ISSUES_AT_FIRST
    return page("Scorecard", "scorecard", most=most, **contents.scorecard(agent(), store()))


@pages.get("/issues/<name>")
def issue(name: str) -> str | Response:
    decisions = store().decisions()
    if (root := decisions.root(name)) != name:
        return redirect(link("issue", root))
    dimension = next((i.dimension for i in decisions.roots() if i.id == name), None) or abort(404)
    if dimension == FEEDBACK:  # a gap in the rubric is shown whole on the scorecard
        return redirect(link("scorecard"))
    board, diagnoses = contents.issues(agent(), store()), contents.diagnoses_by_issue(store())[name]
    others = [i for i in board["card"].issues if i.dimension == dimension and i.id != name]
    values = contents.issue(store(), board, name, diagnoses)
    values |= {"seen": decisions.version(name), "others": others}
    return page("Issue", "issue_page", **values)


@pages.post("/issues/<name>")
def decide(name: str) -> Response:
    form = request.form

    def choose(made: Decisions) -> Decision:
        if form["action"] == "merge" and made.of(name).merged_into == form.get("into", ""):
            return made.of(name)  # a double click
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
        store().decide(choose)
        flash("Saved. Later runs follow this.")
    except RsiError as error:
        flash(" ".join([str(error), *(f"You wrote: {one_line(text, 500)}" for text in typed())]))
    return redirect(link("issue", name), 303)


@pages.get("/slope")
def slope() -> str:
    return page("Slope", "slope", **contents.slope(agent(), store()))


@pages.get("/proposals")
def trials() -> str:
    return page("Proposals", "trials", **contents.trials(store()))


@pages.get("/proposals/<name>")
def trial(name: str) -> str:
    found = (
        store().rounds.trial(name) or store().judge_rounds.trial(name) or store().tests.trial(name)
    )
    return page("Proposal", "trial", **contents.trial(agent(), store(), found or abort(404)))


@pages.get("/agreement")
def agreement() -> str:
    return page("Agreement", "agreement", **contents.agreement(agent(), store()))
