"""Tells a dead model from a flaky one, in few calls."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline.config import Model
from rsi_pipeline.models.refusals import CHECK_SETTINGS, Refused

FAILURES_AT_START = 5
FAILURES_IN_A_ROW = 20
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE, LONGEST_QUOTA = 60, 600  # in first pauses: half a minute, and five minutes


class Health:
    def __init__(self, model: Model) -> None:
        self._label = f"{model.name} at {model.api_base}" if model.api_base else model.name
        # Our own server is known to be up, and a lone first call would take as long as a batch.
        self._has_answered = model.is_local and not model.api_base
        self._failures = 0
        self._in_flight = 0
        self._not_before = 0.0
        self._cause = ""
        self._fix = ""  # what the user must do, set once no call can succeed
        self._limited_since: float | None = None
        self._width = math.inf  # calls in flight that its quota seems to allow
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            while True:
                if self._fix or (self._spare <= 0 and not self._in_flight):
                    raise ModelDown(
                        f"The model {self._label} cannot be used: {self._cause}. "
                        f"{self._fix or CHECK_SETTINGS}; finished work is kept."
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
            self._has_answered, self._failures, self._limited_since = True, 0, None
            self._width += 1 / self._width

    def failed(self, error: Refused) -> bool:
        """Notes a failure, and says whether the model is given up on."""
        with self._changed:
            self._cause, self._fix = str(error), self._fix or error.fix
            pause = self._after_rate_limit() if error.is_rate_limit else self._after_failure()
            self._not_before = max(
                self._not_before, time.monotonic() + (error.retry_after or pause)
            )
            return bool(self._fix) or self._spare <= 0

    def _after_failure(self) -> float:
        """The last few tries are spread out, so that a short outage does not end the run."""
        self._failures += 1
        last_tries = FAILURES_AT_START - 1 - self._spare
        return FIRST_PAUSE_SECONDS * 2**last_tries if 0 <= last_tries < 4 else 0

    def _after_rate_limit(self) -> float:
        """Refused calls count in the budget, so fewer are made at once from here on."""
        self._width = max(self._in_flight / 2, 1)
        self._limited_since = self._limited_since or time.monotonic()
        waited = (time.monotonic() - self._limited_since) / FIRST_PAUSE_SECONDS
        if waited > LONGEST_QUOTA:
            self._fix = "Its quota has been spent for five minutes, so run again later"
        return FIRST_PAUSE_SECONDS * min(max(waited, 1), LONGEST_PAUSE)

    @property
    def _spare(self) -> int:
        return (FAILURES_IN_A_ROW if self._has_answered else FAILURES_AT_START) - self._failures

    def _has_room(self) -> bool:
        if not self._has_answered or self._spare < FAILURES_AT_START:
            return not self._in_flight
        return self._in_flight < min(self._spare if self._failures else math.inf, self._width)
