"""The review page. What a judge said leaves the server only after the reviewer has answered."""

from typing import get_args

from flask import abort, flash, redirect, request
from flask import session as cookie
from werkzeug import Response

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Cause, Review
from rsi_pipeline.loop.diagnose.causes import CAUSES
from rsi_pipeline.loop.judge.evidence import for_review
from rsi_pipeline.reviews import agreement, answers
from rsi_pipeline.reviews.queue import Key, ticket
from rsi_pipeline.web.contents import Values
from rsi_pipeline.web.shell import agent, agent_pages, link, page, store

ANSWER_STANDS = "You have seen the judge's score, so your first answer stands."
pages = agent_pages("reviews")


@pages.get("/review")
def review() -> str:
    reviewer = cookie.get("reviewer")
    if not reviewer or "rename" in request.args:
        return page("Review", "reviewer", reviewer=reviewer or "", longest=answers.LONGEST_NAME)
    waiting = answers.waiting(agent().rubric, store(), reviewer)
    state = {"reviewer": reviewer, "waiting": len(waiting), "draw": answers.USUAL_DRAW}
    if not waiting:
        return page("Review", "review_done", **state)
    skipped = _skipped() % len(waiting)
    row = _row(waiting[skipped].key)
    return page("Review", "review", skipped=skipped, longest=answers.LONGEST_NOTE, **state, **row)


@pages.post("/review")
def start() -> Response:
    if "reviewer" in request.form:
        cookie["reviewer"] = request.form["reviewer"].strip()[: answers.LONGEST_NAME]
    else:
        try:
            if not answers.draw_queue(agent().rubric, store()):
                flash("Every score in the window is in the queue already.")
        except RsiError as error:
            flash(str(error))
    return redirect(link("review"), 303)


@pages.post("/review/<name>")
def answer(name: str) -> Response:
    key, form = _key(name), request.form
    note = form.get("note", "").strip()
    if "reviewer" in form:  # keep the name that this page showed, even if another tab changed it
        cookie["reviewer"] = form["reviewer"][: answers.LONGEST_NAME]
    if (own := _own_review(key)) is None:
        if form.get("seen", rule := _rule(key)) != rule:
            abort(409, "The review was not saved: its rule has changed since you loaded the page.")
        reviewer = cookie.get("reviewer", "")
        try:
            level = float(form["level"])
            given = answers.review_of(agent().rubric, key, reviewer, level, note=note)
        except ValueError as error:
            abort(400, f"The review was not saved: {error}.")
        answers.add(agent().rubric, store(), [given])
    elif form.get("cause") in get_args(Cause):
        answers.add(agent().rubric, store(), [own.but(cause=form["cause"])])
    elif note and note != own.note:
        abort(409, ANSWER_STANDS)
    elif "level" in form:
        flash(ANSWER_STANDS)
    following = ("answered", name) if "level" in form else ("review", None)
    return redirect(link(*following, skipped=_skipped() or None), 303)


@pages.get("/review/<name>")
def answered(name: str) -> str | Response:
    key = _key(name)
    if (own := _own_review(key)) is None:
        return redirect(link("review"))
    stored = store().reviews.scored_in_queue().get(key)
    score = agreement.scores_by(store()).get(key) or (stored.score if stored else None)
    values = {"own": own, "score": score, "causes": CAUSES, "skipped": _skipped()}
    return page("Review", "review_answered", **values, **_row(key))


def _skipped() -> int:
    return request.args.get("skipped", 0, type=int)


def _key(name: str) -> Key:
    names = agent().rubric.names()
    keys = {ticket(key): key for key in store().reviews.queue() if key[1] in names}
    return keys.get(name) or abort(404)


def _own_review(key: Key) -> Review | None:
    given = answers.standing(agent().rubric, store()).get(key, [])
    name = cookie.get("reviewer", "")
    return next((r for r in given if r.reviewer.casefold() == name.casefold()), None)


def _rule(key: Key) -> str:
    rubric = agent().rubric
    dimension = rubric.dimension(key[1])
    return digest(dimension.description, list(rubric.meanings(dimension).items()))


def _row(key: Key) -> Values:
    rubric = agent().rubric
    trace, dimension = store().traces.by_id([key[0]])[key[0]], rubric.dimension(key[1])
    return {
        "ticket": ticket(key),
        "seen": _rule(key),
        "trace": trace,
        "prompt": trace.prompt or "".join(b.prompt for b in store().rounds.baselines()[-1:]),
        "dimension": dimension,
        "meanings": rubric.meanings(dimension),
        "shown": for_review(dimension, trace, agent().config.judge.short_view),
    }
