"""Decides, pair by pair, whether a candidate's gain is real and does no harm."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Literal

from rsi_pipeline.records import Change, Verdict
from rsi_pipeline.validate.betting import ALPHA, Differences

MOST_UNSCORED = 0.2  # past this share, the scores that are left may not speak for the rest
SMALLEST_GAIN = 0.02  # a candidate proven to gain less is not worth more subjects

Scores = float | Mapping[str, float | None] | None
Outcome = tuple[Literal["accepted", "rejected", "undecided"], str]


def compare(
    baseline: Iterable[Scores],
    candidate: Iterable[Scores],
    *,
    aim: Iterable[str] | None = None,
    min_pairs: int = 32,
    harm_margin: float = 0.05,
) -> Verdict:
    """Tests whether `candidate` is better than `baseline`, reading pairs until it can tell.

    Each item is one subject's score from 0 to 1, None if unscored, or a mapping from dimension to
    such a score. The order must be fixed before the scores are seen. `aim` names the dimensions
    whose mean must rise (default: all); the others must not fall. A candidate with no true gain
    is accepted with a chance of at most 5%, however often a growing list is passed in.
    """
    before, after = _checked(baseline, "baseline"), _checked(candidate, "candidate")
    if len(before) != len(after):
        raise ValueError(f"baseline has {len(before)} scores, and candidate has {len(after)}")
    names = {name for scores in before + after for name in scores}
    aimed = names if aim is None else {aim} if isinstance(aim, str) else set(aim)
    if names and not aimed & names:
        raise ValueError(f"aim names none of the dimensions {sorted(names)}")
    evidence = _Evidence(aimed, min_pairs, harm_margin)
    for pair in zip(before, after, strict=True):
        evidence.add(*pair)
        if evidence.outcome()[0] != "undecided":
            break
    return evidence.verdict()


def _checked(side: Iterable[Scores], label: str) -> list[dict[str, float | None]]:
    rows = []
    for number, item in enumerate(side):
        scores = item if isinstance(item, Mapping) else {"score": item}
        for value in scores.values():
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"{label}[{number}] is {value}; scale scores to between 0 and 1")
        rows.append({name: None if v is None else float(v) for name, v in scores.items()})
    return rows


class Paired(Differences):
    def __init__(self) -> None:
        super().__init__()
        self._before = 0.0

    def add_mean(self, pairs: list[tuple[float, float]]) -> None:
        before, after = (fmean(side) for side in zip(*pairs, strict=True))
        self._before += before
        self.add(round(after - before, 12))

    def change(self) -> Change:
        before, (low, high) = self._before / len(self), self.bounds()
        return Change(before=before, after=before + self.mean, low=low, high=high, pairs=len(self))


class _Evidence:
    def __init__(self, aim: set[str], min_pairs: int, margin: float) -> None:
        self.aim, self.min_pairs, self.margin = aim, min_pairs, margin
        self.gain, self.overall = Paired(), Paired()
        self.strict = Differences()  # the gain, if an unscored side counted as the lowest score
        self.dimensions: dict[str, Paired] = defaultdict(Paired)
        self.unscored: Counter[str] = Counter()
        self.dropped = 0

    def add(self, before: dict[str, float | None], after: dict[str, float | None]) -> None:
        scored = {}
        for name in {**before, **after}:
            old, new = before.get(name), after.get(name)
            if old is None or new is None:
                self.unscored[name] += 1
            else:
                scored[name] = (old, new)
                self.dimensions[name].add_mean([(old, new)])
        if names := self.aim & {*before, *after}:
            changes = [(after.get(name) or 0) - (before.get(name) or 0) for name in names]
            self.strict.add(round(fmean(changes), 12))
        if scored:
            self.overall.add_mean(list(scored.values()))
        if aimed := [pair for name, pair in scored.items() if name in self.aim]:
            self.gain.add_mean(aimed)
        else:
            self.dropped += 1

    def outcome(self) -> Outcome:
        if len(self.gain) < self.min_pairs:
            return (
                "undecided",
                f"A verdict needs {self.min_pairs} pairs; there are {len(self.gain)}.",
            )
        for name, changes in self.dimensions.items():
            if changes.proves_below(-self.margin, ALPHA / len(self.dimensions)):
                return "rejected", f"It is proven to harm {name}."
        if self.overall.proves_below(0):
            return "rejected", "It is proven to lower the overall score."
        if self.gain.proves_below(SMALLEST_GAIN):
            return "rejected", f"Any gain is proven to be under {SMALLEST_GAIN * 100:.0f} points."
        for name, lost in self.unscored.items():
            total = lost + len(self.dimensions.get(name, ()))
            if lost > MOST_UNSCORED * total:
                return "undecided", f"{lost} of {total} pairs are unscored on {name}: too many."
        if not self.gain.proves_above(0):
            return "undecided", "No gain is proven."
        # What looks like an outage may be the edit's own doing, such as a loop that times out.
        if self.unscored.keys() & self.aim and not self.strict.proves_above(0):
            return "undecided", "The gain is not proven if the unscored runs count as failures."
        for name, changes in self.dimensions.items():
            if changes.mean < -self.margin:
                fall = -changes.mean * 100
                return "undecided", f"The gain is proven, but {name} is down {fall:.1f} points."
        if self.overall.mean < 0:
            return "undecided", "The gain is proven, but the overall score is down."
        return "accepted", "The gain is proven, and no dimension is down by more than the margin."

    def verdict(self) -> Verdict:
        status, reason = self.outcome()
        return Verdict(
            status=status,
            reason=reason,
            pairs_used=len(self.gain),
            pairs_unscored=self.dropped,
            pairs_needed=self._more_needed() if status == "undecided" else None,
            gain=self.gain.change() if self.gain else None,
            dimensions={name: changes.change() for name, changes in self.dimensions.items()},
        )

    def _more_needed(self) -> int | None:
        """None where more of the same would not do: no gain shows, or something else blocks."""
        needed = self.gain.needed_to_prove_gain() if self.gain else None
        harmed = any(changes.mean < -self.margin for changes in self.dimensions.values())
        if needed is None or harmed or self.overall.mean < 0:
            return None
        return max(needed, self.min_pairs) - len(self.gain) or None
