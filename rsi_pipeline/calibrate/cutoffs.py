"""The cheapest cure for a judge that is harsh or lenient throughout: map its votes to new levels.

The judge is asked nothing new. Its mean vote gets the level that people give at the same rank, so
it fails about as many rows as they do, where a regression would pull every score to the middle.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rsi_pipeline.calibrate import guidance
from rsi_pipeline.calibrate.referee import Reviewed
from rsi_pipeline.core.records import Issue, Rule
from rsi_pipeline.core.subjects import lottery, split_of
from rsi_pipeline.loop.judge.rubric import Cutoffs, Rubric
from rsi_pipeline.loop.optimize.choice import Found
from rsi_pipeline.reviews.measures import Match, kappa
from rsi_pipeline.reviews.queue import Key, review_subject
from rsi_pipeline.reviews.tuned import CUTOFFS, L2, cutoffs_line
from rsi_pipeline.store.rounds import Rounds

FEWEST_ROWS, FOLDS, LEAST_GAIN = 20, 5, 0.05


class Row(NamedTuple):
    subject: str
    mean_vote: float
    level: int  # today's
    people: list[int]


def found(
    rubric: Rubric, rounds: Rounds, text: str, target: str, reviewed: Mapping[Key, Reviewed]
) -> Found | None:
    """Cutoffs that are worth a test. After some that were not merged, guidance has its turn."""
    seen = (r for r in reviewed.values() if split_of(review_subject(r.trace.subject)) != "heldout")
    rows = [
        Row(r.trace.subject, fmean(votes), r.score.level, [review.level for review in r.reviews])
        for r in seen
        if r.score.level is not None and (votes := [v for v in r.score.votes if v is not None])
    ]
    earlier = [t for t in rounds.trials() if target in t.candidate.aim and not t.is_void]
    mapped = [t for t in earlier if t.candidate.rules[0].text.startswith(CUTOFFS)]
    last = mapped[-1] if mapped and mapped[-1] is earlier[-1] else None
    has_lost = last and not (last.proposal and last.proposal.state == "merged")
    if target == L2 or has_lost or not (shares := cross_validated(rubric, rows)):
        return None
    cutoffs, (before, after) = fit(rubric, rows), shares
    line = cutoffs_line(cutoffs)
    if any(trial.candidate.rules[0].text == line for trial in mapped):
        return None
    title = "Draws the lines between levels elsewhere than people do"
    issue = Issue(id=f"{target} cutoffs", dimension=target, cause="judge", title=title, summary="")
    wrong = {row.subject for row in rows if row.level not in row.people}
    return Found(
        reason=f"Mapping the votes to new levels takes agreement on {target} from {before:.0%} to "
        f"{after:.0%}, on {len(rows)} train and dev rows, each left out of its own fit.",
        attempts=[],
        prompt=guidance.rewritten(text, target, cutoffs),
        rules=[Rule(text=line, issue=issue, subjects=len(wrong))],
        dev_rows=len(rows),
        dev_before=before,
        dev_after=after,
        mended=[],
        broken=[],
        blames=[],
    )


def fit(rubric: Rubric, rows: Sequence[Row]) -> Cutoffs:
    means = np.array([row.mean_vote for row in rows])
    people = [level for row in rows for level in row.people]
    weights = [1 / len(row.people) for row in rows for _ in row.people]
    seen = np.unique(means)
    ranks = [(np.mean(means < each) + np.mean(means <= each)) / 2 for each in seen]
    given = np.quantile(people, ranks, weights=weights, method="inverted_cdf")
    # A mean beyond those seen is shifted as its nearest neighbour is, so a rare failure stays one.
    lowest, highest = given[0] - seen[0], given[-1] - seen[-1]

    def cutoff(level: int) -> float:
        if level <= given[0]:
            return level - lowest - 0.5
        if level > given[-1]:
            return level - highest - 0.5
        first = int(np.argmax(given >= level))
        return (seen[first - 1] + seen[first]) / 2

    return {level: round(float(cutoff(level)), 2) for level in rubric.levels[1:]}


def cross_validated(rubric: Rubric, rows: Sequence[Row]) -> tuple[float, float] | None:
    """Agreement before and after, each row mapped by a fit on other subjects. None if no better."""
    if len({row.subject for row in rows}) < FEWEST_ROWS:
        return None
    folds = [int(FOLDS * lottery("cutoffs", row.subject)) for row in rows]
    fits = {
        own: fit(rubric, [row for row, fold in zip(rows, folds, strict=True) if fold != own])
        for own in set(folds)
    }
    mapped = [rubric.mapped(fits[n], [row.mean_vote]) for row, n in zip(rows, folds, strict=True)]
    (before, old), (after, new) = (
        agreement(rows, levels) for levels in ([row.level for row in rows], mapped)
    )
    return (before, after) if after - before >= LEAST_GAIN and new > max(old, 0) else None


def agreement(rows: Sequence[Row], levels: Sequence[int]) -> tuple[float, float]:
    """The share of equal levels, and kappa."""
    matches = [
        Match(row.subject, level, person, 1 / len(row.people))
        for row, level in zip(rows, levels, strict=True)
        for person in row.people
    ]
    return sum(m.weight for m in matches if m.judge == m.person) / len(rows), kappa(matches) or 0
