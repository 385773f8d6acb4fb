"""Subjects are split and sampled by hash, so that no later run can move one."""

from collections.abc import Iterable
from typing import Literal

from rsi_pipeline.records import Trace
from rsi_pipeline.text import digest

Split = Literal["train", "dev", "heldout"]

# Not settings: a change would move subjects that the proposer has seen into the held-out set.
TRAIN_SHARE, DEV_SHARE = 0.4, 0.2
HELDOUT_SHARE = 1 - TRAIN_SHARE - DEV_SHARE


def lottery(salt: str, key: str) -> float:
    return int(digest(salt, key, length=12), 16) / 16**12


def split_of(subject: str) -> Split:
    draw = lottery("split", subject)
    if draw < TRAIN_SHARE:
        return "train"
    return "dev" if draw < TRAIN_SHARE + DEV_SHARE else "heldout"


def one_per_subject(traces: Iterable[Trace], salt: str) -> list[Trace]:
    """A trace for each subject, in an order that owes nothing to scores or to text."""
    chosen = {t.subject: t for t in sorted(traces, key=lambda t: lottery(salt, t.id))}
    return sorted(chosen.values(), key=lambda t: lottery(f"{salt} order", t.subject))
