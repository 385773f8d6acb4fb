"""Removes repeated rules from an answer, since a judge may take repeating for obeying."""

import re
from typing import Any
from unicodedata import east_asian_width

from rsi_pipeline._util.words import quotes, sentences, words
from rsi_pipeline.core.prompts import added_lines
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.rubric import Dimension

ALIKE = 0.6  # the share of two sentences' words that both have
SHORTEST = 12  # letters. An answer could hold a shorter sentence by chance


def without_echoes(rerun: Trace, baseline: str, dimension: Dimension) -> Trace:
    """Removes each sentence that the edit added and that restates this dimension's rule.

    Other sentences stay: an edit may teach a fact that a right answer states in the same words.
    """
    added = added_lines(baseline, rerun.prompt or "")
    patterns = [_loosely(text) for rule in added for text in restating(rule, dimension)]
    if not patterns:
        return rerun
    echo = re.compile("|".join(patterns), re.IGNORECASE)

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        has_echo = isinstance(value, str) and echo.search(value)
        return echo.sub("", value).strip() if has_echo else value

    return rerun.but(
        output=plain(rerun.output),
        parts=[part.but(output=plain(part.output)) for part in rerun.parts],
        steps=[s.but(result=plain(s.result)) if s.kind == "assistant" else s for s in rerun.steps],
    )


def restating(rule: str, dimension: Dimension) -> list[str]:
    body = rule.removeprefix(f"{dimension.name}: ")
    # A rule in quotation marks may ask for those very words.
    each = [] if re.search('["“«「]', body) else sentences(body)
    own = [dimension.description, *sentences(dimension.description)]
    return [
        text
        for text in (rule, body, *each)
        if sum(map(_weight, text)) >= SHORTEST and any(_is_like(text, other) for other in own)
    ]


def _is_like(text: str, rule: str) -> bool:
    ours, theirs = set(words(text).split()), set(words(rule).split())
    return quotes(text, rule) or len(ours & theirs) >= ALIKE * len(ours | theirs)


def _weight(character: str) -> int:
    return character.isalnum() * (2 if east_asian_width(character) == "W" else 1)


def _loosely(text: str) -> str:
    """A pattern that matches the text, whatever its punctuation and spacing."""
    return r"\W{1,8}".join(re.findall(r"\w+", text)) + r"[.!。।]?"
