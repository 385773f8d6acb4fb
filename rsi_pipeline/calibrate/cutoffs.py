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
from rsi_pipeline.core.subjects import lottery, review_subject, split_of
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Cutoffs, Rubric
from rsi_pipeline.loop.optimize.choice import Found
from rsi_pipeline.reviews.measures import Match, kappa, sorting
from rsi_pipeline.reviews.queue import Key
from rsi_pipeline.reviews.tuned import CUTOFFS, L2, cutoffs_line
from rsi_pipeline.store.rounds import Rounds

FEWEST_ROWS, FOLDS, LEAST_GAIN = 20, 5, 0.05
MORE_ROWS = 2  # times as many as lost cutoffs had, after which new ones are tried


class Row(NamedTuple):
    subject: str
    mean_vote: float
    level: int  # today's
    people: list[int]


def found(
    judge: Judge,
    rounds: Rounds,
    text: str,
    setup: str,
    target: str,
    reviewed: Mapping[Key, Reviewed],
) -> Found | None:
    """Cutoffs that are worth a test. After some that were not merged, guidance has its turn."""
    rubric = judge.rubric
    if target == L2 or rubric.dimension(target).invariant:
        return None
    fitted_to = rubric.dimension(target).fitted_to(judge.gateway.models.l1)
    seen = (r for r in reviewed.values() if split_of(review_subject(r.trace.subject)) != "heldout")
    rows = [
        Row(r.trace.subject, fmean(votes), r.score.level, [review.level for review in r.reviews])
        for r in seen
        if r.score.level is not None and (votes := [v for v in r.score.votes if v is not None])
    ]
    earlier = [t for t in rounds.trials() if target in t.candidate.aim and not t.is_void]
    mapped = [
        t
        for t in earlier
        if t.candidate.rules[0].text.startswith(CUTOFFS)
        if guidance.parse(t.candidate.prompt).dimension(target).cutoffs_for == fitted_to
        # Others were merged, or their test lapsed when the rubric or the judge changed.
        if (t.candidate.baseline, t.candidate.setup) == (text, setup)
        or (t.proposal and t.proposal.state == "closed")
    ]
    last = mapped[-1] if mapped and mapped[-1] is earlier[-1] else None
    has_lost = last and not (last.proposal and last.proposal.state == "merged")
    is_early = last and len(rows) < MORE_ROWS * last.candidate.dev_rows
    if (has_lost and is_early) or not (shares := cross_validated(rubric, rows)):
        return None
    cutoffs, (before, after) = fit(rubric, rows), shares
    line = cutoffs_line(cutoffs)
    if any(trial.candidate.rules[0].text == line for trial in mapped):
        return None
    moved = {n: new for n in rubric.levels if (new := rubric.mapped(cutoffs, [n])) != n}
    meant = ", ".join(f"its {n} is people's {new}" for n, new in moved.items())
    title = f"Uses the scale unlike people: {meant or 'where its votes are split'}"
    issue = Issue(id=f"{target} cutoffs", dimension=target, cause="judge", title=title, summary="")
    wrong = {row.subject for row in rows if row.level not in row.people}
    return Found(
        reason=f"Mapping the votes to new levels takes agreement on {target} from {before:.0%} to "
        f"{after:.0%}, on {len(rows)} train and dev rows, each left out of its own fit.",
        attempts=[],
        prompt=guidance.with_cutoffs(text, target, cutoffs, fitted_to),
        rules=[Rule(text=line, issue=issue, subjects=len(wrong))],
        dev_rows=len(rows),
        dev_before=before,
        dev_after=after,
        mended=[],
        broken=[],
        blames=[],
    )


def fit(rubric: Rubric, rows: Sequence[Row]) -> Cutoffs:
    """The ends of the scale keep their levels, and a vote beyond those seen keeps its own."""
    means = np.array([row.mean_vote for row in rows])
    people = [level for row in rows for level in row.people]
    weights = [1 / len(row.people) for row in rows for _ in row.people]
    seen = np.unique(means)
    ranks = [(np.mean(means < each) + np.mean(means <= each)) / 2 for each in seen]
    given = np.quantile(people, ranks, weights=weights, method="inverted_cdf")
    lowest, *_, highest = rubric.levels
    levels = dict(zip(seen, given, strict=True)) | {lowest: lowest, highest: highest}
    levels |= {n: min(n, given[0]) for n in rubric.levels[1:] if n < seen[0]}
    levels |= {n: max(n, given[-1]) for n in rubric.levels[:-1] if n > seen[-1]}

    def cutoff(level: int) -> float:
        first = min(vote for vote in levels if levels[vote] >= level)
        return round(float(first + max(vote for vote in levels if vote < first)) / 2, 2)

    return {level: cutoff(level) for level in rubric.levels[1:]}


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
    old, new = matches(rows, [row.level for row in rows]), matches(rows, mapped)
    is_sharper = (kappa(new) or 0) > max(kappa(old) or 0, 0)
    is_safe = sorting(new, rubric.is_low) >= sorting(old, rubric.is_low)
    before, after = (sum(m.weight for m in own if m.judge == m.person) for own in (old, new))
    gains = after - before >= LEAST_GAIN * len(rows)
    return (before / len(rows), after / len(rows)) if gains and is_sharper and is_safe else None


def matches(rows: Sequence[Row], levels: Sequence[int]) -> list[Match]:
    return [
        Match(row.subject, level, person, 1 / len(row.people))
        for row, level in zip(rows, levels, strict=True)
        for person in row.people
    ]
