"""The context manager and decorator. No fault of theirs reaches the host."""

import asyncio
import functools
import inspect
import logging
import os
import time
import traceback
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any, Self, TypeVar

from rsi_pipeline.failures import Evidence, Failure
from rsi_pipeline.recorder.runs import RERUN, RUN, quietly, snapshot
from rsi_pipeline.text import as_text, one_line
from rsi_pipeline.triage.browser import Seen
from rsi_pipeline.watching import handing
from rsi_pipeline.watching.pages import PageWatch, at_once, awaited

MOST_LOGS, READING_SECONDS = 100, 3
NOISY_LOGGERS = ("httpx", "httpcore", "asyncio", "LiteLLM")
WATCH: ContextVar["watch | None"] = ContextVar("watch", default=None)
F = TypeVar("F", bound=Callable[..., Any])


class watch:
    """Labels a failure of the block or function, and lets its exception go on.

    On a decorator, `site`, `key`, `subject`, `input`, `state`, `private` and `page` may each be a
    function of the call's arguments.
    """

    def __init__(
        self,
        agent: str | os.PathLike[str],
        *,
        site: Any = None,
        key: Any = None,
        subject: Any = None,
        input: Any = None,
        state: Any = None,
        private: Iterable[str] | Callable[..., Iterable[str]] = (),
        page: Any = None,
        timeout: float = 10,
    ) -> None:
        self._folder, self._timeout = os.path.abspath(agent), timeout  # noqa: PTH100  (no I/O)
        self._given = {"site": site, "key": key, "subject": subject, "input": input}
        self._given |= {"state": state, "private": private, "page": page}
        self._arguments: tuple[Any, Any] = (), {}

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("watch cannot decorate a generator. Use `with watch(...)` around it.")

        def fresh(args: Any, kwargs: Any) -> watch:
            own = copy(self)
            own._arguments = args, kwargs
            return own

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with fresh(args, kwargs):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def call_later(*args: Any, **kwargs: Any) -> Any:
            async with fresh(args, kwargs):
                return await function(*args, **kwargs)

        return call_later if inspect.iscoroutinefunction(function) else call  # type: ignore[return-value]

    def __enter__(self) -> Self:
        _hear_logs()
        self._logs: deque[logging.LogRecord] = deque(maxlen=MOST_LOGS)
        self._page: PageWatch | None = None
        self._labelled: BaseException | None = None  # by a watch within this one
        self._outer = WATCH.get()
        WATCH.set(self)
        if (page := self._value("page")) is not None:
            watch_page(page)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with quietly():
            if (deadline := self._ending(error)) is None:
                return
            if self._page and not self._page.is_async:
                with quietly():
                    at_once(self._page.read(min(READING_SECONDS, self._timeout / 2)))
            self._hand_over(error).wait(deadline - time.monotonic())

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        with quietly():
            if (deadline := self._ending(error)) is None:
                return
            if self._page:
                with quietly():
                    await awaited(self._page.read(min(READING_SECONDS, self._timeout / 2)))
            done = self._hand_over(error)
            while not done.is_set() and time.monotonic() < deadline:
                await asyncio.sleep(0.02)

    def _ending(self, error: BaseException | None) -> float | None:
        """Counts the run. For a failure to label, gives the time until which the host may wait."""
        WATCH.set(self._outer)
        if self._outer:
            self._outer._labelled = error
        if self._page:
            self._page.stop()
        run = RUN.get()
        if os.environ.get(RERUN) or (run and run.is_rerun):
            return None
        self._site = self._name("site") or (self._page.site if self._page else "")
        handing.count(self._folder, self._site)
        is_new = isinstance(error, Exception) and error is not self._labelled
        return time.monotonic() + self._timeout if is_new else None

    def _hand_over(self, error: Any) -> Event:
        seen, run = self._page.seen() if self._page else Seen(), RUN.get()
        state = snapshot(self._value("state"))
        named = state if isinstance(state, dict) else {"state": state}
        evidence = (seen.evidence() if self._page else Evidence()).but(
            logs=[_line(record) for record in self._logs],
            state=None if state is None else [f"{k}: {as_text(v)}" for k, v in named.items()],
        )
        failure = Failure(
            id=uuid.uuid4().hex,
            time=datetime.now(UTC),
            process=handing.process(),
            site=self._site,
            error="".join(traceback.format_exception_only(error)).strip(),
            stack="".join(traceback.format_exception(error, limit=-20)),
            evidence=evidence,
            key=self._name("key"),
            subject=self._name("subject"),
            trace_id=run.id if run else "",
            input=snapshot(self._value("input")),
        )
        private = self._value("private") or ()
        typed = seen.private | set(map(str, [private] if isinstance(private, str) else private))
        return handing.start(Path(self._folder), failure, typed)

    def _name(self, name: str) -> str:
        value = self._value(name)
        return "" if value is None else one_line(str(value), 200)

    def _value(self, name: str) -> Any:
        if not callable(given := self._given[name]):
            return given
        with quietly():
            return given(*self._arguments[0], **self._arguments[1])


def watch_page(page: Any, *, screenshots: bool = False) -> None:
    """Adds a Playwright page to the watch around it. `screenshots` takes one at each load too."""
    with quietly():
        if current := WATCH.get():
            if current._page:
                current._page.stop()
            current._page = PageWatch(page, screenshots)


@functools.cache
def _hear_logs() -> None:
    """Through the record factory: a handler would switch off `basicConfig` for the host."""
    make = logging.getLogRecordFactory()

    def factory(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record, current = make(*args, **kwargs), WATCH.get()
        while current and not (record.name or "").startswith(NOISY_LOGGERS):
            current._logs.append(record)
            current = current._outer
        return record

    logging.setLogRecordFactory(factory)


def _line(record: logging.LogRecord) -> str:
    with quietly():
        return f"{record.levelname} {record.getMessage()}"
    return f"{record.levelname} (unreadable)"
