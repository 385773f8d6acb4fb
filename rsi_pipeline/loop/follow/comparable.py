"""The weeks whose quality can be compared: those with the same dimensions and the same judge.

The judge's version comes from the store, so the result does not depend on the reader's settings.
"""

from datetime import date
from functools import partial
from typing import NamedTuple

from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.store import Store

MOST_UNJUDGED, MOST_UNSCORED = 0.05, 0.5  # of the judged traces that a dimension applies to
EXAMINED = 50  # of the traces that lack a score, to see how many should have one


class Comparable(NamedTuple):
    judges: dict[str, str]  # by dimension
    weeks: list[date]


def comparable(rubric: Rubric, store: Store) -> Comparable:
    """Compares each week with the judges of the newest scored week."""
    tallies, judges = store.coverage.tallies(), dict[str, str]()
    newest = max(tallies, default=None)
    for week, found in tallies.items():
        # A rare dimension may have no trace in the newest week.
        judges |= {
            t.dimension: t.judge for t in found if week == newest or t.dimension in rubric.names()
        }
    dimensions = [dimension for dimension in rubric.dimensions if dimension.name in judges]
    weeks = [
        week
        for week, found in tallies.items()
        if all(judges.get(tally.dimension) == tally.judge for tally in found)
        if store.coverage.summary(
            "whole", (week, week), dimensions, partial(_is_whole, store, week, dimensions)
        )
    ]
    return Comparable(judges, weeks)


def _is_whole(store: Store, week: date, dimensions: list[Dimension]) -> bool:
    """False where a dimension is newer than the week's scores, or its judge mostly failed."""
    ids = store.coverage.judged(week)
    for dimension in dimensions:
        values = store.coverage.values(week, dimension.name)
        unjudged = _due(store, dimension, [name for name in ids if name not in values])
        unscored = _due(store, dimension, [name for name in ids if values.get(name, 0) is None])
        due = unjudged + unscored + sum(value is not None for value in values.values())
        if unjudged > MOST_UNJUDGED * due or unscored > MOST_UNSCORED * due:
            return False
    return True


def _due(store: Store, dimension: Dimension, ids: list[str]) -> float:
    """About how many of these traces the dimension applies to. `ids` are in random order."""
    examined = store.traces.by_id(ids[:EXAMINED]).values()
    due = sum(dimension.applies(trace) and dimension.has_run(trace) for trace in examined)
    return len(ids) * due / max(len(examined), 1)
