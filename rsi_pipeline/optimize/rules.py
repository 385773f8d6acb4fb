"""Asks a model for one short rule that answers one issue."""

from typing import Any

import dspy

from rsi_pipeline.errors import BadReply
from rsi_pipeline.judge.evidence import evidence_for
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.optimize.adapter import Result
from rsi_pipeline.records import Issue
from rsi_pipeline.rubric import Dimension
from rsi_pipeline.text import one_line, whole_line

EXAMPLES, EXAMPLE_CHARACTERS = 3, 2000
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
    examples = [
        {name: value for name, value in shown.fields.items() if value is not None}
        | {"feedback": failure.scores[dimension.name].note}
        for failure in (failures[start:] + failures[:start])[:EXAMPLES]
        if failure.rollout
        and (shown := evidence_for(dimension, failure.rollout, EXAMPLE_CHARACTERS))
    ]
    failed = [one_line(text, FAILED_EDIT_CHARACTERS) for text in did_not_help[-FAILED_EDITS_SHOWN:]]
    inputs = {
        "prompt": prompt,
        "did_not_help": failed or None,
        "mistake": issue.summary,
        "failures": examples,
        "good_output": f"{dimension.name}: {dimension.description}",
        "do_not_use": avoid or None,
    }
    call: dict[str, Any] = {"temperature": 0.9 if sample else 0, "sample": sample, "scope": scope}
    text = ask(gateway, "proposer", WriteRule, inputs, **call)["instruction"]
    if not (line := whole_line(text).removeprefix("- ")):
        raise BadReply("the rule is empty")
    return line
