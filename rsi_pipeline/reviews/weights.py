"""The chance that a row had of being drawn and answered. Only answers may move an estimate."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import date

from rsi_pipeline.core.records import Queued
from rsi_pipeline.reviews.queue import Key, turn


def chances(
    answered: Sequence[Queued], weeks: Mapping[Key, date], scored: Mapping[tuple[str, date], int]
) -> dict[Key, float]:
    """Leaves out the rows that are no part of the random sample.

    A draw's probability holds only once all its rows are answered. So weeks that the same draws
    covered are pooled, and the chance is the share of the pool's scores that was answered.
    """
    sample = _random(answered)
    draws: dict[tuple[str, date], set[tuple[date, ...]]] = defaultdict(set)
    for item in sample:
        for week in {*item.weeks, weeks[item.key]}:
            draws[item.dimension, week].add(tuple(item.weeks))
    pools = {cell: (cell[0], frozenset(found)) for cell, found in draws.items()}
    sizes: Counter[object] = Counter()
    for cell, pool in pools.items():
        sizes[pool] += scored.get(cell, 0)
    pool_of = {item.key: pools[item.dimension, weeks[item.key]] for item in sample}
    counts = Counter(pool_of.values())
    return {key: counts[pool] / max(sizes[pool], counts[pool]) for key, pool in pool_of.items()}


def skipped(queued: Iterable[Queued], answered: Container[Key]) -> Counter[str]:
    """By dimension, the random rows with no answer, though a later row of their draw has one."""
    drawn = [item for item in queued if item.probability and item.draw and not item.was_tuning]
    reached: dict[tuple[str, str], float] = defaultdict(float)
    for item in drawn:
        if item.key in answered:
            part = item.draw, item.dimension
            reached[part] = max(reached[part], turn(item))
    return Counter(
        item.dimension
        for item in drawn
        if item.key not in answered and turn(item) < reached[item.draw, item.dimension]
    )


def _random(answered: Sequence[Queued]) -> list[Queued]:
    """A tuning row that a later draw took is random once that draw's answers reach its turn."""
    reached: dict[str, float] = defaultdict(float)
    for item in answered:
        if item.probability and not item.was_tuning:
            reached[item.draw] = max(reached[item.draw], turn(item))
    return [
        item
        for item in answered
        if item.probability and (not item.was_tuning or turn(item) <= reached[item.draw])
    ]
