"""Listens to a Playwright page, sync or async, and reads it when a run fails."""

import inspect
import json
import re
import time
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rsi_pipeline._util.text import as_data, strings
from rsi_pipeline.sdk.failures.browser import (
    MOST_NODES,
    MOST_SCREENSHOTS,
    NOT_TYPED,
    VALUE,
    Request,
    Seen,
)

MOST_EVENTS = 500
FIELDS = "input, textarea, [contenteditable]"
TREE = f"""() => {{
  let room = {MOST_NODES};
  const tree = node => {{
    if (room-- < 0 || node.nodeType !== 1) return node.nodeType === 3 ? node.data : "";
    const about = Object.fromEntries([...node.attributes].map(a => [a.name, a.value.slice(0, 99)]));
    const style = getComputedStyle(node), isHead = ["HEAD", "TITLE"].includes(node.nodeName);
    if (!isHead && (style.display === "none" || style.visibility === "hidden")) return "";
    if (["INPUT", "TEXTAREA"].includes(node.nodeName)) about["{VALUE}"] = node.value;
    const children = [...node.shadowRoot?.childNodes ?? [], ...node.childNodes];
    return [node.nodeName, about, ...children.map(tree)];
  }};
  const typed = [...document.querySelectorAll("{FIELDS}")]
    .filter(field => !{sorted(NOT_TYPED)}.includes(field.type))
    .map(field => field.value ?? field.textContent);
  return JSON.stringify([tree(document.documentElement), typed]);
}}"""
# Yields each of Playwright's calls and is sent its result, so that it serves sync and async.
Steps = Generator[Any, Any, None]


def at_once(steps: Steps) -> None:
    with suppress(StopIteration):
        result = next(steps)
        while True:
            result = steps.send(result)


async def awaited(steps: Steps) -> None:
    with suppress(StopIteration):
        result = next(steps)
        while True:
            result = steps.send(await result if inspect.isawaitable(result) else result)


class PageWatch:
    def __init__(self, page: Any, screenshots: bool) -> None:
        self._page, self._seen = page, Seen()
        self.is_async = inspect.iscoroutinefunction(page.screenshot)
        self._requests: dict[Any, tuple[float, Request]] = {}
        self._console: deque[tuple[str, str]] = deque(maxlen=MOST_EVENTS)
        self._pictures: deque[str] = deque(maxlen=MOST_SCREENSHOTS)
        self._listeners: dict[str, Callable[[Any], Any]] = {
            "request": lambda request: self._asked(request),
            "response": lambda response: self._ended(response.request, status=response.status),
            "requestfailed": lambda request: self._ended(request, error=request.failure or "lost"),
            "console": lambda message: self._console.append((message.type, message.text)),
            "pageerror": lambda e: self._console.append(("uncaught", f"{e.name}: {e.message}")),
        }
        if screenshots:
            self._listeners["load"] = lambda _: self._loaded()
        for event, listener in self._listeners.items():
            page.on(event, listener)

    @property
    def site(self) -> str:
        return Seen(url=self._page.url).site

    def read(self, seconds: float) -> None:
        at_once(self._reading(seconds))

    async def read_async(self, seconds: float) -> None:
        await awaited(self._reading(seconds))

    def _reading(self, seconds: float) -> Steps:
        """`evaluate` has no time limit, and would wait for ever on a page whose script spins."""
        handle = yield self._page.wait_for_function(TREE, timeout=seconds * 500)
        self._seen.tree, typed = json.loads(str(handle))  # `json_value` would ask the page again
        self._seen.typed = set(typed)
        yield from self._picture(seconds / 2)

    def seen(self) -> Seen:
        now, sent = time.monotonic(), []
        for request in self._requests:
            with suppress(ValueError):  # a file's bytes
                is_form = request.resource_type == "document"
                data = as_data(request.post_data or urlsplit(request.url).query * is_form)
                sent += strings(dict(parse_qsl(data)) if isinstance(data, str) else data)
        # Pages also send words such as "failed" about themselves, which the label must still see.
        typed = self._seen.typed | {
            value for value in sent if not re.fullmatch(r"[a-z_-]*|\d{,3}", value)
        }
        return replace(
            self._seen,
            url=self._page.url,
            requests=[
                each if each.status or each.error else replace(each, seconds=now - started)
                for started, each in self._requests.values()
            ],
            console=list(self._console),
            screenshots=list(self._pictures),
            typed=typed,
        )

    def stop(self) -> None:
        for event, listener in self._listeners.items():
            self._page.remove_listener(event, listener)

    def _asked(self, request: Any) -> None:
        noted = Request(request.method, request.url, request.resource_type, 0)
        self._requests[request] = time.monotonic(), noted
        if len(self._requests) > MOST_EVENTS:
            del self._requests[next(iter(self._requests))]

    def _ended(self, request: Any, **how: Any) -> None:
        if request in self._requests:
            started, noted = self._requests[request]
            if not noted.status:  # an unread reply is aborted later, which is no failure
                took = time.monotonic() - started
                self._requests[request] = started, replace(noted, seconds=took, **how)

    def _loaded(self) -> Any:
        """Raises nothing, since Playwright would raise a listener's error in the program."""

        async def later() -> None:
            with suppress(Exception):
                await awaited(self._picture(2))

        with suppress(Exception):
            return later() if self.is_async else at_once(self._picture(2))

    def _picture(self, seconds: float) -> Steps:
        masks = [frame.locator(FIELDS) for frame in self._page.frames]
        data = yield self._page.screenshot(
            type="jpeg", quality=50, scale="css", mask=masks, timeout=seconds * 1000
        )
        self._pictures.append(b64encode(data).decode())
