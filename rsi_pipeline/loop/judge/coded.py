"""Grades a dimension in code, as it would be graded had nothing been redacted."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.graders.base import DEPENDS, FAILED, LONGEST_NOTE, Finding, Grader
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.judge.lookalikes import guesses, spelled_by
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.sdk.redaction.redactor import Found, Redactor
from rsi_pipeline.sdk.redaction.stand_ins import EMAIL, PHONE, STAND_IN, stand_ins_in, swapped

Checked = dict[str, Finding]
Redact = Callable[[str], str]
TURNS_ON = "It was checked before redaction, and the result turns on a redacted value."
FAILED_BEFORE = "The grader failed before redaction, and cannot see the real values again: "


def grade(dimension: Dimension, trace: Trace, redact: Redact) -> Finding:
    """Both are narrowed to the dimension's component. No note holds a redacted value."""
    share, note = _grade(dimension, trace)
    is_users = isinstance(dimension.grader, Python)  # its notes may hold anything
    return share, one_line(redact(note), LONGEST_NOTE) if is_users else note


def before_redaction(
    whole: Dimension, raw: Trace, redacted: Trace, found: Found, redact: Redact
) -> Checked:
    """The entry for `Trace.checked`, if redaction changes anything that the grader reads."""
    dimension, after = whole.narrowed(redacted)
    grader = _grader(dimension)
    if not stand_ins_in(read := grader.reads(after, dimension)):
        return {}
    dimension, raw = whole.narrowed(raw.but(checked={}))
    share, note = _grade(dimension, raw)
    if isinstance(grader, Python):
        note = _safe_note(note, found, redact).replace(FAILED, FAILED_BEFORE)
        return {_key(dimension, read): (share, note)}
    return {} if share is None else {_key(dimension, read): (share, TURNS_ON)}


def _grade(dimension: Dimension, trace: Trace) -> Finding:
    grader = _grader(dimension)
    if not (hidden := stand_ins_in(read := grader.reads(trace, dimension))):
        return grader.grade(trace, dimension)
    before = trace.checked.get(_key(dimension, read))
    if isinstance(grader, Python):
        # Made-up values are no help here: a function that looks a value up fails them all alike.
        if before and before[0] is not None:
            return before
        found = grader.grade(trace, dimension, hidden)
        return before if before and found[1] == DEPENDS else found
    findings = _by_guesses(dimension, trace, hidden)
    if before:
        return next((finding for finding in findings if finding[0] == before[0]), before)
    first = next(findings)
    return first if all(share == first[0] for share, _ in findings) else (None, DEPENDS)


def _grader(dimension: Dimension) -> Grader:
    grader = dimension.grader
    assert grader, "a model judges this dimension"
    return grader


def _key(dimension: Dimension, read: list[Any]) -> str:
    """It includes what the grader read, so that a different answer cannot inherit the result."""
    how = dimension.model_dump(exclude={"name", "description", "invariant"}, exclude_defaults=True)
    return digest(how, read, *_grader(dimension).load())


def _safe_note(note: str, found: Found, redact: Redact) -> str:
    """Drops a note that quotes part of a private value, which no pattern would recognise."""
    for stand_in, value in sorted(found.items(), key=lambda item: -len(item[1])):
        note = note.replace(value, stand_in)
    note = one_line(redact(note), LONGEST_NOTE)
    text = STAND_IN.sub(" ", note).casefold()
    for value in map(str.casefold, found.values()):
        pieces = [re.escape(value[n : n + 4]) for n in range(max(len(value) - 3, 1))]
        pieces += [rf"\b{word}\b" for word in re.findall(r"\w{3,}", value)]
        digits = re.sub(r"\D", "", value)  # the function may have taken a number's spaces out
        pieces += [digits[n : n + 4] for n in range(len(digits) - 3)]
        if re.search("|".join(pieces), text):
            return f"{FAILED}its reason holds a private value" if FAILED in note else TURNS_ON
    return note


def _by_guesses(dimension: Dimension, trace: Trace, hidden: set[str]) -> Iterator[Finding]:
    """Grades with each guess at the redacted values, and puts the stand-ins back in the note."""
    grader = _grader(dimension)
    for guess in guesses(hidden, trace.shapes, _sought(grader, trace)):
        share, note = grader.grade(filled(trace, guess), dimension)
        for stand_in, value in guess.items():
            note = note.replace(value, stand_in)
        yield share, note


def filled(trace: Trace, values: Mapping[str, str]) -> Trace:
    return swapped(trace, lambda stand_in: values.get(stand_in, stand_in))


def _sought(grader: Grader, trace: Trace) -> list[str]:
    """Text that the grader looks for, and that a redacted value might hold."""
    texts, patterns = grader.sought(trace)
    return [text for text in texts if not _is_kept(text)] + [
        text
        for pattern in patterns
        for text in spelled_by(pattern)
        if not (text in pattern.replace("\\", "") and _is_kept(text))
    ]


@lru_cache(1024)
def _is_kept(text: str) -> bool:
    """Whether it is a whole address or phone number. One in the rubric is never redacted."""
    return bool(re.search(rf"\[(?:{EMAIL}|{PHONE})_", Redactor().text(text)))
