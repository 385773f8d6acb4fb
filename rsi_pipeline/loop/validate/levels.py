"""One score for each side of a subject, out of all of its runs.

One wrong turn spoils a conversation, yet barely moves the mean of a dozen. No sound test proves so
slight a gain on few subjects, so a subject with many turns counts by its worst ones.
"""

from collections.abc import Sequence
from statistics import fmean

from more_itertools import map_reduce

WORST_TURNS = 3  # with only one, a new fault would cost nothing beside an old one
Both = tuple[float | None, float | None]
Place = tuple[str, int]  # a score's dimension and turn


def levels_of(pairs: Sequence[Both], places: Sequence[Place] = ()) -> tuple[float, float] | None:
    """Leaves out the pairs that lack a score. With no `places`, it gives plain means."""
    known = {n: (a, b) for n, (a, b) in enumerate(pairs) if a is not None and b is not None}
    if not known:
        return None
    before, after = zip(*known.values(), strict=True)
    if len({turn for _, turn in places}) <= WORST_TURNS:
        return fmean(before), fmean(after)
    own = [places[n] for n in known]
    return _at_worst(before, own), _at_worst(after, own)


def _at_worst(scores: Sequence[float], places: Sequence[Place]) -> float:
    turns = map_reduce(zip(places, scores, strict=True), lambda s: s[0], lambda s: s[1], fmean)
    dimensions = map_reduce(turns, lambda place: place[0], turns.__getitem__, sorted)
    return fmean(score for own in dimensions.values() for score in own[:WORST_TURNS])
