"""A week's quality, with an interval that holds whatever the missing scores would be."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rsi_pipeline.core.records import Draw, WeekSummary

MOST_UNSCORED = 0.2  # past this share, the scores that are left may not speak for the rest


def interval_of(means: Sequence[float]) -> tuple[float, float]:
    """95%, for the mean of scores from 0 to 1.

    It is Clopper and Pearson's interval for passes and failures, with the count of subjects
    raised by as much as these scores vary less than passes and failures would.
    """
    mean = min(max(fmean(means), 0), 1)
    # With one worst and one best subject added, a few equal scores do not look like certainty.
    padded = [*means, 0, 1]
    middle = fmean(padded)
    size = len(means) * middle * (1 - middle) / fmean((value - middle) ** 2 for value in padded)
    return exact_interval(size * mean, size)


def exact_interval(good: float, size: float) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%, for a share."""
    from scipy.special import betaincinv

    bad = size - good
    low = betaincinv(good, bad + 1, 0.025) if good else 0
    return float(low), float(betaincinv(good + 1, bad, 0.975) if bad else 1)


def quality_of(subjects: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Each subject has three means: of its scores, and with the unscored as 0 and as 1."""
    known = [mean for mean, _, _ in subjects if mean is not None]
    if not known:
        return {"left_out": float(bool(subjects))}
    worst, best = ([subject[n] for subject in subjects] for n in (1, 2))
    return {
        "subjects": len(known),
        "quality": fmean(known),
        "interval": (interval_of(worst)[0], interval_of(best)[1]),
        "left_out": round(fmean(best) - fmean(worst), 9),
    }


def widened(week: WeekSummary, share: float, why: str) -> WeekSummary:
    """Widens the interval to allow for a `share` of the week that the sample does not cover."""
    if share <= 0 or not week.interval:
        return week
    low, high = (end * (1 - share) for end in week.interval)
    return week.but(
        interval=(low, high + share),
        left_out=week.left_out * (1 - share) + share,
        why_left_out=why if share > week.left_out else week.why_left_out,
    )


def as_drawn(week: WeekSummary, draw: Draw | None, subjects: int) -> WeekSummary:
    """Widens the interval for an unfinished sample and late traces. `subjects` counts them all."""
    if not (draw and draw.size and week.scored):
        return week
    if not draw.is_done:
        week = widened(week, 1 - week.judged / draw.size, "The run ended before its sample did.")
    late = 1 - min(draw.among / week.traces, draw.subjects / subjects)
    return widened(week, late, "Traces have come since the last run.")
