"""A DSPy program whose instructions are the prompt.

runner: {python: "dspy_program.py:run"}
"""

from typing import Any

import dspy


class Route(dspy.Signature):
    message: str = dspy.InputField()
    queue: str = dspy.OutputField()


def run(input: dict[str, Any], prompt: str, api_base: str) -> dict[str, Any]:
    program = dspy.Predict(Route.with_instructions(prompt))
    # DSPy's own cache would serve one run's answer to another.
    model = dspy.LM(
        "openai/agent",
        api_base=api_base,
        api_key="none",
        model_type="chat",
        temperature=0,
        cache=False,
    )
    with dspy.context(lm=model):
        return program(message=input["message"]).toDict()
