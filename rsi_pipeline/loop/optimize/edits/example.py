"""Adds an example that is made up, for a mistake that is easier to show than to describe."""

from functools import partial
from typing import Any

import dspy

from rsi_pipeline._util.text import shorten, whole_line
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.edits.insert import following
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft

OPENING = 600  # characters of the prompt, which show its language and its voice


class MakeUpExample(dspy.Signature):
    """An agent keeps making one mistake. Make up one new, short case of the same kind, with other
    words and details than the failures have, and show the right answer to it. Use the language of
    the instructions, and no braces."""

    instructions_begin: str = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    example: str = dspy.OutputField(
        desc="One sentence in the form 'For example, if the input is ..., the right answer is ...'."
    )


def drafts(brief: Brief) -> list[Draft]:
    return [Draft([partial(_write, brief)])] if is_due(brief) and brief.room else []


def is_due(brief: Brief) -> bool:
    """An example is one of four wordings or more."""
    return not brief.problem.is_judge and brief.problem.settings.wordings > 3


def _write(brief: Brief) -> Rule:
    inputs = {"instructions_begin": shorten(brief.prompt, OPENING)}
    return following(brief, whole_line(brief.in_its_voice(MakeUpExample, inputs, 0, brief.prompt)))
