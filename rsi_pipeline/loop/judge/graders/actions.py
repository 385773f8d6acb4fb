"""Compares the calls that changed state with a task's expected actions."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from rsi_pipeline._util.text import as_data, as_text, first_of, one_line, pick
from rsi_pipeline.config.settings import Regex
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.loop.judge.graders.base import LONGEST_NOTE, Finding, Grader, Target, work_in
from rsi_pipeline.loop.judge.graders.calls import has_failed

ARGUMENTS = ("arguments", "kwargs", "args", "input", "parameters")


class Actions(Grader):
    """The calls that changed state must be the expected ones."""

    key = "actions"

    tools: list[str] = Field(["*"], min_length=1)
    """The tools that change state. Calls of others are ignored, whether made or expected."""
    reference: str = ""
    """Dotted path to the list of expected actions in the trace's reference."""
    failed: Regex | None = None
    """A call whose result holds this changed nothing, like one with an error."""
    in_order: bool = False

    def grade(self, trace: Trace, target: Target) -> Finding:
        import numpy as np
        from scipy.optimize import linear_sum_assignment

        listed = as_data(self.right_answer(trace))
        if not isinstance(listed, list) or not all(
            isinstance(pick(a, "name"), str) for a in listed
        ):
            return None, "The expected actions are not a list of objects that each have a name."

        def changing(calls: list[Step]) -> list[Step]:
            return [c for c in calls if any(fnmatchcase(c.name, name) for name in self.tools)]

        wanted = changing([_action(as_data(action)) for action in listed])
        made = [call for call in changing(trace.tool_calls) if not has_failed(call, self.failed)]
        # An action may omit arguments and so fit several calls. Taking the first could be wrong.
        fits = np.array([[_fits(action, call) for call in made] for action in wanted], dtype=bool)
        fits = fits.reshape(len(wanted), len(made))
        pairs = {
            w: m
            for w, m in zip(*linear_sum_assignment(fits, maximize=True), strict=True)
            if fits[w, m]
        }
        missing = [action for n, action in enumerate(wanted) if n not in pairs]
        extra = [call for n, call in enumerate(made) if n not in pairs.values()]
        if missing or extra:
            return 0, one_line(" ".join(_faults(missing, extra)), LONGEST_NOTE)
        if self.in_order and not fits.diagonal().all():
            return 0, "It took the expected actions in another order."
        return 1, "The calls that changed state are the expected ones."

    def applies(self, trace: Trace, target: Target) -> bool:
        return self.right_answer(trace) is not None

    def right_answer(self, trace: Trace) -> Any:
        return pick(trace.reference, self.reference)

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        return work_in(trace)

    def needs_an_answer(self) -> bool:
        return False


def _action(given: dict[str, Any]) -> Step:
    return Step(kind="tool", name=given["name"], arguments=as_data(first_of(given, *ARGUMENTS)))


def _fits(action: Step, call: Step) -> bool:
    return action.name == call.name and not any(
        _differences(action.arguments or {}, call.arguments)
    )


def _differences(wanted: Any, given: Any, path: str = "") -> Iterator[str]:
    """Keys that the action does not name may be anything."""
    if isinstance(wanted, dict) and (isinstance(given, dict) or not wanted):
        for key, value in wanted.items():
            yield from _differences(value, given.get(key), f"{path}.{key}")
    elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        for n, pair in enumerate(zip(wanted, given, strict=True)):
            yield from _differences(*pair, f"{path}.{n}")
    elif wanted != given:
        yield f"{path[1:] or 'it'} is {as_text(given)}, and should be {as_text(wanted)}"


def _faults(missing: list[Step], extra: list[Step]) -> Iterator[str]:
    for call in extra:
        meant = [
            (list(_differences(action.arguments or {}, call.arguments)), action)
            for action in missing
            if action.name == call.name
        ]
        if meant:
            found, action = min(meant, key=lambda each: len(each[0]))
            missing.remove(action)
            yield f"It called {call.name} with wrong arguments. {'; '.join(found)}."
        else:
            yield f"It should not have called {call.name}. It gave {as_text(call.arguments)}."
    for action in missing:
        yield f"It should have called {action.name}. The arguments: {as_text(action.arguments)}."
