"""How well two raters agree. Intervals resample subjects, since one subject's rows go together."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from more_itertools import map_reduce

from rsi_pipeline.core.records import Record

RESAMPLES = 2000
MOST_IN_MEMORY = 500_000  # resampled subjects
RESAMPLED = ("exact", "kappa", "mean_error", "bias")


@dataclass(slots=True)
class Rating:
    """One score, and what people gave the same row, from a file or from the store."""

    subject: str
    dimension: str
    judge: float
    people: list[float] = field(default_factory=list)
    probability: float | None = 1  # of being drawn at random. None: it was chosen for tuning
    cause: str | None = None
    causes: list[str] = field(default_factory=list)  # by people
    current: bool = True  # among the rows whose quality is estimated

    @property
    def weight(self) -> float:
        return 1 / (self.probability or 1)

    @property
    def is_random(self) -> bool:
        """Whether it is a reviewed random row. Rows chosen for being hard would bias a figure."""
        return bool(self.people) and self.probability is not None


class Match(NamedTuple):
    subject: str
    judge: float
    person: float
    weight: float = 1


class Interval(Record):
    low: float
    high: float


class Measures(Record):
    reviewed: int = 0
    exact: float | None = None
    kappa: float | None = None  # None where neither rater ever varies
    mean_error: float | None = None
    bias: float | None = None  # below zero, the judge is harsh
    too_harsh: float | None = None
    too_lenient: float | None = None
    intervals: dict[str, Interval] = {}


def measure(matches: Iterable[Match], reviewed: int) -> Measures:
    from scipy.stats import binomtest  # slow to import, and each Dagster run imports this module

    sums = _sums(matches)
    if not len(sums):
        return Measures()
    found = {name: _number(value) for name, value in _statistics(sums.sum(axis=0)).items()}
    intervals = _resample(sums)
    # If all rows agree, resampling shows no uncertainty. Wilson's interval does.
    size = round(sums[:, 0].sum() ** 2 / (sums[:, 0] ** 2).sum() * reviewed / len(sums))
    wilson = binomtest(round((found["exact"] or 0) * size), size).proportion_ci(method="wilson")
    # Wilson's takes the rows to be independent, so where they are not, the wider bound holds.
    exact = intervals.get("exact", wilson) if reviewed > len(sums) else wilson
    intervals["exact"] = Interval(low=min(exact.low, wilson.low), high=max(exact.high, wilson.high))
    return Measures(reviewed=reviewed, intervals=intervals, **found)


def kappa(matches: Iterable[Match]) -> float | None:
    sums = _sums(matches)
    return _number(_statistics(sums.sum(axis=0))["kappa"]) if len(sums) else None


def sorting(matches: Iterable[Match], is_low: Callable[[float], bool]) -> float:
    """The share of people's failures that the judge fails, plus the same for their passes.

    Exact agreement and kappa can both rise while a rare failure is lost. This cannot.
    """
    sides = map_reduce(matches, lambda match: is_low(match.person))
    return round(
        sum(
            sum(m.weight for m in own if is_low(m.judge) == side) / sum(m.weight for m in own)
            for side, own in sides.items()
        ),
        9,
    )


def _sums(matches: Iterable[Match]) -> np.ndarray:
    """For each subject, the weighted sums from which every statistic follows."""
    sums: dict[str, Any] = defaultdict(float)
    for subject, judge, person, weight in matches:
        error = judge - person
        terms = [1, error == 0, error < 0, abs(error), error**2, judge, person, judge * person]
        sums[subject] += weight * np.array(terms, dtype=float)
    return np.array([sums[subject] for subject in sorted(sums)])


def _statistics(sums: np.ndarray) -> dict[str, Any]:
    total, *terms = np.moveaxis(sums, -1, 0)
    same, harsh, error, squared, judge, person, product = (term / total for term in terms)
    # Cohen's kappa with quadratic weights, in a form that needs no table, and so takes any scale.
    covariance = product - judge * person
    by_chance = squared + 2 * covariance
    return {
        "exact": same,
        "kappa": 2 * covariance / np.where(by_chance > 1e-9, by_chance, np.nan),
        "mean_error": error,
        "bias": judge - person,
        "too_harsh": harsh,
        "too_lenient": 1 - same - harsh,
    }


def _resample(sums: np.ndarray) -> dict[str, Interval]:
    from scipy.stats import bootstrap

    def statistics(drawn: np.ndarray, axis: int) -> np.ndarray:
        found = _statistics(sums[drawn].sum(axis=-2))
        return np.array([found[name] for name in RESAMPLED])

    if len(sums) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):  # kappa is undefined in some resamples
        drawn = bootstrap(
            [np.arange(len(sums))],
            statistics,
            n_resamples=RESAMPLES,
            batch=MOST_IN_MEMORY // len(sums) + 1,
            method="percentile",
            rng=0,
        ).bootstrap_distribution
        bounds = np.nanpercentile(drawn, [2.5, 97.5], axis=1).T.round(9)
    return {
        name: Interval(low=low, high=high)
        for name, (low, high) in zip(RESAMPLED, bounds, strict=True)
        if low < high
    }


def _number(value: Any) -> float | None:
    return None if np.isnan(value) else round(float(value), 9) + 0.0
