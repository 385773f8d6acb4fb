"""The study of a judge against people. Only random reviews enter an estimate."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import permutations
from statistics import fmean
from typing import Literal

from more_itertools import map_reduce

from rsi_pipeline.core.records import Record
from rsi_pipeline.reviews.corrected import Corrected, correct
from rsi_pipeline.reviews.measures import Match, Measures, Rating, measure

LEAST_REVIEWS = 10  # on fewer, kappa is noise
MOST_SKIPPED = 0.2  # past this share, the rows that were answered may be the easy ones
Status = Literal["calibrated", "flagged", "uncalibrated", "code"]


class OfDimension(Measures):
    status: Status
    skipped: int  # random rows that reviewers passed over
    corrected: Corrected


class OfCause(Record):
    reviewed: int
    exact: float
    people_said: dict[str, int]


class Cell(Record):
    judge: float
    human: float
    count: int


class Tuning(Measures):
    by_cause: dict[str, OfCause]


class Agreement(Measures):
    corrected: Corrected
    by_score: dict[str, Measures]
    by_dimension: dict[str, OfDimension]
    by_cause: dict[str, OfCause]
    confusion: list[Cell]
    people: Measures  # how well people agree with each other
    tuning: Tuning
    min_kappa: float
    weeks: list[date] = []  # the weeks that `corrected` covers, where they are known
    least_reviews: int = LEAST_REVIEWS

    @property
    def levels(self) -> list[float]:
        return sorted({level for cell in self.confusion for level in (cell.judge, cell.human)})

    def table(self) -> list[list[int]]:
        """The confusion table: a row for each of the judge's levels."""
        counts = {(cell.judge, cell.human): cell.count for cell in self.confusion}
        return [[counts.get((judge, human), 0) for human in self.levels] for judge in self.levels]

    def having(self, status: Status) -> list[str]:
        return [name for name, found in self.by_dimension.items() if found.status == status]


def study(
    ratings: Sequence[Rating],
    min_kappa: float,
    dimensions: Iterable[str] = (),
    coded: Collection[str] = (),
    skipped: Mapping[str, int] | None = None,
) -> Agreement:
    """`dimensions` are reported even where they have no row. No model judges the `coded` ones."""
    sample = [rating for rating in ratings if rating.is_random]
    tuning = [rating for rating in ratings if rating.people and not rating.is_random]
    by_dimension: dict[str, list[Rating]] = {name: [] for name in dimensions}
    by_dimension |= map_reduce(ratings, lambda rating: rating.dimension)
    by_score = sorted(map_reduce(sample, lambda rating: rating.judge).items())
    cells = Counter((rating.judge, person) for rating in sample for person in rating.people)
    return Agreement(
        **dict(_with_judge(sample)),
        corrected=correct(ratings),
        by_score={f"{score:.10g}": _without_kappa(_with_judge(rows)) for score, rows in by_score},
        by_dimension={
            name: _of_dimension(rows, min_kappa, name in coded, (skipped or {}).get(name, 0))
            for name, rows in by_dimension.items()
        },
        by_cause=_by_cause(sample),
        confusion=[Cell(judge=j, human=h, count=n) for (j, h), n in sorted(cells.items())],
        people=_with_each_other([rating for rating in sample if len(rating.people) > 1]),
        tuning=Tuning(**dict(_with_judge(tuning)), by_cause=_by_cause(tuning)),
        min_kappa=min_kappa,
    )


def _with_judge(ratings: list[Rating]) -> Measures:
    """A row counts once, however many people reviewed it."""
    matches = (
        Match(rating.subject, rating.judge, person, rating.weight / len(rating.people))
        for rating in ratings
        for person in rating.people
    )
    return measure(matches, len(ratings))


def _with_each_other(ratings: list[Rating]) -> Measures:
    matches = (
        Match(rating.subject, *pair, rating.weight / len(pairs))
        for rating in ratings
        if (pairs := list(permutations(rating.people, 2)))
        for pair in pairs
    )
    return measure(matches, len(ratings))


def _without_kappa(found: Measures) -> Measures:
    """Among rows with the same score, kappa is zero whatever people said."""
    intervals = {name: bounds for name, bounds in found.intervals.items() if name != "kappa"}
    return found.but(kappa=None, intervals=intervals)


def _of_dimension(
    ratings: list[Rating], min_kappa: float, is_coded: bool, skipped: int
) -> OfDimension:
    found = _with_judge([rating for rating in ratings if rating.is_random])
    status: Status = "code" if is_coded else "uncalibrated"
    if found.reviewed >= LEAST_REVIEWS:
        if found.kappa is not None and found.kappa < min_kappa:
            status = "flagged"
        elif skipped <= MOST_SKIPPED * (skipped + found.reviewed):
            status = "calibrated"
    return OfDimension(**dict(found), status=status, skipped=skipped, corrected=correct(ratings))


def _by_cause(ratings: list[Rating]) -> dict[str, OfCause]:
    both = [rating for rating in ratings if rating.cause and rating.causes]
    return {
        cause: OfCause(
            reviewed=len(rows),
            exact=fmean(
                [row.causes.count(cause) / len(row.causes) for row in rows],
                [row.weight for row in rows],
            ),
            people_said=dict(Counter(said for row in rows for said in row.causes).most_common()),
        )
        for cause, rows in sorted(map_reduce(both, lambda rating: str(rating.cause)).items())
    }
