"""Hard caps. A call starts only when the most that it could cost still fits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rsi_pipeline._util.errors import BudgetSpent, RsiError
from rsi_pipeline.config import ROLES, Budget, Model, Models
from rsi_pipeline.core.records import Cost
from rsi_pipeline.models.profiles import profile_of
from rsi_pipeline.models.replies import Reply

Caps = dict[str, float]
STORING = 0.25  # the share of the input price that providers add for a token that they cache


class Meter:
    def __init__(self, budget: Budget, hold: Callable[[Cost, Caps], str | None]) -> None:
        """`hold` reserves an amount across all workers, or returns the unit that has run out."""
        self.caps = budget.model_dump(include={"calls", "tokens", "dollars"}, exclude_none=True)
        self._hold, self._in_flight = hold, 0
        self.share = 1.0  # how much of the caps the run may have spent by the end of this step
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


def cost_of(model: Model, reply: Reply) -> Cost:
    """A price that the user has set comes before the one that litellm works out."""
    dollars, price = None if model.price else reply.dollars, profile_of(model).price
    if price and dollars is None:
        saved = reply.cached * (0 if price.cached is None else price.input - price.cached)
        read = price.input * (reply.tokens_in + STORING * reply.stored) - saved
        dollars = (read + price.output * reply.tokens_out) / 1e6
    return Cost(calls=1, tokens=reply.tokens_in + reply.tokens_out, dollars=dollars)


def require_prices(models: Models, budget: Budget) -> None:
    for role in ROLES if budget.dollars else ():
        if not profile_of(models.of(role)).price:
            raise RsiError(
                f"budget.dollars is set, but {models.of(role).name} has no known price. "
                f"Set models.{role}.price, or use budget.tokens instead."
            )
