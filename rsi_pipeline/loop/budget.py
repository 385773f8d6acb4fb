"""Divides a run's budget among its steps, so that no volume of traces starves the later ones."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rsi_pipeline._util.errors import BudgetSpent
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.loop import Search
from rsi_pipeline.core.records import Cost
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.store.ledger import Ledger

Step = Literal["l1", "l2", "search", "gate"]
OVERRUN = 0.1  # an extra share for labelling and the search, which are wasted unless they finish
ALWAYS_DIVIDED = 1000  # calls. So large a budget is divided even if it cannot pay for a verdict
FEWEST_DEV_ROWS, FEWEST_TRAIN_ROWS = 12, 6
ONE_BLAME = 30  # the rollouts that it takes to prove a shortlisted line wrong
UNITS = ("calls", "tokens", "dollars")
Amount = np.ndarray  # a number for each unit. Dollars are NaN where a price is unknown
SAMPLE = 40  # the traces that costs are estimated from
# The share of each cap that the run may have spent when a step ends, so that what one step
# leaves goes to the next.
UNTIL: dict[Step, float] = {"l1": 0.3, "l2": 0.45, "search": 0.7, "gate": 1}


@dataclass
class Share:
    is_spent: bool = False


@dataclass(frozen=True)
class Costs:
    rerun: Amount
    vote: Amount  # one vote on each of a trace's dimensions that a model judges
    scoring: Amount  # of a trace, with all its votes
    low_score: Amount  # diagnosing and labelling it
    wording: Amount

    @property
    def rollout(self) -> Amount:
        return self.rerun + self.scoring

    @property
    def pair(self) -> Amount:
        """Both rollouts, and the scoring of production's own answer."""
        return 2 * self.rollout + self.scoring


@dataclass
class Plan:
    config: AgentConfig
    ledger: Ledger
    gateway: Gateway
    estimate: Callable[[], Costs]
    has_round: bool = True

    @cached_property
    def costs(self) -> Costs:
        return self.estimate()

    @property
    def covers_a_verdict(self) -> bool:
        return self.fits(2 * self.costs.rollout, 1) >= self.config.gate.min_pairs

    @property
    def is_divided(self) -> bool:
        """A small budget is not divided: the steps spend it in order until it stops the run."""
        one_call = self.costs.rollout / self.costs.rollout[0]
        return self.covers_a_verdict or self.fits(one_call, 1) >= ALWAYS_DIVIDED

    def until(self, step: Step) -> float:
        whole = 1 if self.has_round else UNTIL["l2"] + OVERRUN / 2
        return min(UNTIL[step] / whole, 1) if self.is_divided else 1

    def fits(self, each: Amount, share: float, spent: Amount | float = 0) -> int:
        """How many times `each` fits into this share of every cap."""
        caps = np.array([getattr(self.config.budget, u) or np.inf for u in UNITS])
        left = caps * share - np.nan_to_num(spent)
        times = [room / cost for room, cost in zip(left, each, strict=True) if cost > 0]
        return int(max(min([*times, sys.maxsize // 2]), 0))

    def left(self, step: Step, each: Amount, redone: str = "") -> int:
        """How many times `each` fits into what the step may still spend.

        `redone` is work that starts over, and finds its earlier calls in the cache.
        """
        if not self.is_divided:
            return sys.maxsize // 2
        costs = self.ledger.spent(), self.ledger.spent(redone) if redone else Cost()
        spent, cached = (np.array([getattr(cost, unit) or 0 for unit in UNITS]) for cost in costs)
        return self.fits(each, self.until(step), spent - cached)

    @contextmanager
    def share(self, step: Step, overrun: float = 0) -> Iterator[Share]:
        """Ends the step, and not the run, when its share is spent."""
        share = Share()
        try:
            with self.gateway.spending(min(self.until(step) + overrun, 1)):
                yield share
        except BudgetSpent:
            if not self.is_divided:
                raise
            share.is_spent = True

    @property
    def search_votes(self) -> int:
        """One vote if the budget is short, since the search only chooses what the gate tests."""
        config = self.config
        has_room = self._rollouts(config.judge.votes) >= config.budget.rollouts
        return config.judge.votes if has_room or not self.is_divided else 1

    @property
    def search_rollout(self) -> Amount:
        return self.costs.rerun + self.search_votes * self.costs.vote

    def search(self, work: str = "") -> tuple[Search, int]:
        """The search's settings and number of rollouts, reduced to fit its share."""
        settings, asked = self.config.search, self.config.budget.rollouts
        left = self.left("search", self.search_rollout, work)
        room = min(self._rollouts(self.search_votes), left)
        if not self.is_divided or room >= asked:
            return settings, asked
        # Half of the room runs the baseline and the winner on dev. The rest compares wordings.
        dev = min(settings.dev_rows, max(room // 4, FEWEST_DEV_ROWS))
        fitting = (room - 2 * dev - ONE_BLAME) // (2 + settings.wordings)
        train = min(settings.train_rows, max(fitting, FEWEST_TRAIN_ROWS))
        least = min(2 * dev + train * (2 + settings.wordings) + ONE_BLAME, asked)
        return settings.model_copy(update={"dev_rows": dev, "train_rows": train}), max(room, least)

    def _rollouts(self, votes: int) -> int:
        each = self.costs.rerun + votes * self.costs.vote
        return self.fits(each, UNTIL["search"] - UNTIL["l2"])
