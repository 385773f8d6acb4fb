"""Listens, and guards the pages against other sites and other machines."""

import ipaddress
import os
import secrets
import socket
from dataclasses import dataclass

import waitress
from flask import Flask, current_app, redirect, request, url_for
from flask import session as cookie
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from rsi_pipeline.config import Agent
from rsi_pipeline.errors import RsiError
from rsi_pipeline.web import reviewing
from rsi_pipeline.web.shell import page

TOKEN, SHORTEST_TOKEN = "RSI_UI_TOKEN", 16
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Server:
    app: Flask
    listener: socket.socket
    url: str

    def serve(self) -> None:
        waitress.serve(
            self.app, sockets=[self.listener], max_request_body_size=1_000_000, _quiet=True
        )


def listen(agents: list[Agent], host: str, ports: list[int], dagster: str | None) -> Server:
    """Takes the first of `ports` that is free."""
    token = os.environ.get(TOKEN, "").strip()
    if (token or not _is_loopback(host)) and len(token) < SHORTEST_TOKEN:
        raise RsiError(
            f"The pages show users' traces. To serve them on {host}, "
            f"set {TOKEN} to a secret of {SHORTEST_TOKEN} characters or more."
        )
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = error.strerror
            continue
        port = listener.getsockname()[1]
        app = make_app(agents, token, dagster)
        app.config["SESSION_COOKIE_NAME"] = f"rsi-{port}"  # a host's ports share their cookies
        if not token:  # or another site could point its own name at this machine, and read
            app.config["TRUSTED_HOSTS"] = [name, "127.0.0.1", "localhost"]
        everywhere = host in ("0.0.0.0", "::")
        return Server(
            app, listener, f"http://{socket.gethostname() if everywhere else name}:{port}"
        )
    raise RsiError(f"The pages cannot listen: {cause}. Choose another --pages-port or --host.")


def make_app(agents: list[Agent], token: str, dagster: str | None) -> Flask:
    app = Flask(__name__)
    app.config |= {
        "AGENTS": {agent.name: agent.folder for agent in agents},
        "DAGSTER_URL": dagster,
        "SECRET_KEY": secrets.token_bytes(),
        "SESSION_COOKIE_SAMESITE": "Lax",
        "WTF_CSRF_TIME_LIMIT": None,  # a reviewer may leave the page open overnight
    }
    CSRFProtect(app)
    app.register_blueprint(reviewing.pages)
    app.add_url_rule("/", view_func=_first_agent)
    for failure in (HTTPException, RsiError):
        app.register_error_handler(failure, _failed)

    @app.before_request
    def require_token() -> tuple[str, int] | Response | None:
        if not token or cookie.get("admitted"):
            return None
        given = request.form.get("token")
        if given and secrets.compare_digest(given.strip().encode(), token.encode()):
            cookie["admitted"] = True
            return redirect("/", 303)
        return page("Sign in", "sign_in", wrong=given is not None), 401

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
    return page("Error", "error", said=said), status


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
