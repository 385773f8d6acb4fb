"""Guards the pages against other sites and other machines."""

import secrets

from flask import Flask, current_app, redirect, request, url_for
from flask import session as cookie
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.web import reviews, triage  # noqa: F401  (both add to one blueprint)
from rsi_pipeline.web.ports import Server, bind, token_for
from rsi_pipeline.web.secret import signing_key
from rsi_pipeline.web.shell import page, typed

TOKEN = "RSI_UI_TOKEN"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def listen(agents: list[Agent], host: str, ports: list[int], dagster: str | None) -> Server:
    token = token_for(host, TOKEN, "The pages show users' traces. To serve them")
    server = bind(make_app(agents, token, dagster), host, ports, token, "--pages-port")
    port = server.listener.getsockname()[1]
    server.app.config["SESSION_COOKIE_NAME"] = f"rsi-{port}"  # a host's ports share their cookies
    return server


def make_app(agents: list[Agent], token: str, dagster: str | None) -> Flask:
    app = Flask(__name__)
    app.config |= {
        "AGENTS": {agent.name: agent.folder for agent in agents},
        "DAGSTER_URL": dagster,
        "MAX_CONTENT_LENGTH": 1_000_000,
        "SECRET_KEY": signing_key(token),
        "SESSION_COOKIE_SAMESITE": "Lax",
        "WTF_CSRF_TIME_LIMIT": None,  # a reviewer may leave the page open overnight
    }
    CSRFProtect(app)
    app.register_blueprint(reviews.pages)
    app.add_url_rule("/", view_func=_first_agent)
    for failure in (HTTPException, RsiError):
        app.register_error_handler(failure, _failed)

    @app.before_request
    def require_token() -> tuple[str, int] | Response | None:
        if not token or cookie.get("admitted") or request.endpoint == "health":
            return None
        given = request.form.get("token")
        if given and secrets.compare_digest(given.strip().encode(), token.encode()):
            cookie["admitted"] = True
            return redirect("/", 303)
        return page("Sign in", "sign_in", wrong=given is not None, typed=typed()), 401

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def _first_agent() -> Response:
    return redirect(url_for("pages.scorecard", agent=next(iter(current_app.config["AGENTS"]))))


def _failed(error: Exception) -> tuple[str, int]:
    status, said = getattr(error, "code", 500), getattr(error, "description", str(error))
    if isinstance(error, CSRFError):
        said = "Nothing was saved: the form is out of date, or from another site. Load it again."
    return page("Error", "error", said=said, typed=typed()), status
