"""An answer that repeats a rule has not thereby kept it, but a judge may believe that it has."""

import re
from collections.abc import Collection
from typing import Any
from unicodedata import east_asian_width

from rsi_pipeline.prompts import rules_in
from rsi_pipeline.records import Trace

SHORTEST = 12  # letters of a sentence that an answer would not hold by chance


def without_echoes(rerun: Trace, baseline: str, dimensions: Collection[str]) -> Trace:
    """Takes out of what the agent said each sentence that the edit added to its prompt."""
    added = set(rules_in(rerun.prompt or "")) - set(rules_in(baseline))
    patterns = [_loosely(text) for rule in sorted(added) for text in _sentences(rule, dimensions)]
    if not patterns:
        return rerun
    echo = re.compile("|".join(patterns), re.IGNORECASE)

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return (
            echo.sub("", value).strip() if isinstance(value, str) and echo.search(value) else value
        )

    return rerun.but(
        output=plain(rerun.output),
        parts=[part.but(output=plain(part.output)) for part in rerun.parts],
        steps=[s.but(result=plain(s.result)) if s.kind == "assistant" else s for s in rerun.steps],
    )


def _sentences(rule: str, dimensions: Collection[str]) -> list[str]:
    name, _, rest = rule.partition(": ")
    body = rest if name in dimensions else rule
    # A rule in quotation marks may ask for those very words.
    each = [] if re.search('["“«「]', body) else re.split(r"(?<=[.!?])\s+|(?<=[。।])", body)
    return [text for text in (rule, body, *each) if sum(map(_weight, text)) >= SHORTEST]


def _weight(character: str) -> int:
    return character.isalnum() * (2 if east_asian_width(character) == "W" else 1)


def _loosely(text: str) -> str:
    """Whatever its punctuation and spacing."""
    return r"\W{1,8}".join(re.findall(r"\w+", text)) + r"[.!。।]?"
