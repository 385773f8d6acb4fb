"""Subjects are split and sampled by hash, so that no later run can move one."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import Literal, NamedTuple

from rsi_pipeline._util.text import as_data, digest
from rsi_pipeline.core.records import Trace

Split = Literal["train", "dev", "heldout"]

# Not settings: a change would move subjects that the proposer has seen into the held-out set.
TRAIN_SHARE, DEV_SHARE = 0.4, 0.2
HELDOUT_SHARE = 1 - TRAIN_SHARE - DEV_SHARE


class Card(NamedTuple):
    """A stored trace without its text."""

    id: str
    subject: str
    question: str
    week: date = date.min
    size: int = 0  # characters

    @classmethod
    def of(cls, trace: Trace) -> "Card":
        return cls(trace.id, trace.subject, question_of(trace))

    @property
    def unit(self) -> str:
        """What counts once in a sample: the subject, or the input if the trace names nobody."""
        return self.question if self.subject == self.id else self.subject

    @property
    def may_be_tested(self) -> bool:
        """False for a trace that is held out only because a held-out trace has the same input."""
        return self.subject == self.id or is_heldout(self.subject)


def question_of(trace: Trace) -> str:
    """Equal for traces in which the user said the same, apart from letter case and spacing."""
    said = [step.result for step in (*trace.history, *trace.steps) if step.kind == "user"]
    text = json.dumps([as_data(trace.input), said], sort_keys=True, ensure_ascii=False, default=str)
    return digest("".join(re.sub(r"\\[nrt]", "", text).split()).casefold())


def lottery(salt: str, key: str) -> float:
    return int(digest(salt, key, length=12), 16) / 16**12


def review_subject(subject: str) -> str:
    """Reviews are split afresh, since the queue draws none of the agent's held-out subjects."""
    return f"reviewed {subject}"


def split_of(subject: str) -> Split:
    draw = lottery("split", subject)
    if draw < TRAIN_SHARE:
        return "train"
    return "dev" if draw < TRAIN_SHARE + DEV_SHARE else "heldout"


def is_heldout(subject: str) -> bool:
    return split_of(subject) == "heldout"


def one_per_subject(traces: Iterable[Trace], salt: str) -> list[Trace]:
    """One trace of each subject, in a random order that does not depend on scores or text."""
    chosen = {t.subject: t for t in sorted(traces, key=lambda t: lottery(salt, t.id))}
    return sorted(chosen.values(), key=lambda t: lottery(f"{salt} order", t.subject))


def in_turns(cards: Iterable[Card], salt: str, most: int | None = None) -> list[Card]:
    """A trace of each subject, then a second of each, up to `most`, all chosen at random.

    So any start of the list is a random sample in which a heavy user counts as one.
    """
    taken: Counter[str] = Counter()
    places = []
    for card in sorted(cards, key=lambda card: lottery(salt, card.id)):
        taken[card.unit] += 1
        if most is None or taken[card.unit] <= most:
            # Subjects draw their own number. The lowest of their traces' would favour heavy users.
            places.append((taken[card.unit], lottery(salt, card.unit), card))
    return [card for *_, card in sorted(places)]
