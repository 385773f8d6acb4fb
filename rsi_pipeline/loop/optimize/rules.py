"""Asks a model for a rule that answers one issue."""

from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import one_line, whole_line
from rsi_pipeline.core.records import Issue
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.models import limits
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

EXAMPLES, PARTS_OF_A_VIEW = 3, 12  # each example gets one part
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


# Only a small model loses its way in a longer rule.
WriteFullRule = WriteRule.with_updated_fields(
    "instruction",
    desc="One paragraph in the prompt's language, addressed to the agent: as long as it takes to "
    "say when the instruction applies, what to do, and any exception.",
)


def write_rule(
    gateway: Gateway,
    prompt: str,
    issue: Issue,
    dimension: Dimension,
    failures: list[Result],
    did_not_help: list[str],
    scope: str,
    sample: int,
    avoid: list[str],
) -> str:
    # Each wording is shown other failures, as far as they go.
    start = sample * EXAMPLES % len(failures)
    failed = [one_line(text, FAILED_EDIT_CHARACTERS) for text in did_not_help[-FAILED_EDITS_SHOWN:]]
    inputs = {
        "prompt": prompt,
        "did_not_help": failed or None,
        "mistake": issue.summary,
        "good_output": f"{dimension.name}: {dimension.description}",
        "do_not_use": avoid or None,
    }
    call: dict[str, Any] = {"temperature": 0.9 if sample else 0, "sample": sample, "scope": scope}
    task = WriteRule if gateway.models.proposer.is_local else WriteFullRule

    def write(view: int) -> str:
        examples = [
            {name: value for name, value in shown.fields.items() if value is not None}
            | {"feedback": failure.scores[dimension.name].note}
            for failure in (failures[start:] + failures[:start])[:EXAMPLES]
            if failure.rollout
            and (shown := evidence_for(dimension, failure.rollout, view // PARTS_OF_A_VIEW))
        ]
        given = inputs | {"failures": examples}
        return ask(gateway, "proposer", task, given, shared=["prompt"], **call)["instruction"]

    text = limits.within(gateway.view("proposer"), write)
    if not (line := whole_line(text).removeprefix("- ")):
        raise BadReply("the rule is empty")
    return line
