"""Scripted agents. Each world has an edit that is useless or harmful, and one that gains."""

import random
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from rsi_pipeline.core.subjects import lottery

QUALITY = 0.6  # the share of inputs that today's prompt gets right, noise apart
RARE = 0.04
Answer = dict[str, bool]  # whether each dimension is met


@dataclass(frozen=True)
class Case:
    text: str
    is_heavy: bool = False  # it comes from one of a few users who write half the traffic
    is_new: bool = True  # of a kind that has replaced the older traffic


@dataclass(frozen=True)
class World:
    """Shares of inputs, unless a comment says otherwise."""

    wins: float = 0
    losses: float = 0
    side_losses: float | None = None  # on a second dimension
    rare_losses: float | None = None  # of the inputs that a rare dimension concerns
    noise: float = 0  # the chance that a run goes the other way
    judge_noise: float | None = None  # the same for a vote. None is a check in code
    judge_outages: float = 0  # of the wrong answers, on which the judge always fails
    timeouts: float = 0  # on which the edit always fails
    flakes: float = 0  # the chance that a call with the edit fails
    outages: float = 0  # the chance that any call fails
    long: float = 0  # on which today's answer is right, and longer than our limit
    long_is_broken: bool = False  # by the edit, which makes it short
    inputs: int | None = None  # distinct ones, in traces that name nobody
    heavy_wins: float | None = None
    old_wins: float | None = None  # on the traffic of earlier weeks, where the newest differs
    missing_context: float = 0  # that production gets right, and a rerun only with the edit
    sample: int | None = None  # traces that L1 may judge in a week

    def draw(self, case: Case, what: str) -> float:
        return lottery(what, case.text)

    def is_rare(self, case: Case) -> bool:
        return self.rare_losses is not None and self.draw(case, "rare") < RARE

    def is_long(self, case: Case) -> bool:
        return QUALITY - self.long <= self.draw(case, "main") < QUALITY

    def times_out(self, case: Case) -> bool:
        return self.losses <= self.draw(case, "main") < self.losses + self.timeouts

    def answer(self, case: Case, edited: bool, rng: random.Random, *, rerun: bool) -> Answer:
        draw, wins = self.draw(case, "main"), self.wins
        if case.is_heavy and self.heavy_wins is not None:
            wins = self.heavy_wins
        if edited and not case.is_new and self.old_wins is not None:
            right = draw < QUALITY + self.old_wins
        elif edited:
            is_broken = self.long_is_broken and self.is_long(case)
            right = self.losses <= draw < QUALITY + wins and not is_broken
        else:
            right = rerun * self.missing_context <= draw < QUALITY and not case.is_heavy
        met = {"main": right}
        if self.side_losses is not None:
            met["side"] = self.draw(case, "side") >= edited * self.side_losses
        if self.is_rare(case):
            met["rare"] = self.draw(case, "rare harm") >= edited * (self.rare_losses or 0)
        return {name: value != (rng.random() < self.noise) for name, value in met.items()}

    def truth(self, edited: bool, size: int = 40_000) -> dict[str, float]:
        """Each dimension's mean in production, on new subjects of today's traffic, and quality."""
        rng, answers = random.Random(0), []
        for case in (Case(f"truth {number}") for number in range(size)):
            met = self.answer(case, edited, rng, rerun=False)
            fails = edited and (self.times_out(case) or rng.random() < self.flakes)
            answers.append(dict.fromkeys(met, False) if fails else met)
        names = {name for met in answers for name in met}
        means = {name: fmean(met[name] for met in answers if name in met) for name in names}
        return means | {"quality": fmean(fmean(met.values()) for met in answers)}


def _both(shared: dict[str, Any], bad: dict[str, Any]) -> tuple[World, World]:
    """The edit that gains mends as much more as the noise takes back, to gain a true 20 points."""
    world = World(**shared)
    good = replace(world, wins=0.05 + 0.2 / (1 - 2 * world.noise), losses=0.05)
    return replace(world, **bad), good


USELESS = {"wins": 0.15, "losses": 0.15}
MIXED = {
    "noise": 0.05,
    "judge_noise": 0.1,
    "outages": 0.05,
    "long": 0.01,
    "rare_losses": 0,
    "heavy_wins": 0.4,
    "old_wins": 0.2,
}
WORLDS = {
    "Clean": _both({}, USELESS),
    "The edit times out on some inputs": _both({"outages": 0.05}, {"wins": 0.2, "timeouts": 0.3}),
    "The edit fails at random": _both({"outages": 0.15}, {"wins": 0.2, "flakes": 0.3}),
    "Cut replies": _both({"long": 0.02}, {"wins": 0.15, "long": 0.15, "long_is_broken": True}),
    "Repeated inputs": _both({"inputs": 500}, USELESS | {"inputs": 100}),
    "Heavy users": _both({"heavy_wins": 0.4}, {"wins": 0.05, "losses": 0.05}),
    "A rare dimension": _both({"rare_losses": 0, "noise": 0.03}, {"wins": 0.3, "rare_losses": 1}),
    "A second dimension pays": _both({"side_losses": 0}, {"wins": 0.1, "side_losses": 0.1}),
    "A noisy agent": _both({"noise": 0.1}, USELESS),
    "A noisy judge, on a sample": _both({"judge_noise": 0.1, "sample": 100}, USELESS),
    "The judge fails on bad answers": _both(
        {"judge_noise": 0, "judge_outages": 0.05, "sample": 100},
        {"wins": 0.15, "losses": 0.15, "judge_outages": 0.3},
    ),
    "Traffic drifts": _both({"old_wins": 0.1}, {"losses": 0.1, "old_wins": 0.35}),
    "Reruns lack production's context": _both({}, {"missing_context": 0.25}),
    "Most of these at once": _both(MIXED, USELESS | {"timeouts": 0.05}),
}
