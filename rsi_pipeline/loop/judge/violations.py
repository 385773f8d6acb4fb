"""Compares a validator's reports from before and after the agent's edit."""

import posixpath
from collections import Counter
from difflib import SequenceMatcher

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.workspace import Files, Violation, files_after, files_in, targets
from rsi_pipeline.loop.judge.checks import Finding
from rsi_pipeline.loop.judge.reports import report
from rsi_pipeline.loop.judge.rules import Validator


def grade_files(validator: Validator, trace: Trace) -> Finding:
    """With no target named, every violation is one."""
    before, after = files_in(trace.input) or {}, files_after(trace)
    try:
        old, new = report(validator, before), report(validator, after)
    except CallFailed as error:
        return None, f"The validator failed: {error}."
    named = targets(trace)
    if absent := [t for t in named if not any(_is(t, violation) for violation in old)]:
        return None, f"Before the edit, the validator does not report {absent[0].but(message='')}."
    aimed = [v for v in old if not named or any(_is(target, v) for target in named)]
    if gone := [v.file for v in aimed if v.file in before and v.file not in after]:
        return 0, f"It deleted the file. That was {gone[0]}."
    stayed, added = compared(old, new, before, after)
    left = list((Counter(stayed) - (Counter(old) - Counter(aimed))).elements())
    if not (left or added):
        return 1, "The target is gone, and no violation was added."
    asked = ", ".join(sorted({v.code for v in left or aimed})) or "the file"
    head = f"It did not mend {asked}." if left else f"It added a violation while mending {asked}."
    told = [f"Still there: {v}." for v in left] + [f"New: {v}." for v in added]
    return 0, one_line(" ".join([head, *told]), 600)


def compared(
    old: list[Violation], new: list[Violation], before: Files, after: Files
) -> tuple[list[Violation], list[Violation]]:
    """The old violations that stayed, and the new ones that were added.

    Each new one must find an old one of its file and code, on the line that it came from. So no
    count by (file, code) can rise unseen, nor can one violation be swapped for another.
    """
    origins = {
        name: _origins(before.get(name, ""), after.get(name, "")) for name in {v.file for v in new}
    }
    unmatched, stayed, added = list(old), [], []
    # Those on untouched lines choose first: they have only one line to come from.
    for violation in sorted(new, key=lambda v: len(origins[v.file].get(v.line, ()))):
        lines = origins[violation.file].get(violation.line, [violation.line])
        same = [v for v in unmatched if (v.file, v.code) == (violation.file, violation.code)]
        if match := next((v for line in lines for v in same if v.line == line), None):
            unmatched.remove(match)
            stayed.append(match)
        else:
            added.append(violation)
    return stayed, added


def _origins(before: str, after: str) -> dict[int | None, list[int | None]]:
    """For each line after the edit, the lines that it may have been."""
    old, new = before.split("\n"), after.split("\n")
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    changed = [n for kind, start, end, *_ in blocks if kind != "equal" for n in range(start, end)]
    origins: dict[int | None, list[int | None]] = {}
    for kind, start, end, first, last in blocks:
        for n in range(first, last):
            if kind == "equal":
                origins[n + 1] = [start + n - first + 1]
            else:
                moved = [k for k in changed if old[k] == new[n]]
                origins[n + 1] = [k + 1 for k in (*moved, *range(start, end))]
    return origins


def _is(target: Violation, found: Violation) -> bool:
    same = (posixpath.normpath(target.file), target.code) == (found.file, found.code)
    return same and target.line in (None, found.line)
