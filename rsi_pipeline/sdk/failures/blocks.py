"""One pass through a watched block. It takes what it was not given from the blocks around it."""

import logging
import os
import traceback
import uuid
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import Any

from rsi_pipeline._util.text import as_text, one_line, strings
from rsi_pipeline.core.failures import Evidence, Failure
from rsi_pipeline.sdk.failures import delivery
from rsi_pipeline.sdk.failures.browser import Seen
from rsi_pipeline.sdk.failures.live_page import PageWatch
from rsi_pipeline.sdk.recorder import RERUN, RUN, quietly, snapshot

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
    def page(self) -> PageWatch | None:
        return next((block._page for block in self.outwards() if block._page), None)

    def listen(self, page: PageWatch | None) -> None:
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
            delivery.count(self.folder, self._site)
        return isinstance(error, Exception) and error is not self._labelled

    def hand_over(self, error: Any) -> Event:
        seen, run = self.page.seen() if self.page else Seen(), RUN.get()
        # Not quietly: where it is unknown what to hide, nothing may be kept.
        private = [_called(block.given["private"]) for block in self.outwards()]
        hidden = strings(snapshot([list(p) if isinstance(p, Iterator) else p for p in private]))
        state = snapshot(self._value("state"))
        named = state if isinstance(state, dict) else {"state": state}
        evidence = (seen.evidence() if self.page else Evidence()).but(
            logs=list(map(_line, list(self.logs))),
            state=None if state is None else [f"{k}: {as_text(v)}" for k, v in named.items()],
        )
        failure = Failure(
            id=uuid.uuid4().hex,
            time=datetime.now(UTC),
            process=delivery.process(),
            site=self._site,
            error="".join(traceback.format_exception_only(error)).strip(),
            stack="".join(traceback.format_exception(error, limit=-20)),
            evidence=evidence,
            key=self._name("key"),
            subject=self._name("subject"),
            trace_id=run.id if run else "",
            input=snapshot(self._value("input")),
        )
        return delivery.start(Path(self.folder), failure, {*seen.private, *hidden})

    def own(self, name: str) -> Any:
        with quietly():
            return _called(self.given[name])

    @property
    def _site(self) -> str:
        return self._name("site") or (self.page.site if self.page else "")

    def _name(self, name: str) -> str:
        value = self._value(name)
        return "" if value is None else one_line(str(value), 200)

    def _value(self, name: str) -> Any:
        return next((b.own(name) for b in self.outwards() if b.given[name] is not None), None)


def _called(given: Any) -> Any:
    return given() if callable(given) else given


def _line(record: logging.LogRecord) -> str:
    with quietly():
        return f"{record.levelname} {record.getMessage()}"
    return f"{record.levelname} (unreadable)"
