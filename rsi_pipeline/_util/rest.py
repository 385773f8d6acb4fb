"""Calls a web API, waits out its rate limit, and says in one line why a call failed."""

import logging
import os
import time
from dataclasses import dataclass
from typing import Any

import httpx
import tenacity

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line


def secret(service: str, variable: str, kind: str = "a token") -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise RsiError(f"{service} needs {kind}. Set {variable}.")
    return value


def webhook_address(variable: str) -> str:
    return secret("The webhook", variable, "an address")


def call_webhook(variable: str, key: str, body: dict[str, Any]) -> None:
    """The address is a secret, so no message shows it. A repeated call has the same `key`."""
    url = webhook_address(variable)
    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address
    try:
        response = httpx.post(url, json=body, headers={"Idempotency-Key": key}, timeout=15)
        fault = "" if response.is_success else f"HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        fault = type(error).__name__
    if fault:
        raise RsiError(f"The webhook in {variable} failed ({fault}). Check its address.")


@dataclass(frozen=True)
class Api:
    name: str
    url: str
    headers: dict[str, str]
    token: str  # kept out of every message
    advice: str  # what to check when it refuses
    longest_wait: float = 120

    def call(self, method: str, route: str, allow: int | None = None, **options: Any) -> Any:
        """The JSON of the reply, or None if its status is the one that `allow` names."""
        send = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda response: self._wait(response) is not None),
            wait=lambda state: (state.outcome and self._wait(state.outcome.result())) or 0,
            stop=tenacity.stop_after_attempt(3),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        # httpx keeps `Authorization`, and only that, from following a redirect to another host.
        options |= {"headers": self.headers, "follow_redirects": "Authorization" in self.headers}
        try:
            url = f"{self.url}/{route}" if route else self.url
            response = send(httpx.request, method, url, timeout=60, **options)
            if response.is_success:
                return response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise RsiError(
                f"{self.name} gave no usable answer at {self.url} ({type(error).__name__}). "
                "Check its address in agent.yaml, and run again."
            ) from None
        if response.status_code == allow:
            return None
        said = one_line(response.text.replace(self.token, "***"))
        advice = self.advice if response.status_code < 429 else "Run again later."
        raise RsiError(
            f"{self.name} answered {response.status_code} to {method} {route}: {said}. {advice}"
        )

    def _wait(self, response: httpx.Response) -> float | None:
        """Seconds until a request is worth repeating, or None."""
        headers, status = response.headers, response.status_code
        if status >= 500 and response.request.method == "GET":
            return 1
        if status not in (403, 429):
            return None
        if "retry-after" in headers:
            seconds = float(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0":
            seconds = max(float(headers["x-ratelimit-reset"]) - time.time(), 1)
        elif status == 429 or "rate limit" in response.text:
            seconds = 60
        else:
            return None
        return seconds if seconds <= self.longest_wait else None
