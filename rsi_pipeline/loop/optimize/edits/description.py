"""Rewrites the description of a tool, or of a parameter, that the failures turn on."""

from collections import Counter
from functools import partial
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.failures import gist
from rsi_pipeline.loop.optimize.likeness import most_like

OFFERED = 30  # descriptions


class ChooseDescription(dspy.Signature):
    """An agent fails when it chooses a tool, or fills in a parameter. Find the description that is
    too vague to prevent that."""

    descriptions: dict[str, str] = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    place: str = dspy.OutputField(desc="The key of that description, or none.")


class RewriteDescription(dspy.Signature):
    """The description of this tool or parameter is too vague to prevent these failures. Rewrite it,
    so that it says when to use it and in what form. Keep what it says already, and its language.
    Do not copy names or sentences from the failures."""

    name: str = dspy.InputField()
    description: str = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    new_description: str = dspy.OutputField(desc="At most two sentences longer than the old one.")


def drafts(brief: Brief) -> list[Draft]:
    """Where expected calls show the wrong argument, `arguments` rewrites its description."""
    calls = Counter(c.name for r in brief.typical if r.rollout for c in r.rollout.own_calls)
    lines = [line for line in brief.open_lines if line.describes]
    notes = " ".join(
        [*brief.target.diagnoses, *(gist(brief.dimension, r) for r in brief.typical[:3])]
    )
    is_named = any(line.describes in notes for line in lines)
    if not (lines and brief.room > 1 and (calls or is_named)):
        return []
    texts = [f"{line.describes} {line.text}" for line in lines]
    offered = [lines[n] for n in sorted(most_like(texts, [notes, *calls])[:OFFERED])]
    return [Draft([partial(_write, brief, offered)])]


def _write(brief: Brief, lines: list[Line]) -> Rule:
    by_place = {line.describes: line for line in lines}
    inputs = {
        "descriptions": {place: line.text for place, line in by_place.items()},
        "diagnoses": list(brief.target.diagnoses) or None,
        "failures": brief.examples(brief.typical, 0, brief.problem.gateway.view("proposer")),
    }
    place = brief.ask(ChooseDescription, inputs, 0, choices={"place": list(by_place)})["place"]
    if not (line := by_place.get(place)):
        raise BadReply("no description of a tool is at fault")
    about = {"name": place, "description": line.text}
    return brief.instead_of(line, brief.in_its_voice(RewriteDescription, about, 0, line.text))
