"""Finds held-out subjects that a change quotes. Its author may have read them in the raw logs."""

from collections import defaultdict

from rsi_pipeline._util.text import as_data, count, strings
from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import Candidate
from rsi_pipeline.loop.validate.lineup import Pool

SHORTEST = 12  # bytes, so that a few Chinese characters count as much as a few English words
MOST_SHARING = 4  # subjects. A text that more of them have is a label or a template


def without_quoted(pool: Pool, candidate: Candidate) -> tuple[Pool, str]:
    """The pool less those subjects, and a sentence that says so if there are any."""
    if not candidate.changes_prompt:
        return pool, ""
    old, new = words(candidate.baseline), words(candidate.prompt)
    writers = defaultdict(set)
    for trace in pool.read(pool.cards):
        for text in map(words, strings(as_data(trace.input))):
            if len(text.encode()) >= SHORTEST and text in new and text not in old:
                writers[text].add(trace.subject)
    quoted = {name for own in writers.values() if len(own) <= MOST_SHARING for name in own}
    told = f" The change quotes {count(len(quoted), 'held-out subject')}, which the test left out."
    kept = [card for card in pool.cards if card.subject not in quoted]
    return Pool(kept, pool.read), told if quoted else ""
