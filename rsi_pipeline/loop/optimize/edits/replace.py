"""Rewrites a blamed line, with as few changes as will do."""

import re
from collections import Counter
from functools import partial
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_text, pick, strings, whole_line
from rsi_pipeline._util.words import word_count
from rsi_pipeline.core.lines import STOPS, Line, laid_out_as, marker_of
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.judge.graders.actions import Actions
from rsi_pipeline.loop.judge.graders.check import Check
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.edits.insert import BARE, FEWEST_WORDS
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft

REWRITES, LEAST_SUBJECTS = 2, 3
NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
WHOLE = r"(?<![A-Za-z\d_]){}(?![A-Za-z\d_]|[.,:]\d)"


class RewriteLine(dspy.Signature):
    """One line of an agent's instructions leads it into these failures. Correct the line, so that
    it leads to the right answers. Change as few words as you can, and keep its language, its style
    and its placeholders. Do not copy names or sentences from the failures."""

    line: str = dspy.InputField()
    conflicts_with: str = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    corrected_line: str = dspy.OutputField(desc="The whole line, corrected.")


def drafts(brief: Brief) -> list[Draft]:
    """A line that is only suspected gets one rewrite, which races against the other kinds."""
    if not (suspects := brief.suspects):
        return []
    if not brief.is_sure:
        return [Draft([partial(_rewritten, brief, suspects[0], 0)])][: brief.room - 1]
    swaps = [
        partial(brief.instead_of, line, text)
        for line in suspects
        if (text := _swapped(brief, line))
    ]
    rewrites = [
        [partial(_rewritten, brief, line, sample) for line in suspects]
        for sample in range(REWRITES - bool(swaps))
    ]
    return [Draft(lines, covers=brief.own) for lines in (swaps, *rewrites) if lines]


def _rewritten(brief: Brief, line: Line, sample: int) -> Rule:
    blamed = brief.target.blame.lines if brief.target.blame else []
    other = next((each.text for each in blamed if each.contradicted), None)
    inputs = {"line": whole_line(line.text), "conflicts_with": other}
    text = whole_line(brief.in_its_voice(RewriteLine, inputs, sample, line.text))
    text = text[len(marker_of(text)) :]
    more = text.removeprefix(whole_line(line.text))
    if line.text[-1] in STOPS and 0 < word_count(more) < FEWEST_WORDS and more != text:
        raise BadReply(BARE)
    return brief.instead_of(line, laid_out_as(line.text, text))


def _swapped(brief: Brief, line: Line) -> str | None:
    """Where code knows the right value, and the line has the wrong one, no model is needed."""
    pairs = Counter(pair for result in brief.typical for pair in set(_values(brief, result)))
    for (given, wanted), subjects in pairs.most_common():
        found = list(re.finditer(WHOLE.format(re.escape(given)), line.text))
        if subjects >= LEAST_SUBJECTS and len(found) == 1 and given not in ("", wanted):
            return line.text[: found[0].start()] + wanted + line.text[found[0].end() :]
    return None


def _values(brief: Brief, result: Result) -> list[tuple[str, str]]:
    """Each value that the agent gave, with the right one."""
    grader, trace = brief.dimension.grader, result.rollout
    if trace and isinstance(grader, Actions):
        mistakes = grader.mistakes(trace)
        wrong = [each for m in mistakes for each in m.differences if each.wanted is not None]
        missed = [m.action.name for m in mistakes if m.action and not m.call]
        tools = [
            (m.call.name, name) for m in mistakes if m.call and not m.action for name in missed
        ]
        return [*((as_text(each.given), as_text(each.wanted)) for each in wrong), *tools]
    if not (trace and isinstance(grader, Check) and grader.kind in ("equals", "contains")):
        return []
    answer, right = (
        as_text(pick(trace.output, brief.dimension.output)),
        strings(grader.expected(trace)),
    )
    if grader.kind == "equals":
        return [(answer.strip(), wanted) for wanted in right]
    # A longer answer has the wrong value in the form of the right one, such as "14 days".
    forms = {w: NUMBER.pattern.join(map(re.escape, NUMBER.split(w))) for w in right}
    return [(given, w) for w in right for given in re.findall(WHOLE.format(forms[w]), answer)]
