"""Decides which traces a dimension applies to."""

from rsi_pipeline._util.text import pick
from rsi_pipeline._util.words import quotes
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.graders.check import Check
from rsi_pipeline.loop.judge.rubric import Dimension


def concerns(dimension: Dimension, trace: Trace) -> bool:
    """Whether the dimension's `when` and `unless` admit the trace."""
    wanted = not dimension.when or pick(trace.reference, dimension.when)
    return bool(wanted) and not (dimension.unless and pick(trace.reference, dimension.unless))


def applies(dimension: Dimension, trace: Trace) -> bool:
    """As `concerns`, and the trace has the reference that is needed. The output plays no part."""
    if not concerns(dimension, trace):
        return False
    if grader := dimension.grader:
        return grader.applies(trace, dimension)
    return not dimension.against_original or trace.reference is not None


def label_of(dimension: Dimension, trace: Trace, prompt: str) -> str | None:
    """The right answer, if it is one of the labels that the prompt offers."""
    check = dimension.grader
    wanted = check.expected(trace) if isinstance(check, Check) and check.kind == "equals" else None
    return wanted if isinstance(wanted, str) and quotes(prompt, wanted) else None
