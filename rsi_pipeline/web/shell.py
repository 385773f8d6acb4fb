"""What every served page shares: its agent's session, and the frame around it."""

import math
import os
from typing import Any

from flask import Blueprint, abort, current_app, g, get_flashed_messages, request, url_for
from flask_wtf.csrf import generate_csrf
from werkzeug.exceptions import HTTPException

from rsi_pipeline.config.agent import Agent, load_agent
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store
from rsi_pipeline.web.render import render

TYPED_FIELDS = ("note", "title")


def agent_pages(name: str) -> Blueprint:
    """A group of pages under /agents/NAME. Each request has that agent's session open."""
    pages = Blueprint(name, __name__, url_prefix="/agents/<agent>")

    @pages.url_value_preprocessor
    def take_name(_: str | None, values: dict[str, Any] | None) -> None:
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
            session().__exit__()

    return pages


def session() -> Session:
    return g.session


def agent() -> Agent:
    return session().agent


def store() -> Store:
    return session().store


def link(view: str, name: str | None = None, **more: Any) -> str:
    """The address of one of this agent's pages, by the name of the function that serves it."""
    (endpoint,) = (each for each in current_app.view_functions if each.endswith(f".{view}"))
    return url_for(endpoint, agent=g.agent, name=name, **more)


def paging(total: int, size: int) -> tuple[int, int]:
    """The number of the page that was asked for, and of the last page."""
    last = max(math.ceil(total / size), 1)
    return min(max(request.args.get("page", 1, type=int), 1), last), last


def typed() -> list[str]:
    """What a person wrote in a form that was not saved. Another site's form is not shown."""
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return []
    try:
        return [text for name in TYPED_FIELDS if (text := request.form.get(name, "").strip())]
    except HTTPException:  # the form is too large to read
        return []


def page(title: str, template: str, **values: Any) -> str:
    values |= {"link": link, "csrf_token": generate_csrf()}
    return render(
        "page",
        title=title,
        part=render(template, **values),
        agent=g.get("agent"),
        agents=list(current_app.config["AGENTS"]) if g.get("agent") else [],
        has_triage=bool("session" in g and agent().config.has_triage),
        dagster=current_app.config["DAGSTER_URL"],
        here=(request.endpoint or "").rpartition(".")[2],
        messages=get_flashed_messages(),
        link=link,
    )
