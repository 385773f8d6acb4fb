"""What people would have scored over all rows: the judge's mean, corrected by random reviews.

This is prediction-powered inference with a tuned weight (PPI++; Angelopoulos, Duchi and Zrnic,
2023). A judge that follows people narrows the interval, and one that does not gets no weight.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from rsi_pipeline.core.records import Record
from rsi_pipeline.reviews.measures import Interval, Rating

LEAST_SUBJECTS = 3
# No error in n reviews still leaves a rate of 3.7 / n open, where the variance would say zero.
UNSEEN_ERRORS = 3.7


class Corrected(Record):
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    rows: int = 0  # the rows whose mean is estimated
    judge_mean: float | None = None
    reviews_alone: Interval | None = None


def correct(ratings: Sequence[Rating]) -> Corrected:
    """Leaves out a dimension that has no random review."""
    from scipy.stats import t

    sample = [rating for rating in ratings if rating.current and rating.is_random]
    drawn: Counter[str] = Counter()
    for rating in sample:
        drawn[rating.dimension] += rating.weight  # type: ignore[assignment]
    rows = [rating for rating in ratings if rating.current and rating.dimension in drawn]
    if not rows:
        return Corrected()
    sizes = Counter(rating.dimension for rating in rows)
    weights = np.array([r.weight / drawn[r.dimension] * sizes[r.dimension] for r in sample])
    weights /= len(rows)
    everywhere, judge = (np.array([r.judge for r in some]) for some in (rows, sample))
    people = np.array([fmean(rating.people) for rating in sample])
    levels = np.unique(np.concatenate([everywhere, *(rating.people for rating in sample)]))
    subjects = len({rating.subject for rating in sample})

    def estimate(trust: float) -> tuple[float, Interval | None]:
        errors = people - trust * judge
        mean = float(trust * everywhere.mean() + weights @ errors)
        ends = (levels[0], levels[-1]) if len(levels) > 1 else (-np.inf, np.inf)
        if subjects < LEAST_SUBJECTS:
            return float(np.clip(mean, *ends)), None
        freedom = subjects - 1 - (trust > 0)
        variance = _by_subject(sample, weights * (errors - weights @ errors)) * subjects / freedom
        variance += _by_subject(rows, trust * (everywhere - everywhere.mean()) / len(rows))
        unseen = UNSEEN_ERRORS / subjects * min(np.diff(levels), default=1)
        half = max(t.ppf(0.975, freedom) * variance**0.5, unseen)
        low, mean, high = np.clip([mean - half, mean, mean + half], *ends).tolist()
        return mean, Interval(low=low, high=high)

    spread = weights @ (judge - weights @ judge) ** 2
    covariance = weights @ ((judge - weights @ judge) * people)
    mean, interval = estimate(float(np.clip(covariance / spread, 0, 1)) if spread > 1e-12 else 0)
    return Corrected(
        mean=mean,
        **(interval.model_dump() if interval else {}),
        rows=len(rows),
        judge_mean=everywhere.mean(),
        reviews_alone=estimate(0)[1],
    )


def _by_subject(ratings: Sequence[Rating], terms: np.ndarray) -> float:
    """The variance of a sum whose terms go together within a subject."""
    numbers: dict[str, int] = {}
    subjects = [numbers.setdefault(rating.subject, len(numbers)) for rating in ratings]
    return float((np.bincount(subjects, terms) ** 2).sum())
