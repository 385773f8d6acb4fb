"""Checks the agent's tool calls against rules.

A note's first sentence names the kind of fault, and the rest is about this trace.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from rsi_pipeline._util.text import as_text, one_line, pick, strings
from rsi_pipeline.config.settings import Regex, Settings, Shorthand
from rsi_pipeline.core.records import Step, Trace, Turn
from rsi_pipeline.core.workspace import changes, files_after, files_in
from rsi_pipeline.loop.judge.graders.base import LONGEST_NOTE, Finding, Grader, Target, work_in


class Call(Shorthand):
    name: str
    """A tool's name. `*` stands for any text."""
    matches: Regex | None = None
    """Only the calls that have an argument in which this regular expression is found."""


class Order(Settings):
    first: str
    then: str
    """Each call of this tool must come after a successful one of `first`."""
    same: str = ""
    """An argument that the two calls must share, such as `path`."""


class Scope(Settings):
    tools: list[str] = Field(min_length=1)
    argument: str
    """The argument that names what the tool acts on."""
    input: str = "violations.*.file"
    """Dotted path to the values that it may have, in the input."""


class Calls(Grader):
    """Rules for the tool calls."""

    key = "calls"

    required: list[Call] = []
    """Each must have succeeded at least once."""
    forbidden: list[Call] = []
    """None may have been tried."""
    order: list[Order] = []
    scope: Scope | None = None
    may_change: Literal["anything", "scope", "nothing"] = "anything"
    """The files that may differ afterwards, whichever call changed them."""
    failed: Regex | None = None
    """A call whose result holds this has failed, like one with an error."""

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.model_dump(exclude={"failed"}, exclude_defaults=True):
            raise ValueError("give one or more of required, forbidden, order, scope and may_change")
        if self.may_change == "scope" and not self.scope:
            raise ValueError("may_change names the scope, so give one")
        return self

    def grade(self, trace: Trace, target: Target) -> Finding:
        faults = " ".join(dict.fromkeys(_broken(self, trace)))
        return (0, one_line(faults, LONGEST_NOTE)) if faults else (1, "The calls keep every rule.")

    def scores(self, turn: Turn) -> bool:
        is_for_calls = self.forbidden or self.order or self.scope
        return bool(is_for_calls or (self.required and not turn.in_conversation))

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        return work_in(trace)

    def sought(self, trace: Trace) -> tuple[list[str], list[str]]:
        return [], [rule.matches for rule in (*self.forbidden, *self.required) if rule.matches]

    def needs_an_answer(self) -> bool:
        return False


def has_failed(call: Step, pattern: str | None) -> bool:
    return bool(call.error or (pattern and re.search(pattern, as_text(call.result))))


def must_be_done(trace: Trace, turn: Turn) -> bool:
    """Whether no later turn is left to make a call in."""
    return not turn.in_conversation and (turn.is_last or not trace.own_calls)


def _broken(rules: Calls, trace: Trace) -> Iterator[str]:
    calls, turn = trace.own_calls, trace.turn
    for rule in rules.forbidden:
        how = f" with an argument that matches {rule.matches}" if rule.matches else ""
        yield from (
            f"It called {c.name}{how}, which is forbidden." for c in calls if _matches(rule, c)
        )
    allowed: set[str] = set()
    if scope := rules.scope:
        allowed = set(map(posixpath.normpath, strings(pick(trace.input, scope.input))))
        for call in (c for c in calls if any(fnmatchcase(c.name, name) for name in scope.tools)):
            if outside := sorted(_values(call, scope.argument) - allowed):
                yield f"It called {call.name} outside its scope. That was on {', '.join(outside)}."
    if rules.may_change != "anything":
        changed = set(
            map(posixpath.normpath, changes(files_in(trace.input) or {}, files_after(trace)))
        )
        if outside := sorted(changed - allowed if rules.may_change == "scope" else changed):
            yield f"It changed a file that it must leave alone. That was {', '.join(outside)}."
    for order in rules.order:
        seen: set[str] = set()
        for n, call in enumerate(trace.tool_calls, len(calls) - len(trace.tool_calls)):
            about = _values(call, order.same) if order.same else {""}
            if n >= 0 and fnmatchcase(call.name, order.then) and about - seen:
                yield f"It called {call.name} with no {order.first} before it."
            if fnmatchcase(call.name, order.first) and not has_failed(call, rules.failed):
                seen |= about
    for rule in rules.required if not turn or must_be_done(trace, turn) else ():
        if all(has_failed(c, rules.failed) for c in trace.tool_calls if _matches(rule, c)):
            yield f"It made no successful call of {rule.name}."


def _matches(rule: Call, call: Step) -> bool:
    found = not rule.matches or any(re.search(rule.matches, s) for s in strings(call.arguments))
    return found and fnmatchcase(call.name, rule.name)


def _values(call: Step, argument: str) -> set[str]:
    """Paths are normalised. A missing argument gets a value that is in no scope."""
    return set(map(posixpath.normpath, strings(pick(call.arguments, argument)))) or {"(nothing)"}
