"""Compares the calls that changed state with a task's expected actions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from more_itertools import collapse
from pydantic import Field

from rsi_pipeline._util.text import as_data, as_text, first_of, one_line, pick
from rsi_pipeline.config.settings import Regex
from rsi_pipeline.core.records import Step, Trace, Turn
from rsi_pipeline.loop.judge.graders.base import LONGEST_NOTE, Finding, Grader, Target, work_in
from rsi_pipeline.loop.judge.graders.calls import has_failed, must_be_done

ARGUMENTS = ("arguments", "kwargs", "args", "input", "parameters")


def are_equal(one: Any, other: Any) -> bool:
    """As in JSON, where true is not 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


class Difference(NamedTuple):
    path: str  # of the argument
    given: Any
    wanted: Any

    def __str__(self) -> str:
        right = "left out" if self.wanted is None else as_text(self.wanted)
        return f"{self.path or 'it'} is {as_text(self.given)}, and should be {right}"


class Mistake(NamedTuple):
    action: Step | None  # None for a call that should not have been made
    call: Step | None  # None for an action that was left out
    differences: Sequence[Difference] = ()

    @property
    def share(self) -> float:
        """Of its arguments, those that are right."""
        wanted = self.action.arguments if self.action and self.call else None
        if not isinstance(wanted, dict) or not all(each.path for each in self.differences):
            return 0
        wrong = {each.path.partition(".")[0] for each in self.differences}
        return 1 - len(wrong) / len(wrong | wanted.keys())

    def __str__(self) -> str:
        if self.action and self.call:
            wrong = "; ".join(map(str, self.differences))
            return f"It called {self.call.name} with wrong arguments. {wrong}."
        if call := self.call:
            return f"It should not have called {call.name}. It gave {as_text(call.arguments)}."
        assert self.action
        name, arguments = self.action.name, as_text(self.action.arguments)
        return f"It should have called {name}. The arguments: {arguments}."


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
    exact: bool = False
    """An argument that the expected action lacks is wrong. By default it may be anything."""
    by_argument: bool = False
    """Score the share of the arguments that are right. By default one wrong argument fails all."""

    def grade(self, trace: Trace, target: Target) -> Finding:
        if (wanted := self.expected(trace)) is None:
            return None, "The expected actions are not a list of objects that each have a name."
        if mistakes := self.mistakes(trace):
            note = one_line(" ".join(map(str, mistakes)), LONGEST_NOTE)
            others = max(len(self._made(trace.own_calls)) - sum(bool(m.call) for m in mistakes), 0)
            share = (others + sum(m.share for m in mistakes)) / (others + len(mistakes))
            return share if self.by_argument and self._keeps_order(wanted, trace) else 0, note
        made = self._made(trace.tool_calls)
        in_place = all(map(self._fits, wanted, made))
        if self.in_order and not in_place and self._made(trace.own_calls):
            return 0, "It took the expected actions in another order."
        return 1, "The calls that changed state are the expected ones."

    def mistakes(self, trace: Trace) -> list[Mistake]:
        """In a turn, an action that is still to come is no mistake, unless it was due then."""
        wanted, own = self.expected(trace) or [], self._made(trace.own_calls)
        if turn := trace.turn:
            wanted, _ = self._unmatched(wanted, self._made(trace.steps[: turn.earlier]))
        found, missing = self._compared(wanted, own)
        if missing and turn and not must_be_done(trace, turn):
            due = {call.name for call in turn.recorded if not own}
            # Leaving out a call that production got wrong does not mend it.
            botched = [each.action for each in self._compared(wanted, self._made(turn.recorded))[0]]
            dropped = [action for action in missing if action in botched]
            missing = dropped or [action for action in missing if action.name in due][:1]
        return found + [Mistake(action, None) for action in missing]

    def faults(self, note: str, offered: str) -> list[str]:
        found = re.match(r"It called (\S+) with wrong arguments\. (?!it is )([\w-]+)", note)
        return [f"Calls {found[1]} with a wrong or missing {found[2]}"] if found else []

    def applies(self, trace: Trace, target: Target) -> bool:
        return self.right_answer(trace) is not None

    def scores(self, turn: Turn) -> bool:
        return True

    def right_answer(self, trace: Trace) -> Any:
        return pick(trace.reference, self.reference)

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        return work_in(trace)

    def needs_an_answer(self) -> bool:
        return False

    def expected(self, trace: Trace) -> list[Step] | None:
        """A path with `*` gives lists inside a list, with null where a message has no call."""
        if not isinstance(given := as_data(self.right_answer(trace)), list):
            return None
        listed = [as_data(each) for each in collapse(given, dict) if each is not None]
        if not all(isinstance(pick(each, "name"), str) for each in listed):
            return None
        return self._made(
            Step(kind="tool", name=each["name"], arguments=as_data(first_of(each, *ARGUMENTS)))
            for each in listed
        )

    def _made(self, steps: Iterable[Step]) -> list[Step]:
        """The calls that changed state."""
        calls = (s for s in steps if s.kind == "tool" and not has_failed(s, self.failed))
        return [call for call in calls if any(fnmatchcase(call.name, n) for n in self.tools)]

    def _keeps_order(self, wanted: list[Step], trace: Trace) -> bool:
        names = [action.name for action in wanted]
        left, made = iter(names), (c.name for c in self._made(trace.tool_calls) if c.name in names)
        return not self.in_order or all(name in left for name in made)

    def _compared(self, wanted: list[Step], made: list[Step]) -> tuple[list[Mistake], list[Step]]:
        """The wrong calls, and the actions that no call was meant for."""
        missing, extra = self._unmatched(wanted, made)
        found = []
        for call in extra:
            meant = [self._mistake(action, call) for action in missing if action.name == call.name]
            found.append(min(meant, key=lambda m: len(m.differences), default=Mistake(None, call)))
            missing = [action for action in missing if action is not found[-1].action]
        return found, missing

    def _unmatched(self, wanted: list[Step], made: list[Step]) -> tuple[list[Step], list[Step]]:
        import numpy as np
        from scipy.optimize import linear_sum_assignment

        # An action may omit arguments and so fit several calls. Taking the first could be wrong.
        fits = np.array([[self._fits(action, call) for call in made] for action in wanted], bool)
        fits = fits.reshape(len(wanted), len(made))
        best = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
        pairs = {w: m for w, m in best if fits[w, m]}
        missing = [action for n, action in enumerate(wanted) if n not in pairs]
        return missing, [call for n, call in enumerate(made) if n not in pairs.values()]

    def _fits(self, action: Step, call: Step) -> bool:
        return action.name == call.name and not self._mistake(action, call).differences

    def _mistake(self, action: Step, call: Step) -> Mistake:
        return Mistake(
            action, call, list(self._differences(action.arguments or {}, call.arguments))
        )

    def _differences(self, wanted: Any, given: Any, path: str = "") -> Iterator[Difference]:
        if isinstance(wanted, dict) and isinstance(given, dict):
            for key in {**wanted, **given} if self.exact else wanted:
                yield from self._differences(wanted.get(key), given.get(key), f"{path}.{key}")
        elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
            for n, (one, other) in enumerate(zip(wanted, given, strict=True)):
                yield from self._differences(one, other, f"{path}.{n}")
        elif self.exact and wanted is None and given == "":
            return  # models often leave an argument out in this way
        elif not are_equal(wanted, given) and (wanted != {} or (self.exact and given)):
            yield Difference(path[1:], given, wanted)
