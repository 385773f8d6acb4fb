"""A kind of edit for a judge: one reviewed case for each level, to show where people draw the line.

A case is described and not quoted, since the rubric goes into git and users' words must not.
"""

from functools import partial
from typing import Any

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_text, shorten, whole_line
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.edits.kind import TRIES, Brief, Draft
from rsi_pipeline.models import limits

OPENING, MOST = "A reviewer gave level", 5


class DescribeCase(dspy.Signature):
    """A person reviewed an agent's output. Describe the case so that a judge can recognise others
    like it. Leave out its topic, and copy no names, numbers or sentences."""

    judges_instructions: str = dspy.InputField()
    case: Any = dspy.InputField()
    person_said: str = dspy.InputField()
    case_in_short: str = dspy.OutputField(
        desc="One short sentence: what the output does well or badly, that earned this level."
    )


class Generalise(dspy.Signature):
    """Shorten a description to the agent's conduct, so that it fits a case on any topic."""

    description: str = dspy.InputField()
    topics: list[str] = dspy.OutputField(desc="Its topics, products and names.")
    conduct: str = dspy.OutputField(
        desc="What it did well and badly, in 15 words with none of those."
    )


def drafts(brief: Brief) -> list[Draft]:
    """Of each level, a case on which the reviewers agree, and if possible the judge does not."""
    if not brief.is_first or OPENING in brief.prompt:
        return []
    name = brief.dimension.name
    clear = [r for r in brief.seen if len(set(r.asked.reference)) == 1 and r.rollout]
    clear.sort(key=lambda result: (result.passes(name), -len(result.scores[name].note)))
    by_level = map_reduce(clear, lambda result: result.asked.reference[0])
    levels = sorted(sorted(by_level, key=lambda level: -len(by_level[level]))[:MOST])
    lines = [partial(_write, brief, by_level[level][0]) for level in levels]
    return [Draft(lines)] if len(lines) > 1 else []


def _write(brief: Brief, result: Result) -> Rule:
    def describe(view: int) -> str:
        inputs = {
            "judges_instructions": brief.prompt,
            "case": shorten(as_text(result.asked.input), view),
            "person_said": result.scores[brief.dimension.name].note,
        }
        return whole_line(brief.ask(DescribeCase, inputs, 0)["case_in_short"])

    text = limits.within(brief.problem.gateway.view("proposer"), describe)
    # A small model that still sees the case repeats its words, even if told to avoid them.
    # Only its likeliest answer is taken, since a sampled one may turn blame into praise.
    users = brief.guards.user_data
    for _ in range(TRIES):
        if not (users.copied(text) or users.may_name(text)):
            break
        text = whole_line(brief.ask(Generalise, {"description": text}, 0)["conduct"])
    if not text:
        raise BadReply("the description is empty")
    if users.may_name(text):
        raise BadReply("the description may hold a user's name")
    return brief.rule(f"{OPENING} {result.asked.reference[0]} to a case like this: {text}")
