"""A logged prompt is the team's text, and what the agent's code put into it for one run."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.template_syntax import PLACEHOLDER, fixed_parts, logic_in

NEVER = datetime.min.replace(tzinfo=UTC)
FEW_EDITS = 4
SHARED = 0.8  # a line that this share of the subjects got counts as the team's
ALIKE = 0.5  # alike prompts have this share of the shorter one's words in common


def time_of(trace: Trace) -> datetime:
    return trace.time or NEVER


def varies(in_order: Iterable[Trace]) -> bool:
    """Whether their prompt changes more often than people would edit it."""
    return sum(a.prompt != b.prompt for a, b in pairwise(in_order)) > FEW_EDITS


def shared_lines(traces: Collection[Trace]) -> set[str]:
    held = {(trace.subject, line) for trace in traces for line in str(trace.prompt).splitlines()}
    enough = SHARED * len({trace.subject for trace in traces})
    return {line for line, n in Counter(line for _, line in held).items() if n >= enough}


def only(lines: Collection[str], prompt: str) -> str:
    return "\n".join(line for line in prompt.splitlines() if line in lines)


def lines_of(prompts: Iterable[str]) -> set[str]:
    return {line.strip() for prompt in prompts for line in prompt.splitlines()}


def holds(template: str, logged: str, *, by_line: bool = False) -> bool:
    """Whether `logged` contains the filled template. `by_line` allows text between its lines."""
    text, at = "".join(logged.split()), 0
    for piece in _pieces(template, by_line):
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


@lru_cache(128)
def _pieces(template: str, by_line: bool) -> list[str]:
    start, end = logic_in(template) or (0, 0)  # no run is sent every branch
    parts = [*fixed_parts(template[:start]), *fixed_parts(template[end:])]
    parts = [line for part in parts for line in part.splitlines()] if by_line else parts
    return ["".join(part.split()) for part in parts]


def are_alike(first: str, second: str) -> bool:
    """Whether they may be one prompt, filled in or edited."""
    ours, theirs = _vocabulary(first), _vocabulary(second)
    opens_alike = first.strip().partition("\n")[0] == second.strip().partition("\n")[0]
    return opens_alike or len(ours & theirs) >= ALIKE * min(len(ours), len(theirs))


@lru_cache(256)
def _vocabulary(prompt: str) -> set[str]:
    return set(words(prompt).split())


@lru_cache(256)
def patched(logged: str, old: str, new: str, *, are_filled: bool = False) -> str | None:
    """Makes in a logged prompt the change from `old`, its template, to `new`.

    None if that would take filling the template: the change touches a line that the agent's code
    filled in or left out, or brings syntax of its own.
    """
    sent, before, after = logged.split("\n"), _lines(old), _lines(new)
    blocks = _compared(before, sent).get_matching_blocks()
    places = {ours + n: theirs + n for ours, theirs, size in blocks for n in range(size)}
    syntax = r"[{}]" if re.search(r"\{\{", old) else rf"{PLACEHOLDER.pattern}|\{{[{{%#]"
    for kind, start, end, first, last in reversed(_compared(before, after).get_opcodes()):
        if kind == "equal":
            continue
        gone = [places[n] for n in range(start, end) if n in places]
        has_syntax = not are_filled and re.search(syntax, "\n".join(after[first:last]))
        if len(gone) < end - start or has_syntax:
            return None
        if not gone and start - 1 in places:
            at = places[start - 1] + 1
        elif (at := places.get(start, {0: 0, len(before): len(sent)}.get(start, -1))) < 0:
            return None
        sent = [line for n, line in enumerate(sent) if n not in gone]
        sent[at:at] = after[first:last]
    return "\n".join(sent)


def _lines(prompt: str) -> list[str]:
    return prompt.strip().replace("\r\n", "\n").split("\n")


def _compared(first: list[str], second: list[str]) -> SequenceMatcher[str]:
    ours, theirs = ([line.rstrip() for line in side] for side in (first, second))
    return SequenceMatcher(None, ours, theirs, autojunk=False)
