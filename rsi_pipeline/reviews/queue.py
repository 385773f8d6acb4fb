"""Chooses the scores that people are asked to review."""

from collections.abc import Collection, Mapping
from datetime import date

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Queued
from rsi_pipeline.core.subjects import lottery

TUNING_SHARE = 0.3
Key = tuple[str, str]


def review_subject(subject: str) -> str:
    """Reviews are split afresh, since the queue draws none of the agent's held-out subjects."""
    return f"reviewed {subject}"


def ticket(key: Key) -> str:
    """Names a row in a form that no spreadsheet takes for a number or a date."""
    return f"row-{digest(*key, length=12)}"


def first_ticket(item: Queued) -> str:
    return ticket((item.trace_id, item.drawn_as or item.dimension))


def turn(item: Queued) -> float:
    """Rows are reviewed in an order by lot, so that who stops early leaves a random sample."""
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
