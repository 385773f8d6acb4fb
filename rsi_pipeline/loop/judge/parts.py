"""Narrows a trace to one component, which is judged on its own input and output."""

from itertools import compress
from typing import Any

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.rubric import Dimension


def has_run(dimension: Dimension, trace: Trace) -> bool:
    return not dimension.component or any(p.name == dimension.component for p in trace.parts)


def may_run(component: str, trace: Trace) -> bool:
    """False if production did not run the component, so editing it would change nothing."""
    return not (component and trace.parts) or any(p.name == component for p in trace.parts)


def narrowed(dimension: Dimension, trace: Trace) -> tuple[Dimension, Trace]:
    """The component's work as a trace of its own. Several calls of it are judged as a list."""
    parts = [part for part in trace.parts if part.name == dimension.component]
    if not (dimension.component and parts):
        return dimension, trace
    error = next((part.error for part in parts if part.error), None)
    given, made = [part.input for part in parts], [part.output for part in parts]
    own = [step.part == dimension.component and step.kind != "assistant" for step in trace.steps]
    gave_the_answer = trace.steps_after and made[-1] == trace.output
    alone = trace.but(
        input=given if parts[1:] else given[0],
        output=None if error else made if parts[1:] else made[0],
        error=error,
        history=[],
        context="",
        steps=list(compress(trace.steps, own)),
        steps_after=sum(own[-trace.steps_after :]) if gave_the_answer else 0,
        parts=[],
        tokens=None,  # they are counted for the whole run
    )
    each = "*." if parts[1:] else ""
    paths: dict[str, Any] = {
        "input": [each + path for path in dimension.input],
        "output": each + dimension.output,
    }
    if grader := dimension.grader:
        paths[grader.key] = grader.under(each)
    return dimension.model_copy(update=paths), alone
