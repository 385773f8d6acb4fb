"""Runs a program on the files before and after the agent's edit, and compares its reports."""

import os
import posixpath
import re
import subprocess
import sys
from collections import Counter
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, PrivateAttr

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_data, one_line
from rsi_pipeline.config.settings import Command
from rsi_pipeline.core.records import Trace, Turn
from rsi_pipeline.core.workspace import Files, Violation, files_after, files_in, laid_out, targets
from rsi_pipeline.loop.judge.graders.base import LONGEST_NOTE, Finding, Grader, Target, work_in
from rsi_pipeline.loop.judge.graders.reports import violations_in


class Validator(Grader):
    """A program that checks the files, before and after."""

    key = "validator"
    is_slow = True

    command: Command
    """Prints SARIF or JSON. `{files}` is the files to check, and `{here}` this file's folder."""
    include: str = "*"
    """The files that it is given, as a pattern such as `*.md`."""
    results: str = ""
    """For JSON: the dotted path to the list of violations."""
    keys: dict[Literal["file", "code", "line", "message"], str] = {}
    """For JSON: the dotted path to each of these in a violation, if it has no usual name."""
    timeout_seconds: PositiveFloat = 60
    _here: Path = PrivateAttr(Path())

    def model_post_init(self, context: Any) -> None:
        self._here = context["file"].parent if context else Path()

    def placed(self, command: list[str]) -> list[str]:
        return [word.replace("{here}", str(self._here)) for word in command]

    def grade(self, trace: Trace, target: Target) -> Finding:
        """The agent must fix the violations that the input names, or all if it names none."""
        if (before := files_in(trace.input)) is None:
            return None, "The component's input has nothing to check against."
        after = files_after(trace)
        try:
            old, new = report(self, before), report(self, after)
        except CallFailed as error:
            return None, f"The validator failed: {error}."
        named = targets(trace)
        if absent := [t for t in named if not any(_is(t, violation) for violation in old)]:
            violation = absent[0].but(message="")
            return None, f"Before the edit, the validator does not report {violation}."
        aimed = [v for v in old if not named or any(_is(t, v) for t in named)]
        if gone := [v.file for v in aimed if v.file in before and v.file not in after]:
            return 0, f"It deleted the file. That was {gone[0]}."
        stayed, added = compared(old, new, before, after)
        left = list((Counter(stayed) - (Counter(old) - Counter(aimed))).elements())
        if not (left or added):
            return 1, "The target is gone, and no violation was added."
        asked = ", ".join(sorted({v.code for v in left or aimed})) or "the file"
        head = "It did not mend" if left else "It added a violation while mending"
        told = [f"Still there: {v}." for v in left] + [f"New: {v}." for v in added]
        return 0, one_line(" ".join([f"{head} {asked}.", *told]), LONGEST_NOTE)

    def faults(self, note: str, offered: str) -> list[str]:
        if found := re.match(r"It did not mend ([\w./@-]+)\. ", note):
            return [f"Does not mend {found[1]}"]
        return ["Adds a violation while mending another"] * note.startswith("It added")

    def applies(self, trace: Trace, target: Target) -> bool:
        return bool(target.component) or files_in(trace.input) is not None

    def scores(self, turn: Turn) -> bool:
        return False

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        return work_in(trace)

    def grades_conduct(self) -> bool:
        return True


def is_checked(validator: Validator, name: str) -> bool:
    """Hidden files are left out, since an agent could silence the validator with a config file."""
    return fnmatchcase(name, validator.include) and "/." not in f"/{posixpath.normpath(name)}"


def report(validator: Validator, files: Files) -> list[Violation]:
    """Runs the validator on the files. Raises CallFailed if it gives no report."""
    given = {name: text for name, text in files.items() if is_checked(validator, name)}
    if not given:
        return []
    names = [f"./{name}" for name in given]  # so that no name is taken for an option
    command = validator.placed(validator.command)
    command = [w for word in command for w in (names if word == "{files}" else [word])]
    with laid_out(given) as folder:
        done = run(validator, command, folder, "command")
    text = done.stdout.strip() or done.stderr.strip()
    if not (done.stdout.strip() or done.returncode) and as_data(text) is text:
        return []
    try:
        found = violations_in(text, validator.results, validator.keys)
    except (ValueError, TypeError, KeyError) as error:
        said = one_line(str(error) if done.stdout.strip() else text or "nothing")
        raise CallFailed(
            f"it exited with {done.returncode}, and no SARIF or JSON ({said})"
        ) from None
    if done.returncode and not found:
        raise CallFailed(f"it exited with {done.returncode}, and named no violation")
    only = next(iter(given)) if len(given) == 1 else ""
    return [v.but(file=_relative(v.file or only, folder)) for v in found]


def run(
    validator: Validator, command: list[str], folder: Path, setting: str
) -> "subprocess.CompletedProcess[str]":
    """Also finds programs in rsi's own environment, which may not be on PATH."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=validator.timeout_seconds,
        )
    except subprocess.TimeoutExpired:
        raise CallFailed(f"it took over {validator.timeout_seconds:g} seconds") from None
    except OSError as error:
        raise RsiError(
            f"The validator {command[0]} cannot start: {error.strerror}. "
            f"Install it, or mend `{setting}`."
        ) from error


def _relative(name: str, folder: Path) -> str:
    return posixpath.normpath(name.rpartition(f"{folder}/")[2])


def compared(
    old: list[Violation], new: list[Violation], before: Files, after: Files
) -> tuple[list[Violation], list[Violation]]:
    """The old violations that stayed, and the new ones that were added.

    A violation has stayed only if an old one has its file and code, on the line that it came from.
    Comparing counts would miss an edit that swaps one violation for another.
    """
    origins = {
        name: _origins(before.get(name, ""), after.get(name, "")) for name in {v.file for v in new}
    }
    unmatched, stayed, added = list(old), [], []
    # Violations on unchanged lines are matched first, since each has only one possible origin.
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
