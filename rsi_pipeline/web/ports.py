"""Opens a server's port. Any address but loopback needs a token."""

import ipaddress
import os
import socket
from dataclasses import dataclass

import waitress
from flask import Flask

from rsi_pipeline._util.errors import RsiError

SHORTEST_TOKEN = 16
# These hosts are safe to trust, because no website can own a name under .internal.
FROM_CONTAINERS = ["host.docker.internal", "host.containers.internal"]


@dataclass(frozen=True)
class Server:
    app: Flask
    listener: socket.socket
    url: str

    def serve(self) -> None:
        limit = self.app.config["MAX_CONTENT_LENGTH"]
        waitress.serve(self.app, sockets=[self.listener], max_request_body_size=limit, _quiet=True)


def token_for(host: str, variable: str, why: str) -> str:
    token = os.environ.get(variable, "").strip()
    if (token or not _is_loopback(host)) and len(token) < SHORTEST_TOKEN:
        raise RsiError(
            f"{why} on {host}, set {variable} to a secret of {SHORTEST_TOKEN} characters or more."
        )
    return token


def bind(app: Flask, host: str, ports: list[int], token: str, option: str) -> Server:
    """Takes the first of `ports` that is free."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    if not token:  # against DNS rebinding: another site could point its own name here
        app.config["TRUSTED_HOSTS"] = [name, "127.0.0.1", "localhost", *FROM_CONTAINERS]
    app.add_url_rule("/health", "health", lambda: {"healthy": True})
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = error.strerror
            continue
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else name
        return Server(app, listener, f"http://{shown}:{listener.getsockname()[1]}")
    raise RsiError(f"The server cannot listen: {cause}. Choose another {option} or --host.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
