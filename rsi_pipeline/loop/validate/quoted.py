"""Finds held-out subjects that a change quotes. Its author may have read them in the raw logs."""

import json
from collections import defaultdict
from dataclasses import replace

from rsi_pipeline._util.text import as_data, count, strings
from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import Candidate
from rsi_pipeline.loop.validate.lineup import Pool

SHORTEST = 12  # bytes, so that a few Chinese characters count as much as a few English words
MOST_SHARING = 4  # different inputs. A text that more of them have is a label or a template


def without_quoted(pool: Pool, candidate: Candidate, patch: str = "") -> tuple[Pool, str]:
    """The pool less those subjects, and a sentence that says so if there are any."""
    if not (candidate.changes_prompt or patch):
        return pool, ""
    added = "\n".join(line[1:] for line in patch.splitlines() if line.startswith("+"))
    old, new = words(candidate.baseline), words(f"{candidate.prompt}\n{added}")
    questions, inputs = {card.id: card.question for card in pool.cards}, defaultdict(set)
    for trace in pool.read(pool.cards):
        said = [step.result for step in trace.steps if step.kind == "user"]
        for text in strings([as_data(trace.input), said]):
            if len(words(text).encode()) >= SHORTEST and any(
                form in new and form not in old for form in _spellings(text)
            ):
                inputs[words(text)].add(questions[trace.id])
    seen = {question for own in inputs.values() if len(own) <= MOST_SHARING for question in own}
    quoted = {card.subject for card in pool.cards if card.question in seen}
    told = f" The change quotes {count(len(quoted), 'held-out subject')}, which the test left out."
    kept = [card for card in pool.cards if card.subject not in quoted]
    return replace(pool, cards=kept), told if quoted else ""


def _spellings(text: str) -> set[str]:
    """As it reads, and as it is pasted from a JSON file, with its escapes."""
    return set(map(words, {text, json.dumps(text), json.dumps(text, ensure_ascii=False)}))
