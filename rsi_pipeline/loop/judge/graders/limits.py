"""Caps what a run may spend."""

from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Trace, Turn
from rsi_pipeline.loop.judge.graders.base import Finding, Grader, Target


class Limits(Grader):
    """The most that a run may spend."""

    key = "limits"

    tokens: PositiveInt | None = None
    turns: PositiveInt | None = None
    """The agent's tool calls and messages, with its answer."""
    repeats: NonNegativeInt | None = None
    """Calls that have the name and the arguments of an earlier one."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("give at least one of tokens, turns and repeats")
        return self

    def grade(self, trace: Trace, target: Target) -> Finding:
        calls = [digest(call.name, call.arguments) for call in trace.tool_calls]
        spent = {
            "tokens": trace.tokens,
            "turns": sum(step.kind in ("tool", "assistant") for step in trace.steps) + 1,
            "repeats": len(calls) - len(set(calls)),
        }
        most = self.model_dump(exclude_none=True)
        told = {
            unit: f"{unit.capitalize()}: {n:,}, of {most[unit]:,} allowed."
            for unit, n in spent.items()
            if unit in most and n is not None
        }
        if over := [unit for unit in told if spent[unit] > most[unit]]:
            figures = " ".join(told[unit] for unit in over)
            return 0, f"It is over its limit on {' and '.join(over)}. {figures}"
        if told.keys() != most.keys():
            return None, "The trace has no token count."
        return 1, " ".join(told.values())

    def scores(self, turn: Turn) -> bool:
        return False

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        return []  # it only counts, and redaction changes no count

    def needs_an_answer(self) -> bool:
        return False
