"""Draws the scores that people are asked to review, and gives each one's chance of an answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from datetime import date

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Queued
from rsi_pipeline.core.subjects import lottery

TUNING_SHARE = 0.3
Key = tuple[str, str]


def ticket(key: Key) -> str:
    """Names a row in a form that no spreadsheet takes for a number or a date."""
    return f"row-{digest(*key, length=12)}"


def first_ticket(item: Queued) -> str:
    """The ticket that the row was drawn with, before any renaming of its dimension."""
    return ticket((item.trace_id, item.drawn_as or item.dimension))


def turn(item: Queued) -> float:
    """Rows come in random order, so a reviewer who stops early still leaves a random sample."""
    return lottery("queue", first_ticket(item))


def draw(
    scores: Collection[Key],
    doubtful: Collection[Key],
    queued: Mapping[Key, Queued],
    weeks: list[date],
    size: int,
) -> list[Queued]:
    """Gives `size` new rows, if there are so many, and the earlier ones whose probability rose.

    Each score keeps one lottery number for ever, and a draw takes the lowest. So draws add up to
    one sample, and a row's probability is the highest of any draw that it was in.
    """
    order = sorted(scores, key=lambda key: lottery("review", ticket(key)))
    hard = sorted(set(doubtful) - set(queued), key=lambda key: lottery("tuning", ticket(key)))
    tuning = set(hard[: int(size * TUNING_SHARE)])
    random: list[Key] = []
    room = size - len(tuning)
    for key in order:
        if not room:
            break
        random.append(key)
        room -= key not in queued and key not in tuning

    name = digest(random, length=8)

    def drawn(key: Key) -> Queued:
        item = queued.get(key) or Queued(trace_id=key[0], dimension=key[1])
        probability = max(item.probability or 0, len(random) / len(order))
        if item.probability is None:
            item = item.but(draw=name, weeks=weeks, was_tuning=key in queued)
        return item.but(probability=probability)

    rest = sorted(tuning.difference(random))
    return [*map(drawn, random), *(Queued(trace_id=t, dimension=d) for t, d in rest)]


def chances(
    answered: Sequence[Queued], weeks: Mapping[Key, date], scored: Mapping[tuple[str, date], int]
) -> dict[Key, float]:
    """The chance that each row of the random sample had of being drawn and answered.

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
    done = sorted((item for item in drawn if item.key in answered), key=turn)
    reached = {(item.draw, item.dimension): turn(item) for item in done}  # the last turn of each
    due = (item for item in drawn if turn(item) < reached.get((item.draw, item.dimension), 0))
    return Counter(item.dimension for item in due if item.key not in answered)


def _random(answered: Sequence[Queued]) -> list[Queued]:
    """A tuning row that a later draw took is random once that draw's answers reach its turn."""
    drawn = [item for item in answered if item.probability]
    reached = {item.draw: turn(item) for item in sorted(drawn, key=turn) if not item.was_tuning}
    return [q for q in drawn if not q.was_tuning or turn(q) <= reached.get(q.draw, 0)]
