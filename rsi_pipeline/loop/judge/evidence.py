"""What a judge is shown of a trace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rsi_pipeline._util.text import as_text, pick, shorten
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.workspace import with_diffs
from rsi_pipeline.loop.judge.rubric import Dimension

SHORTEST_STEP = 100
LONGEST_REPEAT = 1000
PAST_CONTEXT = "The evidence does not fit the judge's context."


@dataclass(frozen=True)
class Evidence:
    fields: dict[str, Any]
    whole: bool  # False if something that the dimension needs was cut
    is_shortened: bool
    within: Callable[[int], "Evidence"]

    @property
    def size(self) -> int:
        return len(as_text(self.fields))


def evidence_for(dimension: Dimension, trace: Trace, limit: int) -> Evidence:
    """The answer is given room first, then the input. The steps share what is left."""
    within = partial(evidence_for, dimension, trace)
    dimension, trace = dimension.narrowed(trace)
    trace = trace if dimension.input or dimension.output else with_diffs(trace)
    right = trace.reference if dimension.against_original else None
    reference = {} if right is None else {"reference": _fit(right, limit // 3)}
    limit -= len(as_text(reference["reference"])) if reference else 0
    question = {path: pick(trace.input, path) for path in dimension.input} or trace.input
    answer = pick(trace.output, dimension.output)
    if answer is None:
        answer = "(left out of the answer)" if trace.error is None else f"(failed: {trace.error})"
    shown_answer = _fit(answer, max(limit // 2, limit - len(as_text(question))))
    shown_question = _fit(question, max(limit // 2, limit - len(as_text(shown_answer))))
    room = limit - len(as_text(shown_answer)) - len(as_text(shown_question))
    steps = _in_order(trace, shown_answer)
    shown_steps = _fit_steps(steps, room)
    # What the agent knew beforehand gets only the room that is left, the newest first.
    room -= sum(map(len, shown_steps))
    earlier = [f"in its prompt for this run: {trace.context}"] * bool(trace.context)
    earlier += [f"earlier, {_describe(turn)}" for turn in reversed(trace.history)]
    most = None if sum(map(len, earlier)) <= room else max(room // (2 * SHORTEST_STEP), 0)
    fitting = _fit_steps(earlier[:most], room)
    told = [*reversed(fitting), *shown_steps]
    whole = shown_answer is answer and shown_question is question
    whole &= reference.get("reference") is right
    return Evidence(
        fields={"input": shown_question, "steps": told or None, "output": shown_answer} | reference,
        whole=whole and ((shown_steps, fitting) == (steps, earlier) or not dimension.needs_steps),
        is_shortened=not whole or shown_steps != steps or fitting != earlier,
        within=within,
    )


def for_review(dimension: Dimension, trace: Trace, limit: int) -> dict[str, Any]:
    """What a reviewer is shown: the evidence, and the reference if a grader used it."""
    wanted = dimension.grader.right_answer(trace) if dimension.grader else None
    return {"reference": wanted} | evidence_for(dimension, trace, limit).fields


def _fit(value: Any, limit: int) -> Any:
    text = as_text(value)
    return value if len(text) <= limit else shorten(text, limit)


def _in_order(trace: Trace, answer: Any) -> list[str]:
    """The output is shown last, so where steps followed it, it is also shown in its place."""
    steps = [_describe(step) for step in trace.steps]
    if not trace.steps_after:
        return steps
    before, after = steps[: -trace.steps_after], steps[-trace.steps_after :]
    given = f"assistant, giving the output: {shorten(as_text(answer), LONGEST_REPEAT)}"
    return [*before, given, *(f"after the output, {step}" for step in after)]


def _describe(step: Step) -> str:
    result = f"failed: {step.error}" if step.error else as_text(step.result)
    if step.kind in ("tool", "retrieval"):
        return f"{step.kind} {step.name}({as_text(step.arguments)}) -> {result}"
    return f"{step.kind}: {result}"


def _fit_steps(steps: list[str], room: int) -> list[str]:
    """Cuts the longest steps, so that one huge tool result leaves the others whole."""
    left = room
    for done, size in enumerate(sorted(map(len, steps))):
        share = left // (len(steps) - done)
        if size > share:
            if share < SHORTEST_STEP:
                return [shorten("\n".join(steps), max(room, SHORTEST_STEP))]
            return [shorten(step, share) for step in steps]
        left -= size
    return steps
