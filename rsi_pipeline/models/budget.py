"""Hard caps. A call starts only when the most that it could cost still fits."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rsi_pipeline.config import Budget
from rsi_pipeline.errors import BudgetSpent
from rsi_pipeline.records import Cost


class Meter:
    def __init__(self, budget: Budget, spent: Cost) -> None:
        self._caps = {unit: getattr(budget, unit) for unit in ("calls", "tokens", "dollars")}
        self._spent = _amounts(spent)
        self._held: dict[object, Counter[str]] = {}
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, worst: Cost) -> Iterator[None]:
        ticket, wanted = object(), _amounts(worst)
        with self._changed:
            # Calls in flight mostly cost less than they hold, so wait for them before giving up.
            self._changed.wait_for(lambda: not self._held or not self._exceeded(wanted))
            if unit := self._exceeded(wanted):
                raise BudgetSpent(
                    f"The budget of {self._caps[unit]:,} {unit} does not cover the next call. "
                    f"Finished work is kept: run again to go on, or raise budget.{unit}."
                )
            self._held[ticket] = wanted
        try:
            yield
        finally:
            with self._changed:
                del self._held[ticket]
                self._changed.notify_all()

    def charge(self, cost: Cost) -> None:
        with self._changed:
            self._spent += _amounts(cost)

    def _exceeded(self, wanted: Counter[str]) -> str | None:
        parts = [self._spent, wanted, *self._held.values()]
        caps = self._caps.items()
        return next((unit for unit, cap in caps if cap and sum(p[unit] for p in parts) > cap), None)


def _amounts(cost: Cost) -> Counter[str]:
    return Counter(cost.model_dump(exclude_none=True))
