"""One pass through a watched block. It inherits missing arguments from the blocks around it."""

import logging
import os
import traceback
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from threading import Thread
from typing import TYPE_CHECKING, Any

from rsi_pipeline.sdk.failures import background
from rsi_pipeline.sdk.recorder import RERUN, RUN, quietly, snapshot

if TYPE_CHECKING:
    from rsi_pipeline.sdk.failures.live_page import PageWatch

MOST_LOGS = 100


class Block:
    def __init__(self, folder: str, given: dict[str, Any], outer: "Block | None") -> None:
        self.folder, self.given, self.outer = folder, given, outer
        self.logs: deque[logging.LogRecord] = outer.logs if outer else deque(maxlen=MOST_LOGS)
        self._page: PageWatch | None = None
        self._labelled: BaseException | None = None  # by a block within this one

    def outwards(self) -> list["Block"]:
        return [self, *(self.outer.outwards() if self.outer else [])]

    @property
    def page(self) -> "PageWatch | None":
        return next((block._page for block in self.outwards() if block._page), None)

    def listen(self, page: "PageWatch | None") -> None:
        if self._page:
            self._page.stop()
        self._page = page or self._page

    def end(self, error: BaseException | None) -> bool:
        """Counts the run, and says whether there is a failure to label."""
        self.listen(None)
        if self.outer:
            self.outer._labelled = error
        run = RUN.get()
        if os.environ.get(RERUN) or (run and run.is_rerun):
            return False
        if not self.outer or self.given["site"] is not None:  # else it is a step of the outer run
            background.count(self.folder, self._site)
        return isinstance(error, Exception) and error is not self._labelled

    def hand_over(self, error: Any) -> Thread:
        """Copies what the program may change next. The slow work is left to other threads."""
        # This is outside `quietly`: if it is unknown what to hide, nothing may be kept.
        private = [_called(block.given["private"]) for block in self.outwards()]
        caught = {
            "time": datetime.now(UTC),
            "site": self._site,
            "error": "".join(traceback.format_exception_only(error)).strip(),
            "stack": "".join(traceback.format_exception(error, limit=-20)),
            "key": self._name("key"),
            "subject": self._name("subject"),
            "trace_id": run.id if (run := RUN.get()) else "",
            "input": snapshot(self._value("input")),
            "state": snapshot(self._value("state")),
            "private": snapshot([list(p) if isinstance(p, Iterator) else p for p in private]),
            "logs": list(map(_line, list(self.logs))),
            "seen": self.page.seen() if self.page else None,
        }
        return background.start(self.folder, caught)

    def own(self, name: str) -> Any:
        with quietly():
            return _called(self.given[name])

    @property
    def _site(self) -> str:
        return self._name("site") or (self.page.site if self.page else "")

    def _name(self, name: str) -> str:
        value = self._value(name)
        return "" if value is None else str(value)[:1000]

    def _value(self, name: str) -> Any:
        return next((b.own(name) for b in self.outwards() if b.given[name] is not None), None)


def _called(given: Any) -> Any:
    return given() if callable(given) else given


def _line(record: logging.LogRecord) -> str:
    with quietly():
        return f"{record.levelname} {record.getMessage()}"
    return f"{record.levelname} (unreadable)"
