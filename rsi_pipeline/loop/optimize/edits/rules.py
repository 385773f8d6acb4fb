"""Adds a rule that a model writes from the issue's failures."""

from functools import partial
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import one_line, whole_line
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.edits import example
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft

FAILED_EDITS_SHOWN, FAILED_EDIT_CHARACTERS = 3, 300


class WriteRule(dspy.Signature):
    """An agent keeps making one mistake. Write one new instruction for its prompt that stops it.
    Say exactly what to do and when, so that it works on new cases. Do not repeat the prompt.
    Do not copy names, numbers or sentences from the failures."""

    prompt: str = dspy.InputField()
    did_not_help: list[str] = dspy.InputField()
    mistake: str = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    good_output: str = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One or two short sentences, addressed to the agent.")


# A small model writes long rules badly. Any other model may write a paragraph.
WriteFullRule = WriteRule.with_updated_fields(
    "instruction",
    desc="One paragraph in the prompt's language, addressed to the agent: as long as it takes to "
    "say when the instruction applies, what to do, and any exception.",
)
# Told that it writes for an agent, a model instructs the agent that the judge reads about.
WriteGuidance = WriteRule.with_instructions(
    "A judge grades an assistant's work, and keeps making one mistake: it disagrees with people. "
    "Write one new instruction for the judge's prompt that stops it. Say what to look for, and "
    "which grade to give then. Do not copy names, numbers or sentences from the failures."
).with_updated_fields("instruction", desc="One or two short sentences: 'If ..., give ...'.")


def drafts(brief: Brief) -> list[Draft]:
    """They take the room that the other kinds leave."""
    room = max(brief.room - example.is_due(brief), 1)
    return [Draft([partial(write_rule, brief, sample)]) for sample in range(room)]


def write_rule(brief: Brief, sample: int) -> Rule:
    return brief.rule(brief.without_copies(partial(_ask, brief, sample)))


def _ask(brief: Brief, sample: int, avoid: list[str] | None, view: int) -> str:
    problem, issue, dimension = brief.problem, brief.target.issue, brief.dimension
    lost = [a.text for a in problem.history.lost if a.issue_id == issue.id][-FAILED_EDITS_SHOWN:]
    inputs = {
        "prompt": brief.prompt,
        "did_not_help": [one_line(text, FAILED_EDIT_CHARACTERS) for text in lost] or None,
        "mistake": issue.summary,
        "failures": brief.examples(brief.failures, sample, view),
        "good_output": f"{dimension.name}: {dimension.description}",
        "do_not_use": avoid,
    }
    task = WriteRule if problem.gateway.models.proposer.is_local else WriteFullRule
    answer = brief.ask(
        WriteGuidance if problem.is_judge else task, inputs, sample, shared=["prompt"]
    )
    if not (line := whole_line(answer["instruction"]).removeprefix("- ")):
        raise BadReply("the rule is empty")
    return line
