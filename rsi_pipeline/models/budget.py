"""Hard caps. A call starts only when the most that it could cost still fits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rsi_pipeline.config import Budget
from rsi_pipeline.errors import BudgetSpent
from rsi_pipeline.records import Cost

Caps = dict[str, float]


class Meter:
    def __init__(self, budget: Budget, hold: Callable[[Cost, Caps], str | None]) -> None:
        """`hold` sets an amount aside where all workers see it, or names the unit that is short."""
        self.caps = budget.model_dump(include={"calls", "tokens", "dollars"}, exclude_none=True)
        self._hold, self._in_flight = hold, 0
        self.share = 1.0  # of the caps, which the run may have spent by the end of this step
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, worst: Cost) -> Iterator[None]:
        with self._changed:
            caps = {unit: cap * self.share for unit, cap in self.caps.items()}
            while unit := self._hold(worst, caps):
                if not self._in_flight:
                    raise BudgetSpent(
                        f"The budget of {self.caps[unit]:,} {unit} does not cover the next call. "
                        f"Finished work is kept: run again to go on, or raise budget.{unit}."
                    )
                self._changed.wait()  # calls in flight mostly cost less than they hold
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()
