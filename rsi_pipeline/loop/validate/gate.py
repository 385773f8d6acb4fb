"""Decides, pair by pair, whether a candidate's gain is real and does no harm."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import ALPHA, Change, Verdict
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.levels import WORST_TURNS, Both, Place, levels_of

ENOUGH_FOR_HARM = 200  # pairs on which a dimension's mean alone says whether it is harmed
OVERALL_ERRORS = 1.28  # standard errors by which the overall score must be up: 90%, one-sided
LOOKS = 50  # a test that is made after every pair errs about as often as this many single ones
SMALLEST_GAIN = 0.02  # a candidate proven to gain less is not worth more subjects

TOO_SMALL = f"Any gain is proven to be under {SMALLEST_GAIN * 100:.0f} points."

Scores = float | Mapping[str, float | None] | None
Row = Mapping[str, float | None]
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
    is accepted with a chance of at most 5%, however often a growing list is passed in, and
    whatever the unscored would have scored.
    """
    before, after = _checked(baseline, "baseline"), _checked(candidate, "candidate")
    if len(before) != len(after):
        raise ValueError(f"baseline has {len(before)} scores, and candidate has {len(after)}")
    names = {name for scores in before + after for name in scores}
    aimed = names if aim is None else {aim} if isinstance(aim, str) else set(aim)
    if names and not aimed & names:
        raise ValueError(f"aim names none of the dimensions {sorted(names)}")
    evidence = Evidence(aimed, min_pairs, harm_margin, names)
    for number, pair in enumerate(zip(before, after, strict=True)):
        evidence.add(number, pair)
        if evidence.outcome()[0] != "undecided":
            return evidence.verdict()
    return evidence.verdict(used_up=names)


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

    def add_mean(self, pairs: Sequence[Both], places: Sequence[Place] = ()) -> None:
        if found := levels_of(pairs, places):
            self._before += found[0]
            self.add(round(found[1] - found[0], 12))

    def change(self) -> Change:
        before, (low, high) = self._before / len(self), self.bounds()
        return Change(before=before, after=before + self.mean, low=low, high=high, pairs=len(self))


class Tally:
    """The scored differences, and all differences with missing scores at their worst and best.

    A missing score cannot be ignored, since the edit may have caused it, as by a timeout.
    """

    def __init__(self) -> None:
        self.scored, self.worst, self.best = Paired(), Paired(), Paired()
        self.fair = Paired()  # like `worst`, without the pairs that have no score at all
        self.lost = 0.0  # unscored pairs. One that is scored in some of its runs counts in part

    def add(self, pairs: list[Both], places: Sequence[Place] = ()) -> None:
        self.lost += sum(None in pair for pair in pairs) / len(pairs)
        self.scored.add_mean(pairs, places)
        worst: list[Both] = [(1 if old is None else old, new or 0) for old, new in pairs]
        best: list[Both] = [(old or 0, 1 if new is None else new) for old, new in pairs]
        fair = [p if p == (None, None) else low for low, p in zip(worst, pairs, strict=True)]
        for differences, own in ((self.worst, worst), (self.best, best), (self.fair, fair)):
            differences.add_mean(own, places)

    @property
    def unscored(self) -> int:
        return len(self.worst) - len(self.scored)

    def change(self, alpha: float) -> Change:
        low, high = self.worst.bounds(alpha)[0], self.best.bounds(alpha)[1]
        return self.scored.change().but(low=low, high=high)


def proven_of(floor: float) -> str:
    return f"A loss of over {-floor * 100:g} points is ruled out" if floor else "The gain is proven"


class Evidence:
    def __init__(
        self,
        aim: set[str],
        min_pairs: int,
        margin: float,
        due: Iterable[str],
        floor: float = 0,
        alpha: float = ALPHA,
    ) -> None:
        """`due` are the dimensions that there are subjects for. The mean must exceed `floor`."""
        self.aim, self.min_pairs, self.margin = aim, min_pairs, max(margin, -floor)
        self.floor, self.alpha = floor, alpha
        self.gain, self.overall = Tally(), Tally()
        self.all_turns, self.by_worst_turns = Tally(), False  # the gain, had it gone by the mean
        self.dimensions = defaultdict(Tally, {name: Tally() for name in sorted(due)})
        self._counted: set[tuple[object, str]] = set()

    def add(
        self,
        subject: object,
        *runs: tuple[Row, Row],
        for_harm: bool = False,
        turns: Sequence[int] = (),
    ) -> None:
        """A pair that was drawn `for_harm` is not a random subject, so the gain ignores it.

        Given each run's turn, the gain goes by the worst turns. Harm always goes by all of them.
        """
        pairs, places = defaultdict[str, list[Both]](list), defaultdict[str, list[Place]](list)
        for n, (before, after) in enumerate(runs):
            for name in {**before, **after}:
                pairs[name].append((before.get(name), after.get(name)))
                places[name] += [(name, turn) for turn in turns[n : n + 1]]
        for name, own in pairs.items():
            if (subject, name) not in self._counted:
                self._counted.add((subject, name))
                self.dimensions[name].add(own)
        if not for_harm and (aimed := [name for name in pairs if name in self.aim]):
            scores = [pair for name in aimed for pair in pairs[name]]
            self.gain.add(scores, [place for name in aimed for place in places[name]])
            self.all_turns.add(scores)
            self.by_worst_turns |= len(set(turns)) > WORST_TURNS
        if not for_harm and pairs:
            self.overall.add([pair for own in pairs.values() for pair in own])

    @property
    def is_gain_proven(self) -> bool:
        has_enough = len(self.gain.scored) >= self.min_pairs
        return has_enough and self.gain.worst.proves_above(self.floor, self.alpha)

    def in_doubt(self, used_up: Collection[str] = ()) -> list[str]:
        """The dimensions on which more pairs are needed to rule out twice the margin of harm."""
        floor = -max(2 * self.margin, SMALLEST_GAIN)
        return [
            name
            for name, tally in self.dimensions.items()
            if name not in used_up and not (floor <= -1 or tally.fair.proves_above(floor))
        ]

    def down(self) -> list[str]:
        return [name for name, tally in self.dimensions.items() if tally.fair.mean < -self.margin]

    def outcome(self, used_up: Collection[str] = ()) -> Outcome:
        """`used_up` are the dimensions that get no more pairs, and so are judged by their means."""
        if (size := len(self.gain.scored)) < self.min_pairs:
            return "undecided", f"A verdict needs {self.min_pairs} pairs; there are {size}."
        floor, alpha, proven = self.floor, self.alpha, proven_of(self.floor)
        for name, tally in self.dimensions.items():
            if tally.best.proves_below(-self.margin, alpha / len(self.dimensions)):
                return "rejected", f"It is proven to harm {name}."
        if self.overall.best.proves_below(floor, alpha):
            by = f" by more than {-floor * 100:g} points" if floor else ""
            return "rejected", f"It is proven to lower the overall score{by}."
        if not floor and self.gain.best.proves_below(SMALLEST_GAIN, alpha):
            return "rejected", TOO_SMALL
        for name, tally in self.dimensions.items():
            if (lost := tally.lost) > MOST_UNSCORED * (total := len(tally.worst)):
                return "undecided", f"{lost:.0f} of {total} pairs are unscored on {name}: too many."
        if not self.is_gain_proven:
            doubt = proven.replace(" is ", " is not ")
            if self.gain.scored.proves_above(floor, alpha):
                return "undecided", f"{doubt} if the unscored runs count against it."
            return "undecided", f"{doubt}." if floor else "No gain is proven."
        if self.by_worst_turns and not self.all_turns.fair.is_clearly_positive(alpha / LOOKS):
            # An edit that only evens out the scores, or bunches the faults, lifts the worst turns.
            return "undecided", f"{proven} in the worst turns, but not in the mean of all turns."
        for name in self.down():
            tally = self.dimensions[name]
            how = ", with the unscored runs counted against it" if tally.lost else ""
            fall = f"{name} is down {-tally.fair.mean * 100:.1f} points{how}"
            return "undecided", f"{proven}, but {fall}."
        if doubted := self.in_doubt(used_up):
            return "undecided", f"{proven}, but harm to {doubted[0]} needs more pairs."
        if self.overall.fair.mean - floor < OVERALL_ERRORS * self.overall.fair.standard_error:
            doubt = "may be down further" if floor else "is not clearly up"
            return "undecided", f"{proven}, but the overall score {doubt}."
        return "accepted", f"{proven}, and no dimension is down by more than the margin."

    def verdict(self, used_up: Collection[str] = ()) -> Verdict:
        status, reason = self.outcome(used_up)
        sizes = {name: len(tally.scored) for name, tally in self.dimensions.items()}
        return Verdict(
            status=status,
            reason=reason,
            pairs_used=len(self.gain.scored),
            pairs_unscored=self.gain.unscored,
            pairs_needed=self._more_needed() if status == "undecided" else None,
            gain=self.gain.change(self.alpha) if self.gain.scored else None,
            by_worst_turns=self.by_worst_turns,
            dimensions={
                name: t.change(self.alpha) for name, t in self.dimensions.items() if t.scored
            },
            untested={name: size for name, size in sizes.items() if size < self.min_pairs},
        )

    def _more_needed(self) -> int | None:
        """None if more such pairs would not help: there is no gain, or something else blocks it."""
        bar = self.floor, self.alpha
        needed = self.gain.worst.needed_to_prove_above(*bar) if self.gain.scored else None
        if needed is None or self.down() or self.overall.fair.mean < self.floor:
            return None
        return max(needed - len(self.gain.worst), self.min_pairs - len(self.gain.scored), 0) or None
