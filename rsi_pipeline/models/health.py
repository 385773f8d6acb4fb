"""Tells a dead model from a flaky one, in few calls."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rsi_pipeline.errors import ModelDown

FAILURES_AT_START = 5
FAILURES_IN_A_ROW = 20
FIRST_PAUSE_SECONDS = 0.5


class Health:
    def __init__(self, label: str) -> None:
        self._label = label
        self._has_answered = False
        self._failures = 0
        self._in_flight = 0
        self._not_before = 0.0
        self._cause = ""
        self._fatal = False
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            while True:
                if self._fatal or (self._spare <= 0 and not self._in_flight):
                    raise ModelDown(
                        f"The model {self._label} cannot be used: {self._cause}. "
                        "Check its name, address and key; finished work is kept."
                    )
                pause = self._not_before - time.monotonic()
                if pause <= 0 and self._has_room():
                    break
                self._changed.wait(pause if pause > 0 else None)
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def answered(self) -> None:
        with self._changed:
            self._has_answered, self._failures = True, 0

    def failed(self, cause: str, retry_after: float, fatal: bool) -> bool:
        """Notes a failure, and says whether the model is given up on."""
        with self._changed:
            self._failures += 1
            self._cause, self._fatal = cause, self._fatal or fatal
            # The last few tries are spread out, so that a short outage does not end the run.
            last_tries = FAILURES_AT_START - 1 - self._spare
            pause = FIRST_PAUSE_SECONDS * 2**last_tries if 0 <= last_tries < 4 else 0
            self._not_before = max(self._not_before, time.monotonic() + max(pause, retry_after))
            return self._fatal or self._spare <= 0

    @property
    def _spare(self) -> int:
        return (FAILURES_IN_A_ROW if self._has_answered else FAILURES_AT_START) - self._failures

    def _has_room(self) -> bool:
        if not self._has_answered or self._spare < FAILURES_AT_START:
            return not self._in_flight
        return not self._failures or self._in_flight < self._spare
