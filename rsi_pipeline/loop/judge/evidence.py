"""What a judge is shown of a trace."""

from bisect import bisect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, Literal

from rsi_pipeline._util.text import as_text, pick, shorten
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.turns import Turns, has_turns
from rsi_pipeline.core.workspace import with_diffs
from rsi_pipeline.loop.judge.rubric import Dimension

SHORTEST_STEP = 100
LONGEST_REPEAT = 1000
PAST_CONTEXT = "The evidence does not fit the judge's context."
GOES_ON = "(The conversation goes on after these steps.)"
Form = Literal["run", "turns", "turn"]  # one answer, several numbered turns, or one turn of several


@dataclass(frozen=True)
class Evidence:
    fields: dict[str, Any]
    whole: bool  # False if something that the dimension needs was cut
    is_shortened: bool
    within: Callable[[int], "Evidence"]
    form: Form = "run"
    turns: Collection[int | None] = ()  # those that it shows
    halves: tuple[range, ...] = ()  # of a conversation's steps, for when they do not fit

    @property
    def size(self) -> int:
        return len(as_text(self.fields))

    def turn_in(self, answer: dict[str, Any]) -> int | None:
        """The turn that a model named, if it was shown one of that number."""
        return answer.get("turn") if answer.get("turn") in self.turns else None


def evidence_for(
    dimension: Dimension, trace: Trace, limit: int, part: range | None = None, policy: Any = None
) -> Evidence:
    """The answer is given room first, then the input. The steps share what is left.

    `part` chooses among the steps of a conversation. A `policy` is shown whole.
    """
    within = partial(evidence_for, dimension, trace, part=part, policy=policy)
    form: Form = "turn" if trace.turn else "run"
    form = "turns" if not dimension.component and has_turns(trace) else form
    dimension, trace = _last_turn_apart(*dimension.narrowed(trace))
    limit -= min(len(as_text(policy)), limit // 2) if policy else 0
    trace = trace if dimension.input or dimension.output else with_diffs(trace)
    right = trace.reference if dimension.against_original else None
    reference = {} if right is None else {"reference": _fit(right, limit // 3)}
    limit -= len(as_text(reference["reference"])) if reference else 0
    question = {path: pick(trace.input, path) for path in dimension.input} or trace.input
    answer = pick(trace.output, dimension.output)
    if answer is None:
        answer = "(left out of the answer)" if trace.error is None else f"(failed: {trace.error})"
    numbered = Turns(trace).numbered() if form == "turns" else []
    part = part or range(len(numbered))
    answer = GOES_ON if part.stop < len(numbered) else answer
    shown_answer = _fit(answer, max(limit // 2, limit - len(as_text(question))))
    shown_question = _fit(question, max(limit // 2, limit - len(as_text(shown_answer))))
    room = limit - len(as_text(shown_answer)) - len(as_text(shown_question))
    lines = _numbered(trace, numbered)
    steps = lines[part.start : part.stop] or _in_order(trace, shown_answer)
    shown_steps = _fit_steps(steps, room)
    # What the agent knew beforehand gets only the room that is left, the newest first.
    room -= sum(map(len, shown_steps))
    earlier = [f"in its prompt for this run: {trace.context}"] * bool(trace.context)
    earlier += [f"earlier, {line}" for line in reversed(lines[: part.start])]
    earlier += [f"earlier, {_describe(turn)}" for turn in reversed(trace.history)]
    most = None if sum(map(len, earlier)) <= room else max(room // (2 * SHORTEST_STEP), 0)
    fitting = _fit_steps(earlier[:most], room)
    told = [*reversed(fitting), *shown_steps]
    whole = shown_answer is answer and shown_question is question
    whole &= reference.get("reference") is right
    halves = _halves(part, steps) if trace.is_conversation else ()
    is_cramped = part.start and fitting != earlier and room < limit // 4
    whole &= not (halves and (shown_steps != steps or is_cramped))
    shown = {"input": shown_question, "steps": told or None, "output": shown_answer}
    return Evidence(
        fields=({"policy": policy} if policy else {}) | shown | reference,
        form=form,
        turns={number for number, _ in numbered[part.start : part.stop]},
        halves=halves,
        whole=whole and ((shown_steps, fitting) == (steps, earlier) or not dimension.needs_steps),
        is_shortened=not whole or shown_steps != steps or fitting != earlier,
        within=within,
    )


def for_review(dimension: Dimension, trace: Trace, limit: int) -> dict[str, Any]:
    """What a reviewer is shown: the evidence, and the reference if a grader used it."""
    wanted = dimension.grader.right_answer(trace) if dimension.grader else None
    return {"reference": wanted} | evidence_for(dimension, trace, limit).fields


def _last_turn_apart(dimension: Dimension, trace: Trace) -> tuple[Dimension, Trace]:
    """For a turn: the user's last message becomes the input, and the reply the output."""
    if not (turn := trace.turn):
        return dimension, trace
    earlier, own = trace.steps[: turn.earlier], trace.steps[turn.earlier :]
    if own:
        calls = [f"{call.name}({as_text(call.arguments)})" for call in trace.own_calls]
        said = {"says": own[0].result} if own[0].kind == "assistant" else {}
        trace = trace.but(output=said | {"calls": calls})
        dimension = dimension.model_copy(update={"output": ""})
    if not (asked := [n for n, step in enumerate(earlier) if step.kind == "user"]):
        return dimension, trace.but(steps=earlier)
    history = [*trace.history, Step(kind="user", result=trace.input), *earlier[: asked[-1]]]
    trace = trace.but(
        history=history, input=earlier[asked[-1]].result, steps=earlier[asked[-1] + 1 :]
    )
    return dimension.model_copy(update={"input": []}), trace


def _numbered(trace: Trace, numbered: list[tuple[int | None, Step]]) -> list[str]:
    lines = [f"turn {n}, {_describe(step)}" if n else _describe(step) for n, step in numbered]
    if lines and trace.output is not None:
        place = len(trace.steps) - trace.steps_after
        lines[place] = f"{shorten(lines[place], LONGEST_REPEAT)} (This is the output.)"
    return lines


def _halves(part: range, steps: list[str]) -> tuple[range, ...]:
    if len(part) < 2:
        return ()
    sizes = list(accumulate(map(len, steps)))
    middle = min(max(bisect(sizes, sizes[-1] / 2), 1), len(part) - 1)
    return part[:middle], part[middle:]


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
