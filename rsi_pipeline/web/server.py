"""The server of the pages, and its guards against other sites and other machines."""

import hmac
import os
import secrets
from functools import partial

from flask import Flask, redirect, request
from flask import session as cookie
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.locks import exclusively
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.web import overview, pages, reviews, traces, triage
from rsi_pipeline.web.ports import Server, bind, token_for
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
        "SECRET_KEY": _signing_key(token),
        "SESSION_COOKIE_SAMESITE": "Lax",
        "WTF_CSRF_TIME_LIMIT": None,  # a reviewer may leave the page open overnight
    }
    CSRFProtect(app)
    for module in (pages, traces, reviews, triage):
        app.register_blueprint(module.pages)
    app.add_url_rule("/", view_func=overview.overview)
    for failure in (HTTPException, RsiError):
        app.register_error_handler(failure, _failed)

    @app.before_request
    def require_token() -> tuple[str, int] | Response | None:
        if not token or cookie.get("admitted") or request.endpoint == "health":
            return None
        given = request.form.get("token")
        if given and secrets.compare_digest(given.strip().encode(), token.encode()):
            cookie["admitted"] = True
            return redirect(_asked_for(), 303)
        values = {"wrong": given is not None, "typed": typed(), "wanted": _asked_for()}
        return page("Sign in", "sign_in", **values), 401

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def _signing_key(token: str) -> bytes:
    """Signs cookies and forms. It survives a restart, and a new token signs everyone out."""
    path = rsi_home() / "pages.key"
    with exclusively(rsi_home() / "locks/pages-key", "the pages' key"):
        if not (path.exists() and path.stat().st_size):
            with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
                file.write(secrets.token_bytes())
        return hmac.digest(path.read_bytes(), token.encode(), "sha256")


def _asked_for() -> str:
    """The page to return to after signing in. Only one of ours, so that no link leads away."""
    own = request.full_path.removesuffix("?") if request.method == "GET" else ""
    wanted = request.form.get("next", own)
    return wanted if wanted.startswith("/agents/") and wanted.isprintable() else "/"


def _failed(error: Exception) -> tuple[str, int]:
    status, said = getattr(error, "code", 500), getattr(error, "description", str(error))
    if isinstance(error, CSRFError):
        said = "Nothing was saved: the form is out of date, or from another site. Load it again."
    return page("Error", "error", said=said, typed=typed()), status
