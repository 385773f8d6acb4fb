"""What the lines about arguments and about the choice of a tool have in common."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.languages import language_of
from rsi_pipeline._util.text import shorten, whole_line
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.optimize.aspects import BY_ASPECT
from rsi_pipeline.loop.optimize.edits.insert import following
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.race import Aspect
from rsi_pipeline.models.tasks import Task

LEAST_SUBJECTS, MOST_LINES, EXAMPLES = 3, 6, 6
SAMPLE_CHARACTERS = 400
OWN_WORDS = "Argument Optional quotes YYYY-MM-DD"  # the guards must not take these for a user's


class Translate(dspy.Signature):
    """Translate advice for an agent into the language of the other text. Leave values in quotes,
    and the names of tools and arguments, exactly as they are."""

    text_in_the_language: str = dspy.InputField()
    advice: str = dspy.InputField()
    translation: str = dspy.OutputField()


def is_common(rows: Collection[Trace]) -> bool:
    return len({row.subject for row in rows}) >= LEAST_SUBJECTS


def draft_of(
    brief: Brief, aspect: Aspect, rows: list[Trace], lines: Sequence[Callable[[], Rule]]
) -> Draft:
    covers = {(row.id, brief.dimension.name) for row in rows}
    return Draft(lines, BY_ASPECT, rows, covers, aspect)


def places_for(brief: Brief, places: Collection[str]) -> list[Line | None]:
    """The descriptions there that may change. Without any, None stands for the prompt."""
    found: list[Line | None] = [line for line in brief.open_lines if line.describes in places]
    return found or [None]


def placed(brief: Brief, line: Line | None, text: str) -> Rule:
    """After a description, or in the prompt, and in the language that is used there."""
    # One description is too short to tell a language by.
    around = "\n".join(brief.problem.descriptions.values()) if line else brief.prompt
    if (language := language_of(around)) != "en":
        inputs = {"text_in_the_language": shorten(around, SAMPLE_CHARACTERS), "advice": text}
        text = whole_line(brief.ask(Translate, inputs, 0)["translation"])
        if not text or text == inputs["advice"]:
            raise BadReply(f"it was not translated into the prompt's language ({language})")
        if not all(value in text for value in re.findall('"([^"]+)"', inputs["advice"])):
            raise BadReply("its translation changed a value")
    return brief.appended(line, text) if line else following(brief, text)


def written(brief: Brief, task: Task, shown: dict[str, Any], sample: int) -> str:
    def write(_: int, avoid: list[str] | None) -> str:
        return whole_line(brief.ask(task, shown | {"do_not_use": avoid}, sample)["instruction"])

    return brief.until_allowed(write)
