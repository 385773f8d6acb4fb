"""The context manager and decorator. They never raise an error in the watched program."""

import functools
import inspect
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from typing import Any, TypeVar

from rsi_pipeline.sdk.failures.blocks import Block
from rsi_pipeline.sdk.imports import QUICK_IMPORT
from rsi_pipeline.sdk.recorder import quietly

READING_SECONDS = 3
NOISY_LOGGERS = ("httpx", "httpcore", "asyncio", "LiteLLM")
BLOCK: ContextVar[Block | None] = ContextVar("block", default=None)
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
        private: Any = None,
        page: Any = None,
        timeout: float = 10,
    ) -> None:
        self._folder, self._timeout = os.path.abspath(agent), float(timeout)
        self._given = {"site": site, "key": key, "subject": subject, "input": input}
        self._given |= {"state": state, "private": private, "page": page}

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("watch cannot decorate a generator. Use `with watch(...)` around it.")

        def fresh(args: Any, kwargs: Any) -> watch:
            own = copy(self)
            own._given = {
                name: functools.partial(given, *args, **kwargs) if callable(given) else given
                for name, given in self._given.items()
            }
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

    def __enter__(self) -> None:
        _hear_logs()
        BLOCK.set(block := Block(self._folder, self._given, BLOCK.get()))
        if (page := block.own("page")) is not None:
            watch_page(page)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with quietly():
            if block := self._failed(error):
                deadline = time.monotonic() + self._timeout
                with quietly():
                    if block.page and not block.page.is_async:
                        block.page.read(min(READING_SECONDS, self._timeout / 2))
                block.hand_over(error).join(deadline - time.monotonic())

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        import asyncio  # slow to import, and already loaded by a program that awaits

        with quietly(), _cancelling_later():
            if block := self._failed(error):
                deadline = time.monotonic() + self._timeout
                try:
                    with quietly():
                        if block.page:
                            await block.page.read_async(min(READING_SECONDS, self._timeout / 2))
                finally:
                    delivery = block.hand_over(error)
                while delivery.is_alive() and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)

    def _failed(self, error: BaseException | None) -> Block | None:
        innermost = BLOCK.get()
        blocks = innermost.outwards() if innermost else []
        block = next((each for each in blocks if each.given is self._given), None)
        if block:
            BLOCK.set(block.outer)
        return block if block and block.end(error) else None


@contextmanager
def _cancelling_later() -> Iterator[None]:
    """A cancellation that comes while we wait must not take the place of the host's exception."""
    import asyncio

    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()

        def again() -> None:
            if task and task.cancelling():  # else a timeout around the watch has withdrawn it
                task.uncancel()
                task.cancel()

        asyncio.get_running_loop().call_soon(again)


def watch_page(page: Any, *, screenshots: bool = False) -> None:
    """Adds a Playwright page to the watch around it. `screenshots` takes one at each load too."""
    with quietly():
        if block := BLOCK.get():
            with QUICK_IMPORT:
                from rsi_pipeline.sdk.failures.live_page import PageWatch
            block.listen(PageWatch(page, screenshots))


@functools.cache
def _hear_logs() -> None:
    """Uses the record factory, since a handler would switch off the program's `basicConfig`."""
    make = logging.getLogRecordFactory()

    def factory(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record, block = make(*args, **kwargs), BLOCK.get()
        if block and not (record.name or "").startswith(NOISY_LOGGERS):
            block.logs.append(record)
        return record

    logging.setLogRecordFactory(factory)
