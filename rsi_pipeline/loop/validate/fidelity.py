"""Tests whether reruns score like production. If not, a gain in reruns may not be real."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean

from rsi_pipeline.core.records import Fidelity, Match, Pair

ALPHA = 0.01  # for each comparison, of which a round makes up to three
OVERALL = "quality"


def matches_in(pairs: Iterable[Pair]) -> list[Match]:
    """One for each subject that has any, since its turns are not independent."""

    def mean(sides: list[dict[str, float]]) -> dict[str, float]:
        names = {name for side in sides for name in side}
        return {name: fmean(side[name] for side in sides if name in side) for name in sorted(names)}

    def joined(own: list[Match]) -> Match:
        old, new = zip(*(match.errors for match in own), strict=True)
        production, baseline = mean([m.production for m in own]), mean([m.baseline for m in own])
        return Match(production=production, baseline=baseline, errors=(any(old), any(new)))

    found = ([run.match for run in pair.runs if run.match] for pair in pairs)
    return [joined(own) for own in found if own]


def figure_of(matches: Sequence[Match]) -> Fidelity:
    if not (matches := _comparable(matches)):
        return Fidelity()
    return Fidelity(
        production=fmean(fmean(match.production.values()) for match in matches),
        baseline=fmean(fmean(match.baseline.values()) for match in matches),
        subjects=len(matches),
    )


def mismatch(matches: Sequence[Match], alpha: float = ALPHA) -> str | None:
    """Describes a difference that is beyond chance, overall or on one dimension."""
    matches = _comparable(matches)
    names = sorted({name for match in matches for name in match.production})
    sides = {
        OVERALL: [(fmean(m.production.values()), fmean(m.baseline.values())) for m in matches],
        **{
            name: [(m.production[name], m.baseline[name]) for m in matches if name in m.production]
            for name in (names if names[1:] else [])
        },
    }
    for name, pairs in sides.items():
        share = 1 if len(sides) == 1 else 0.5 if name == OVERALL else 0.5 / len(names)
        if beyond_chance((new - old for old, new in pairs), alpha * share):
            old, new = (f"{fmean(side) * 100:.0f}" for side in zip(*pairs, strict=True))
            where = "" if name == OVERALL else f" on {name}"
            return (
                f"On the same {len(pairs):,} subjects, production scores {old}{where} and reruns "
                f"of today's prompt score {new}, so the reruns are not your agent."
            )
    return None


def beyond_chance(differences: Iterable[float], alpha: float) -> bool:
    """Two runs of one agent differ as often one way as the other, however noisy it is."""
    found = [round(difference, 9) for difference in differences]
    spread = math.sqrt(sum(difference**2 for difference in found))
    return abs(sum(found)) > NormalDist().inv_cdf(1 - alpha / 2) * spread


def _comparable(matches: Sequence[Match]) -> list[Match]:
    """Drops production's outages, and for balance as many errors that only the reruns had."""
    spare, kept = sum(match.errors == (True, False) for match in matches), []
    for match in matches:
        if match.errors == (False, True) and spare:
            spare -= 1
        elif match.errors != (True, False):
            kept.append(match)
    return kept
