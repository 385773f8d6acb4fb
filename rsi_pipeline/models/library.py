"""Imports litellm without using the network, and tunes it for many calls at once."""

import gc
import os
import ssl
import threading
from functools import cache
from queue import Empty, LifoQueue
from typing import Any

import httpx

_IMPORTING = threading.Lock()


def litellm() -> Any:
    with _IMPORTING:  # or one thread would restore the environment while another still needs it
        return _imported()


@cache
def _imported() -> Any:
    """Restores the environment afterwards, because the user's agent inherits it."""
    # Otherwise it fetches these two tables from GitHub.
    quiet = {
        f"LITELLM_LOCAL_{name}": "True" for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS")
    }
    quiet["LITELLM_LOG"] = "CRITICAL"
    before = set(os.environ)
    os.environ.update({name: quiet[name] for name in quiet.keys() - before})
    try:
        import litellm
        from litellm.anthropic_beta_headers_manager import reload_beta_headers_config

        reload_beta_headers_config()
    finally:
        for name in quiet.keys() - before:
            del os.environ[name]
    return litellm


@cache
def prepare(name: str) -> None:
    """Makes many calls at once faster. It changes the whole process, so only ours may do it."""
    _tune()
    # litellm searches all its tables, several times a call, for a model that it does not list.
    prices = litellm().model_cost
    if name.startswith("openai/") and not {name, name.removeprefix("openai/")} & prices.keys():
        free = {"input_cost_per_token": 0, "output_cost_per_token": 0}
        litellm().register_model({name: {"litellm_provider": "openai", "mode": "chat"} | free})


@cache
def _tune() -> None:
    library = litellm()
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    library.suppress_debug_info = True
    library.client_session = library.client_session or Lanes(get_ssl_configuration())
    gc.freeze()  # or each full collection walks litellm's objects, and stalls every call in flight


class Lanes(httpx.Client):
    """Gives each call in flight a connection pool of its own.

    httpx polls every idle connection under one lock, so threads that share a pool queue there.
    With 32 calls in flight, that adds about 100 ms to each.
    """

    def __init__(self, verify: ssl.SSLContext | str | bool) -> None:
        super().__init__(verify=verify, follow_redirects=True)
        self._verify = verify
        self._idle: LifoQueue[httpx.Client] = LifoQueue()

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        try:
            lane = self._idle.get_nowait()
        except Empty:
            lane = httpx.Client(verify=self._verify, follow_redirects=True)
        try:
            return lane.send(request, **options)
        finally:
            self._idle.put(lane)
