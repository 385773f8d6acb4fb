"""Asks a model for one short rule that answers one issue."""

from typing import Any

import dspy

from rsi_pipeline.judge.evidence import evidence_for
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.optimize.adapter import Result
from rsi_pipeline.records import Issue
from rsi_pipeline.rubric import Dimension

EXAMPLES = 3
EXAMPLE_CHARACTERS = 2000


class WriteRule(dspy.Signature):
    """An agent keeps making one mistake. Write one new instruction for its prompt that stops it.
    Say exactly what to do and when, so that it works on new cases. Do not repeat the prompt.
    Do not copy names, numbers or sentences from the failures."""

    prompt: str = dspy.InputField()
    mistake: str = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    good_output: str = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One or two short sentences, addressed to the agent.")


def write_rule(
    gateway: Gateway,
    prompt: str,
    issue: Issue,
    dimension: Dimension,
    failures: list[Result],
    sample: int,
    scope: str,
) -> str:
    examples = [
        {name: value for name, value in shown.fields.items() if value is not None}
        | {"feedback": failure.scores[dimension.name].note}
        for failure in failures[:EXAMPLES]
        if failure.rollout
        and (shown := evidence_for(dimension, failure.rollout, EXAMPLE_CHARACTERS))
    ]
    inputs = {
        "prompt": prompt,
        "mistake": issue.summary,
        "failures": examples,
        "good_output": f"{dimension.name}: {dimension.description}",
    }
    temperature = 0.9 if sample else 0
    answer = ask(
        gateway, "proposer", WriteRule, inputs, temperature=temperature, sample=sample, scope=scope
    )
    printable = "".join(c if c.isprintable() else " " for c in answer["instruction"])
    return " ".join(printable.split()).removeprefix("- ")
