"""Guidance for each of a validator's codes, from the training cases that have it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

import dspy
import regex

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_text, whole_line
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.workspace import Files, files_after, files_in, original, targets
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

LEAST_SUBJECTS, EXAMPLES, MOST_LINES, LONGEST = 2, 2, 6, 300
WORD = r"[\p{L}\p{M}]+"


class WriteGuidance(dspy.Signature):
    """An agent mends files that a validator rejects, and keeps failing on one kind of violation.
    Compare the faulty lines with the right lines, and tell the agent exactly which characters or
    lines to add or remove. Do not copy words from the examples."""

    violation: str = dspy.InputField()
    examples: list[dict[str, Any]] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One or two short sentences, addressed to the agent.")


def traces_by_code(traces: Iterable[Trace]) -> dict[str, list[Trace]]:
    """Those with one code to mend. A code that one subject alone has may be that subject's data."""
    found: dict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        codes = {violation.code for violation in targets(trace)}
        if len(codes) == 1 and re.fullmatch(r"[\w./@-]{1,60}", code := codes.pop()):
            found[code].append(trace)
    return {
        code: own
        for code, own in sorted(found.items())
        if len({trace.subject for trace in own}) >= LEAST_SUBJECTS
    }


def write_guidance(gateway: Gateway, failures: list[Trace], scope: str, sample: int) -> str:
    start, examples = sample * EXAMPLES % len(failures), []
    for failure in (failures[start:] + failures[:start])[:EXAMPLES]:
        before = files_in(failure.input) or {}
        faulty, made = _changed_lines(before, files_after(failure))
        example = {"faulty_lines": faulty, "the_agents_wrong_result": made or "(no change)"}
        if right := original(failure):
            faulty, mended = _changed_lines(before, right)
            example |= {"faulty_lines": faulty, "right_lines": mended}
        examples.append(example)
    inputs = {"violation": targets(failures[start])[0].message, "examples": examples}
    call: dict[str, Any] = {"temperature": 0.9 if sample else 0, "sample": sample, "scope": scope}
    if not (text := ask(gateway, "proposer", WriteGuidance, inputs, **call)["instruction"].strip()):
        raise BadReply("the guidance is empty")
    return whole_line(text)


def worked_example(failures: list[Trace]) -> str | None:
    """What an original shows, without its words. It costs nothing, and cannot be misworded."""
    for failure in failures:
        if right := original(failure):
            faulty, mended = _changed_lines(files_in(failure.input) or {}, right)
            was, now = (regex.findall(WORD, " ".join(x).casefold()) for x in (faulty, mended))
            common = set(was) & set(now)
            sides = ([_masked(line, common) for line in side] for side in (faulty, mended))
            text = "For example, {} must become {}.".format(*map(as_text, sides))
            if faulty != mended and len(text) <= LONGEST:
                return text
    return None


def _masked(line: str, hidden: set[str]) -> str:
    line = regex.sub(WORD, lambda word: "text" if word[0].casefold() in hidden else word[0], line)
    return re.sub(r"\btext(?:[ ,'-]+text\b)+", "text", line)


def _changed_lines(before: Files, after: Files) -> tuple[list[str], list[str]]:
    """The first change, as it was and as it became. A line that is only added needs a neighbour."""
    for name, text in before.items():
        old, new = text.splitlines(), after.get(name, "").splitlines()
        for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                edge = int(kind != "replace")
                was, now = (
                    old[max(start - edge, 0) : end + edge],
                    new[max(first - edge, 0) : last + edge],
                )
                return [line[:LONGEST] for line in was[:MOST_LINES]], [
                    line[:LONGEST] for line in now[:MOST_LINES]
                ]
    return [], []
