"""Grades a dimension in code, as it would be graded had nothing been redacted."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from rsi_pipeline._util.text import digest, pick, strings
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.workspace import files_in
from rsi_pipeline.loop.judge import actions, checks, path, violations
from rsi_pipeline.loop.judge.lookalikes import guesses, spelled_by
from rsi_pipeline.loop.judge.parts import has_run, narrowed
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.redaction.stand_ins import EMAIL, PHONE, stand_ins_in, swapped

Checked = dict[str, tuple[float | None, str]]
DEPENDS = "The result depends on a value that was redacted before this check could see it."
TURNS_ON = "It was checked before redaction, and the result turns on a redacted value."


def grade(dimension: Dimension, trace: Trace) -> checks.Finding:
    """Both are narrowed to the dimension's component. No note holds a redacted value."""
    read = _read(dimension, trace)
    if not (hidden := stand_ins_in(read)):
        return _by_code(dimension, trace)
    findings = _by_guesses(dimension, trace, hidden)
    if before := trace.checked.get(_key(dimension, read)):
        return next((finding for finding in findings if finding[0] == before[0]), before)
    first = next(findings)
    return first if all(share == first[0] for share, _ in findings) else (None, DEPENDS)


def before_redaction(
    rubric: Rubric, raw: Trace, redacted: Trace, found: Mapping[str, str]
) -> Checked:
    """For `Trace.checked`. `found` has the values of some stand-ins, which `raw` may hold too."""
    checked: Checked = {}
    raw = swapped(raw, lambda stand_in: found.get(stand_in, stand_in))
    for whole in rubric.dimensions:
        if whole.is_coded and checks.applies(whole, raw) and has_run(whole, raw):
            dimension, own = narrowed(whole, raw)
            if stand_ins_in(read := _read(*narrowed(whole, redacted))):
                share, _ = grade(dimension, own.but(checked={}))
                checked |= {} if share is None else {_key(dimension, read): (share, TURNS_ON)}
    return checked


def _key(dimension: Dimension, read: list[Any]) -> str:
    """With what was read, so that no other answer can inherit a result."""
    how = dimension.model_dump(exclude={"name", "description", "invariant"}, exclude_defaults=True)
    return digest(how, read)


def _read(dimension: Dimension, trace: Trace) -> list[Any]:
    if dimension.check and dimension.check.kind != "keeps_words":
        return [pick(trace.output, dimension.output), checks.expected(dimension.check, trace)]
    if dimension.limits:
        return []  # it only counts
    calls = [[call.name, call.arguments, call.result, call.error] for call in trace.tool_calls]
    has_files = files_in(trace.input) is not None
    return [trace.input, trace.reference, calls, trace.output if has_files else None]


def _by_guesses(dimension: Dimension, trace: Trace, hidden: set[str]) -> Iterator[checks.Finding]:
    """Under each guess at the values, with the stand-ins put back into the note."""
    for guess in guesses(hidden, trace.shapes, _sought(dimension, trace)):
        share, note = _by_code(dimension, swapped(trace, partial(_guessed, guess)))
        for stand_in, value in guess.items():
            note = note.replace(value, stand_in)
        yield share, note


def _guessed(guess: Mapping[str, str], stand_in: str) -> str:
    return guess.get(stand_in, stand_in)


def _sought(dimension: Dimension, trace: Trace) -> list[str]:
    """Text that the dimension looks for, and that a redacted value might hold."""
    check, calls = dimension.check, dimension.calls
    if check and check.kind in ("contains", "equals", "same_items"):
        return [text for text in strings(checks.expected(check, trace)) if not _is_kept(text)]
    patterns = [check.value] if check and check.kind == "matches" else []
    patterns += [rule.matches for rule in (*calls.forbidden, *calls.required)] if calls else []
    return [
        text
        for pattern in map(str, filter(None, patterns))
        for text in spelled_by(pattern)
        if not (text in pattern.replace("\\", "") and _is_kept(text))
    ]


@lru_cache(1024)
def _is_kept(text: str) -> bool:
    """A whole address or phone number of the rubric's is restored, so no stand-in hides it."""
    return bool(re.search(rf"\[(?:{EMAIL}|{PHONE})_", Redactor().text(text)))


def _by_code(dimension: Dimension, trace: Trace) -> checks.Finding:
    if dimension.calls:
        return path.grade_calls(dimension.calls, trace)
    if dimension.limits:
        return path.grade_limits(dimension.limits, trace)
    if dimension.actions:
        return actions.grade_actions(dimension.actions, trace)
    if dimension.validator and files_in(trace.input) is not None:
        return violations.grade_files(dimension.validator, trace)
    if dimension.check and checks.expected(dimension.check, trace) is not None:
        return checks.run_check(dimension.check, pick(trace.output, dimension.output), trace)
    return None, "The component's input has nothing to check against."
