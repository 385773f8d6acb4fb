"""Shows L2 earlier causes from this run, the past and the team, so that it reuses their words."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from itertools import zip_longest
from typing import Any

from rsi_pipeline import config
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Diagnosis
from rsi_pipeline.core.subjects import is_heldout
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.findings import Findings

REMEMBERED = 500  # the newest diagnoses of a dimension, or of another agent
SHOWN = 2  # from each layer
LEAST_COSINE = 0.5
RECENT_WEEKS = 4  # older diagnoses are shown as the summaries of their issues
HALF_LIFE_WEEKS = 12
NOT_SHARED = ("judge", "rubric")  # these causes are about one agent's rules
Dated = list[tuple[date, Diagnosis]]


@dataclass(frozen=True)
class Note:
    mistake: str
    week: date
    times: int = 1


def notes_of(diagnoses: Dated) -> list[Note]:
    times = Counter(d.sentence for _, d in diagnoses)
    newest = {d.sentence: week for week, d in sorted(diagnoses, key=lambda x: x[0])}
    return [Note(sentence, newest[sentence], times[sentence]) for sentence in sorted(newest)]


@dataclass
class Memory:
    """What L2 may recall for one dimension in one week."""

    embed: Embedder
    max_tokens: int
    week: date
    own: list[Note]
    team: list[Note]
    this_run: Dated

    def recall(self, finding: str) -> list[dict[str, Any]]:
        """Each layer's best note comes before any layer's second, until the room is used."""
        layers = {"this run": notes_of(self.this_run), "the past": self.own, "the team": self.team}
        ranked = [
            [(name, note) for note in self._nearest(finding, notes)]
            for name, notes in layers.items()
        ]
        shown: dict[str, dict[str, Any]] = {}
        for name, note in filter(None, (entry for rank in zip_longest(*ranked) for entry in rank)):
            # Without its cause, which L2 would copy, so that one wrong guess would spread.
            told = {"mistake": note.mistake, "from": name, "times": note.times}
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


def memories(
    settings: config.Memory, store: Store, embed: Embedder, week: date, dimensions: set[str]
) -> dict[str, Memory]:
    """The memory of each dimension."""
    since, team = week - RECENT_WEEKS * WEEK, _team(settings.team, store, week)
    issues = {issue.id: issue for issue in store.findings.issues() if not issue.is_other}
    old = [(issues[i], last, n) for i, last, n in store.totals.issues_before(since) if i in issues]
    found = {}
    for name in dimensions:
        latest = [(when, d) for when, _, d in store.findings.latest(week, REMEMBERED, name)]
        own = notes_of([(when, d) for when, d in latest if d.issue_id and when >= since])
        own += [Note(i.summary, last, n) for i, last, n in old if i.dimension == name]
        this_run = [(when, d) for when, d in latest if not d.issue_id]  # a run labels at its end
        found[name] = Memory(embed, settings.max_tokens, week, own, team, this_run)
    return found


def _team(team: str | None, store: Store, week: date) -> list[Note]:
    """The other agents' causes. Held-out subjects are left out, as they may use this agent too."""
    found = []
    for name, folder in agents.folders(store.database).items() if team else ():
        try:
            other = load_agent(folder).config
        except RsiError:  # an agent that cannot be read has not opted in
            continue
        if name != store.name and (other.name, other.memory.team) == (name, team):
            found += [
                (when, d.but(sentence=store.redactor.text(d.sentence)))
                for when, subject, d in Findings(store.database, name).latest(week, REMEMBERED)
                if not is_heldout(subject) and d.cause not in NOT_SHARED
            ]
    return notes_of(found)
