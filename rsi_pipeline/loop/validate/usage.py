"""What an edit does to the cost and the time of a run."""

from collections.abc import Sequence
from statistics import fmean

from rsi_pipeline.core.records import Pair, Usage
from rsi_pipeline.loop.validate.betting import Differences

# A rise below these amounts is ignored, since nobody notices if a short answer doubles.
SLIGHT = {"written": 50, "tokens": 200, "seconds": 0.5}
NAMES = {"written": "tokens written", "tokens": "tokens", "seconds": "seconds"}
SUSPICION = 0.2  # laxer than a proof, since it only makes the gate stricter


def means(pairs: Sequence[Pair]) -> tuple[Usage, Usage] | None:
    def mean(side: Sequence[Usage]) -> Usage:
        tokens = [usage.tokens for usage in side if usage.tokens is not None]
        return Usage(
            tokens=fmean(tokens) if tokens else None,
            written=fmean(usage.written for usage in side),
            seconds=fmean(usage.seconds for usage in side),
        )

    known = [pair.usage for pair in pairs if pair.usage and not pair.only_for]
    return (mean([old for old, _ in known]), mean([new for _, new in known])) if known else None


def rise(before: Usage, after: Usage, most: float, prompt_growth: float) -> str | None:
    """Describes too large a rise. The prompt's own growth is left to `search.max_growth`."""
    for unit, slight in SLIGHT.items():
        old, new = getattr(before, unit), getattr(after, unit)
        allowed = (1 + most) * (max(prompt_growth, 1) if unit == "tokens" else 1)
        if None not in (old, new) and new > max(old * allowed, old + slight):
            places = int(unit == "seconds")
            return f"a run goes from {old:,.{places}f} to {new:,.{places}f} {NAMES[unit]}"
    return None


def needs_more_tries(pairs: Sequence[Pair]) -> bool:
    """Our retries would hide an edit that makes some calls fail at random."""
    more = Differences()
    for before, after in (pair.usage for pair in pairs if pair.usage):
        more.add(after.retried - before.retried)
    return more.proves_above(0, SUSPICION)
