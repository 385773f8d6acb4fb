"""Earlier causes, in three layers, so that L2 describes one problem in one way."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from itertools import zip_longest
from typing import Any

from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.records import Diagnosis, Issue
from rsi_pipeline.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.weeks import WEEK

REMEMBERED = 500  # the newest diagnoses of a dimension, or of another agent
SHOWN = 2  # from each layer
LEAST_COSINE = 0.5
RECENT_WEEKS = 4  # older diagnoses are told as their issues
HALF_LIFE_WEEKS = 12


@dataclass(frozen=True)
class Note:
    mistake: str
    cause: str | None
    week: date
    times: int = 1


Dated = list[tuple[date, Diagnosis]]


def notes_of(diagnoses: Dated) -> list[Note]:
    times = Counter(d.sentence for _, d in diagnoses)
    newest = {d.sentence: (d.cause, week) for week, d in sorted(diagnoses, key=lambda x: x[0])}
    return [Note(sentence, *newest[sentence], times[sentence]) for sentence in sorted(newest)]


def past(recent: Dated, old: list[tuple[Issue, date, int]]) -> list[Note]:
    """`old` gives each issue with its last week and its count, from before the recent weeks."""
    return notes_of(recent) + [Note(issue.summary, issue.cause, week, n) for issue, week, n in old]


@dataclass
class Memory:
    """For one dimension in one week."""

    embed: Embedder
    max_tokens: int
    week: date
    own: list[Note]
    team: list[Note]
    this_run: Dated = field(default_factory=list)

    def recall(self, finding: str) -> list[dict[str, Any]]:
        """Each layer's best note comes before any layer's second, until the room is used."""
        layers = {"this run": notes_of(self.this_run), "the past": self.own, "the team": self.team}
        ranked = [
            [(name, note) for note in self._nearest(finding, notes)]
            for name, notes in layers.items()
        ]
        shown: dict[str, dict[str, Any]] = {}
        for name, note in filter(None, (entry for rank in zip_longest(*ranked) for entry in rank)):
            told = {"mistake": note.mistake, "cause": note.cause, "from": name, "times": note.times}
            if size(as_text([*shown.values(), told])) <= self.max_tokens * CHARACTERS_PER_TOKEN:
                shown.setdefault(note.mistake, told)
        return list(shown.values())

    def _nearest(self, finding: str, notes: list[Note]) -> list[Note]:
        if not (notes and self.max_tokens):
            return []
        vectors = self.embed([finding, *(note.mistake for note in notes)])
        cosines = vectors[1:] @ vectors[0]
        weights = {
            note: cosine * 0.5 ** (max((self.week - note.week) / WEEK, 0) / HALF_LIFE_WEEKS)
            for note, cosine in zip(notes, cosines, strict=True)
            if cosine >= LEAST_COSINE
        }
        return sorted(weights, key=lambda note: -weights[note])[:SHOWN]
