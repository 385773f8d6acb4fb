"""Adds a line to the section where it belongs, in the manner of its neighbours."""

from contextlib import suppress
from functools import partial
from typing import Any

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import one_line, whole_line
from rsi_pipeline._util.words import word_count
from rsi_pipeline.core.lines import Line, marker_of, section_starts
from rsi_pipeline.core.records import Rule
from rsi_pipeline.core.template_syntax import logic_in
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.failures import gist
from rsi_pipeline.loop.optimize.likeness import most_like

LONG = 8  # lines. A shorter prompt has no sections to choose among
NEIGHBOURS, WORDINGS = 4, 2
FEWEST_WORDS = 3  # unless its neighbours are as short
BARE = "it adds a bare answer, and no instruction"
OPENING, GIST = 80, 400  # characters of a section's first line, and of a failure


class WriteLine(dspy.Signature):
    """An agent fails because its instructions lack a line. Write the missing line, in the language
    and the style of the other lines. It must give the right answer that the feedback asks for, in
    all such cases and not only in these. Do not copy names or sentences from the failures."""

    other_lines: list[str] = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    missing_line: str = dspy.OutputField(desc="One line.")


class ChooseSection(dspy.Signature):
    """An agent's instructions need a new line on the topic of these failures. Choose the section
    that is about that topic."""

    headings: list[str] = dspy.InputField()
    failures: list[str] = dspy.InputField()
    heading: str = dspy.OutputField(desc="One of the headings, copied exactly.")


def drafts(brief: Brief) -> list[Draft]:
    if len(anchors(brief)) < LONG:
        return []
    return [Draft([partial(_write, brief, n)]) for n in range(min(WORDINGS, brief.room - 1))]


def following(brief: Brief, text: str) -> Rule:
    """Puts a new line after the one that is most like it, in the section for the issue."""
    if len(anchors(brief)) < LONG:
        return brief.rule(text)
    lines = _section(brief, text)
    line = lines[most_like([each.text for each in lines], [text])[0]]
    return brief.rule(text, after=line.text, near=line.number)


def _write(brief: Brief, sample: int) -> Rule:
    is_small = brief.problem.gateway.models.proposer.is_local
    others = [line.text for line in _section(brief)[: NEIGHBOURS if is_small else None]]
    text = brief.in_its_voice(WriteLine, {"other_lines": others}, sample, " ".join(others))
    text = whole_line(text)
    text = text[len(marker_of(text)) :]
    if word_count(text) < min(FEWEST_WORDS, *map(word_count, others)):
        raise BadReply(BARE)
    return following(brief, text)


def _section(brief: Brief, *written: str) -> list[Line]:
    """The proposer's choice, or else the section of the line that is most like the failures."""
    lines, starts = anchors(brief), section_starts(brief.prompt)
    sections = map_reduce(lines, lambda line: line.section)
    openings = {
        one_line(brief.prompt[starts[n] :].partition("\n")[0], OPENING): n for n in sections
    }
    gists = [gist(brief.dimension, result) for result in brief.typical[:NEIGHBOURS]]
    inputs = {"headings": list(openings), "failures": [one_line(text, GIST) for text in gists[:2]]}
    with suppress(BadReply, CallFailed):
        chosen = brief.ask(ChooseSection, inputs, 0, choices={"heading": list(openings)})["heading"]
        if chosen in openings:
            return sections[openings[chosen]]
    return sections[lines[most_like([line.text for line in lines], written or gists)[0]].section]


def anchors(brief: Brief) -> list[Line]:
    """Not a line that opens a list, nor one that a template sends only sometimes."""
    start, end = logic_in(brief.prompt) or (0, 0)
    lines = [line for line in brief.open_lines if not (line.describes or start <= line.start < end)]
    return [line for line in lines if not line.text.endswith((":", "\uff1a"))]
