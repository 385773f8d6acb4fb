"""A sequential test by betting, on differences that lie between -1 and 1.

A gambler stakes a share of their wealth on each difference. If the true mean is at most `floor`,
the game is at best fair, and by Ville's inequality the wealth ever reaches 1 / alpha with a chance
of at most alpha. So the test may be looked at after every pair, and stopped at any time.
"""

import bisect
import math
from collections import Counter
from statistics import NormalDist

from rsi_pipeline.core.records import ALPHA

# Wealth is spread over several stakes, with these weights. Large stakes prove a clean gain in few
# pairs; the small ones are for a slight gain among many wins and losses.
STAKES = {0.1: 0.05, 0.25: 0.1, 0.45: 0.25, 0.65: 0.35, 0.85: 0.25}
MOST_FORESEEN = 100_000
GRID = [n / 1000 for n in range(-999, 1000)]


class Differences:
    def __init__(self, stakes: dict[float, float] = STAKES) -> None:
        self._stakes = stakes
        self._seen: Counter[float] = Counter()
        self._size, self._sum = 0, 0.0

    def add(self, difference: float) -> None:
        self._seen[difference] += 1
        self._size, self._sum = self._size + 1, self._sum + difference

    def __len__(self) -> int:
        return self._size

    @property
    def mean(self) -> float:
        # Rounded, so that a mean which lies exactly on a margin is not put past it by float error.
        return round(self._sum / (self._size or 1), 12)

    @property
    def standard_error(self) -> float:
        mean = self.mean
        squares = sum((d - mean) ** 2 * times for d, times in self._seen.items())
        return math.sqrt(squares) / max(len(self), 1)

    def is_clearly_positive(self, alpha: float) -> bool:
        """No proof: unlike a bet, it allows for no loss that is larger than those it has seen."""
        spread = math.sqrt(sum(d**2 * times for d, times in self._seen.items()))
        return self._sum > NormalDist().inv_cdf(1 - alpha) * spread

    def proves_above(self, floor: float, alpha: float = ALPHA) -> bool:
        return self._wins(1, floor, alpha)

    def proves_below(self, ceiling: float, alpha: float = ALPHA) -> bool:
        return self._wins(-1, -ceiling, alpha)

    def needed_to_prove_above(self, floor: float, alpha: float) -> int | None:
        """How many differences in all would prove it, if the rest are like these."""
        sizes = range(len(self), MOST_FORESEEN)
        found = bisect.bisect(
            sizes, False, key=lambda n: self._wins(1, floor, alpha, n / len(self))
        )
        return sizes[found] if found < len(sizes) else None

    def bounds(self, alpha: float = ALPHA) -> tuple[float, float]:
        """The lowest and the highest mean that the test has not ruled out."""
        return self._bound(1, alpha), -self._bound(-1, alpha)

    def _bound(self, side: int, alpha: float) -> float:
        ruled_out = bisect.bisect(GRID, False, key=lambda m: not self._wins(side, m, alpha))
        return GRID[ruled_out - 1] if ruled_out else -1.0

    def _wins(self, side: int, floor: float, alpha: float, repeats: float = 1) -> bool:
        if side * self.mean <= floor:  # no stake can be ahead
            return False
        returns = [((side * d - floor) / (1 + floor), times) for d, times in self._seen.items()]
        wealth = 0.0
        for stake, weight in self._stakes.items():
            growth = sum(times * math.log1p(stake * gain) for gain, times in returns)
            wealth += weight * math.exp(min(growth * repeats, 100))
        return wealth >= 1 / alpha
