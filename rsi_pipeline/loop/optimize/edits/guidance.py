"""Adds guidance for each of a validator's codes, from the training cases that have it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import dspy
import regex

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_text, whole_line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.core.workspace import Files, files_after, files_in, original, targets
from rsi_pipeline.loop.judge.graders.validator import Validator
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.loop.optimize.race import ON_OWN_ROWS

ROWS_FOR_A_CODE = 8
LEAST_SUBJECTS, EXAMPLES, MOST_LINES, LONGEST = 2, 2, 6, 300
WORD = r"[\p{L}\p{M}]+"


class WriteGuidance(dspy.Signature):
    """An agent mends files that a validator rejects, and keeps failing on one kind of violation.
    Compare the faulty lines with the right lines, and tell the agent exactly which characters or
    lines to add or remove. Do not copy words from the examples."""

    violation: str = dspy.InputField()
    examples: list[dict[str, Any]] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One or two short sentences, addressed to the agent.")


def drafts(brief: Brief) -> list[Draft]:
    """Several wordings for each code that the agent fails on, once in a search."""
    problem, dimension, wordings = brief.problem, brief.dimension, brief.problem.settings.wordings
    if not brief.is_first or not isinstance(dimension.grader, Validator):
        return []
    failed = {result.asked.id: result.rollout for result in brief.failures if result.rollout}
    # Graders overlap, so a failure that guidance answers shows in other dimensions too.
    answered = [result.asked.id for result in brief.seen if result.fails(dimension.name)]
    covers = {(row, d.name) for row in answered for d in problem.rubric.dimensions}
    found, usable = [], [row for row in problem.rows.train if dimension.applies(row)]
    for code, rows in traces_by_code(usable).items():
        if failures := [failed[row.id] for row in rows if row.id in failed]:
            lines = [partial(_write, brief, code, failures, n) for n in range(wordings)]
            example = _worked_example(code, failures)
            if wordings > 1 and example and not problem.history.has_lost(example):
                lines[-1] = partial(brief.rule, example)
            found += [Draft([line], ON_OWN_ROWS, rows[:ROWS_FOR_A_CODE], covers) for line in lines]
    return found


def traces_by_code(traces: Iterable[Trace]) -> dict[str, list[Trace]]:
    """The traces with one code to fix. A code that only one subject has may be private data."""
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


def _write(brief: Brief, code: str, failures: list[Trace], sample: int) -> Rule:
    shown, examples = examples_for(sample, failures, EXAMPLES), []
    for failure in shown:
        before = files_in(failure.input) or {}
        faulty, made = _changed_lines(before, files_after(failure))
        example = {"faulty_lines": faulty, "the_agents_wrong_result": made or "(no change)"}
        if right := original(failure):
            faulty, fixed = _changed_lines(before, right)
            example |= {"faulty_lines": faulty, "right_lines": fixed}
        examples.append(example)
    inputs = {"violation": targets(shown[0])[0].message, "examples": examples}
    if not (text := brief.ask(WriteGuidance, inputs, sample)["instruction"].strip()):
        raise BadReply("the guidance is empty")
    return brief.rule(f"{code}: {whole_line(text)}")


def _worked_example(code: str, failures: list[Trace]) -> str | None:
    """The fix that an original file shows, with its words masked. It needs no model."""
    for failure in failures:
        if right := original(failure):
            faulty, fixed = _changed_lines(files_in(failure.input) or {}, right)
            was, now = (regex.findall(WORD, " ".join(x).casefold()) for x in (faulty, fixed))
            common = set(was) & set(now)
            sides = ([_masked(line, common) for line in side] for side in (faulty, fixed))
            text = "For example, {} must become {}.".format(*map(as_text, sides))
            if faulty != fixed and len(text) <= LONGEST:
                return f"{code}: {text}"
    return None


def _masked(line: str, hidden: set[str]) -> str:
    line = regex.sub(WORD, lambda word: "text" if word[0].casefold() in hidden else word[0], line)
    return re.sub(r"\btext(?:[ ,'-]+text\b)+", "text", line)


def _changed_lines(before: Files, after: Files) -> tuple[list[str], list[str]]:
    """The first change, before and after. An addition or a removal comes with its neighbours."""
    for name, text in before.items():
        old, new = text.splitlines(), after.get(name, "").splitlines()
        for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                edge = int(kind != "replace")
                return _excerpt(old, start, end, edge), _excerpt(new, first, last, edge)
    return [], []


def _excerpt(lines: list[str], start: int, end: int, edge: int) -> list[str]:
    return [line[:LONGEST] for line in lines[max(start - edge, 0) : end + edge][:MOST_LINES]]
