"""Earlier causes, in three layers, so that L2 describes one problem in one way."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from itertools import zip_longest
from typing import Any

from rsi_pipeline import config
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Diagnosis, Issue
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.findings import Findings

REMEMBERED = 500  # the newest diagnoses of a dimension, or of another agent
SHOWN = 2  # from each layer
LEAST_COSINE = 0.5
RECENT_WEEKS = 4  # older diagnoses are told as their issues
HALF_LIFE_WEEKS = 12


Dated = list[tuple[date, Diagnosis]]

NOT_SHARED = ("judge", "rubric")  # they are about one agent's rules


@dataclass(frozen=True)
class Note:
    mistake: str
    cause: str | None
    week: date
    times: int = 1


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


def memories(
    settings: config.Memory, store: Store, gateway: Gateway, week: date, dimensions: set[str]
) -> dict[str, Memory]:
    if not dimensions:
        return {}
    findings, since = store.findings, week - RECENT_WEEKS * WEEK
    issues, team = (
        {issue.id: issue for issue in findings.issues()},
        _team(settings.team, store, week),
    )
    old = [(issues[name], last, n) for name, last, n in store.totals.issues_before(since)]

    def of(name: str) -> Memory:
        latest = [(when, d) for when, _, d in findings.latest(week, REMEMBERED, name)]
        recent = [(when, d) for when, d in latest if d.issue_id and when >= since]
        own = past(recent, [entry for entry in old if entry[0].dimension == name])
        this_run = [(when, d) for when, d in latest if not d.issue_id]  # labels come at its end
        return Memory(gateway.embed, settings.max_tokens, week, own, team, this_run)

    return {name: of(name) for name in dimensions}


def _team(team: str | None, store: Store, week: date) -> list[Note]:
    """One person may use two agents, so nothing of a subject who is held out here is taken."""
    found = []
    for name, folder in agents.folders(store.database).items() if team else ():
        try:
            other = load_agent(folder).config
        except RsiError:  # one that cannot be read has not opted in
            continue
        if name != store.name and (other.name, other.memory.team) == (name, team):
            found += [
                (when, diagnosis.but(sentence=store.redactor.text(diagnosis.sentence)))
                for when, subject, diagnosis in Findings(store.database, name).latest(
                    week, REMEMBERED
                )
                if split_of(subject) != "heldout" and diagnosis.cause not in NOT_SHARED
            ]
    return notes_of(found)
