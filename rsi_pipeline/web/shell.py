"""What every served page shares: its agent's session, and the frame around it."""

from typing import Any

from flask import current_app, g, get_flashed_messages, request, url_for
from flask_wtf.csrf import generate_csrf
from werkzeug.exceptions import HTTPException

from rsi_pipeline.web.render import render

TYPED_FIELDS = ("note", "title")


def link(page: str, name: str | None = None, **more: Any) -> str:
    return url_for(f"pages.{page}", agent=g.agent, name=name, **more)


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
        has_triage=bool("session" in g and g.session.agent.config.triage),
        dagster=current_app.config["DAGSTER_URL"],
        here=request.endpoint or "",
        messages=get_flashed_messages(),
        link=link,
    )
