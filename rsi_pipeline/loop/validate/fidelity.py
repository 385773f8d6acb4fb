"""Holds reruns against production. A gain under a stand-in says nothing of the agent."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist, fmean

from rsi_pipeline.core.records import Fidelity, Match, Trace

# For each look. A round takes up to three.
ALPHA = 0.01
OVERALL = "quality"


def match_of(
    asked: Trace,
    production: Mapping[str, float | None],
    rerun: Trace | None,
    baseline: Mapping[str, float | None],
) -> Match | None:
    both = {
        name: (old, new)
        for name, old in production.items()
        if old is not None and (new := baseline.get(name)) is not None
    }
    if not (rerun and both):
        return None
    return Match(
        production={name: old for name, (old, _) in both.items()},
        baseline={name: new for name, (_, new) in both.items()},
        errors=(bool(asked.error), bool(rerun.error)),
    )


def figure_of(matches: Sequence[Match]) -> Fidelity:
    if not (matches := _comparable(matches)):
        return Fidelity()
    return Fidelity(
        production=fmean(fmean(match.production.values()) for match in matches),
        baseline=fmean(fmean(match.baseline.values()) for match in matches),
        subjects=len(matches),
    )


def mismatch(matches: Sequence[Match], alpha: float = ALPHA) -> str | None:
    """Both figures, where they differ beyond chance: overall, or on one dimension."""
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
    """Production's outages are not the agent's. As many of the reruns' errors go, for balance."""
    spare, kept = sum(match.errors == (True, False) for match in matches), []
    for match in matches:
        if match.errors == (False, True) and spare:
            spare -= 1
        elif match.errors != (True, False):
            kept.append(match)
    return kept
