"""Names the component at fault: the first that erred, since later ones inherit its error."""

from collections.abc import Collection
from typing import Any, Literal

import dspy

from rsi_pipeline._util.text import as_text, shorten
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.models import limits
from rsi_pipeline.models.tasks import ask


class Blame(dspy.Signature):
    """An agent works in parts, in the order given. Its final answer was marked down. Find the
    first part that did wrong with what it was given."""

    parts: list[dict[str, Any]] = dspy.InputField()
    finding: str = dspy.InputField()
    reason: str = dspy.OutputField(desc="One short sentence: where the fault first shows.")


def at_fault(
    judge: Judge,
    trace: Trace,
    low: Score,
    finding: str,
    beside: list[Score],
    among: Collection[str],
) -> str:
    """`beside` holds the trace's other scores, and `among` the components. Raises as `ask` does."""
    if own := judge.rubric.dimension(low.dimension).component:
        return own
    ran = list(dict.fromkeys(part.name for part in trace.parts if part.name in among))
    # A component is judged on its own input, so a low score shows a fault of its own.
    failing = {judge.rubric.dimension(score.dimension).component for score in beside if score.low}
    crashed = [part.name for part in reversed(trace.parts) if part.error and part.name in among]
    suspects = crashed[:1] or [name for name in ran if name in failing] or ran or list(among)
    if len(suspects) < 2:
        return "".join(suspects)
    field = dspy.OutputField(desc="The part at fault.")
    task = Blame.append("component", field, Literal[tuple(suspects)])

    def blame(view: int) -> str:
        room = view // (2 * len(trace.parts) + 1)
        parts = [
            {"part": part.name}
            | {key: shorten(as_text(getattr(part, key)), room) for key in ("input", "output")}
            for part in trace.parts
        ]
        return ask(judge.gateway, "l2", task, {"parts": parts, "finding": finding})["component"]

    return limits.within(judge.view("l2"), blame)
