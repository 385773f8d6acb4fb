from collections import Counter
from statistics import median_low


def decide(votes: list[int | None]) -> tuple[int | None, bool]:
    """The level, and whether it has a majority of all votes. None stands for a failed vote."""
    cast = [vote for vote in votes if vote is not None]
    for level, times in Counter(cast).items():
        if times * 2 > len(votes):
            return level, True
    # A failed vote might have settled it, so only a complete ballot falls back on the median.
    return (median_low(cast) if len(cast) == len(votes) else None), False
