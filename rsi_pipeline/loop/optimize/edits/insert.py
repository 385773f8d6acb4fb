"""Adds a line to the section where it belongs, in the manner of its neighbours."""

from functools import partial
from typing import Any

import dspy

from rsi_pipeline._util.text import whole_line
from rsi_pipeline.core.lines import Line, marker_of
from rsi_pipeline.core.records import Rule
from rsi_pipeline.core.template_syntax import logic_in
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.failures import gist
from rsi_pipeline.loop.optimize.likeness import most_like

LONG = 8  # lines. A shorter prompt has no sections to choose among
NEIGHBOURS, WORDINGS = 4, 2


class WriteLine(dspy.Signature):
    """An agent fails because its instructions lack a line. Write the missing line, in the language
    and the style of the other lines. It must give the right answer that the feedback asks for, on
    new cases too. Do not copy names or sentences from the failures."""

    other_lines: list[str] = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    missing_line: str = dspy.OutputField(desc="One line.")


def drafts(brief: Brief) -> list[Draft]:
    if len(_anchors(brief)) < LONG:
        return []
    return [Draft([partial(_write, brief, n)]) for n in range(min(WORDINGS, brief.room - 1))]


def following(brief: Brief, text: str) -> Rule:
    """Puts a new line after the one that is most like it and its failures."""
    if len(lines := _anchors(brief)) < LONG:
        return brief.rule(text)
    line = lines[most_like([each.text for each in lines], [text, *_gists(brief)[:1]])[0]]
    return brief.rule(text, after=line.text, near=line.number)


def _write(brief: Brief, sample: int) -> Rule:
    lines = _anchors(brief)
    nearest = lines[most_like([line.text for line in lines], _gists(brief))[0]]
    section = [line for line in lines if line.section == nearest.section]
    section.sort(key=lambda line: abs(line.number - nearest.number))
    is_small = brief.problem.gateway.models.proposer.is_local
    others = [line.text for line in sorted(section[: NEIGHBOURS if is_small else None], key=_start)]
    text = whole_line(
        brief.in_its_voice(WriteLine, {"other_lines": others}, sample, " ".join(others))
    )
    return following(brief, text[len(marker_of(text)) :])


def _start(line: Line) -> int:
    return line.start


def _anchors(brief: Brief) -> list[Line]:
    """Not a line that opens a list, nor one that a template sends only sometimes."""
    start, end = logic_in(brief.prompt) or (0, 0)
    lines = [line for line in brief.open_lines if not (line.describes or start <= line.start < end)]
    return [line for line in lines if not line.text.endswith((":", "\uff1a"))]


def _gists(brief: Brief) -> list[str]:
    return [gist(brief.dimension, result) for result in brief.typical[:NEIGHBOURS]]
