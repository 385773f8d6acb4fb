"""One fresh run of the agent on a trace's input."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Part, Record, Step, Trace, Usage

# Takes the prompt, the trace whose input to answer, and a cache scope. Gives the output, or `Ran`.
Runner = Callable[[str, Trace, str], Any]


class Ran(Record):
    output: Any = None
    error: str | None = None
    steps: list[Step] = []
    parts: list[Part] = []
    tokens: int | None = None
    unrecorded: list[str] = []
    checked: dict[str, tuple[float | None, str]] = {}  # this run's checks, never production's
    usage: Usage = Usage()


def later_turns(trace: Trace) -> list[Step]:
    """In a chat log, what was said between the input and the user's last message."""
    last_turn = max((n + 1 for n, s in enumerate(trace.steps) if s.kind == "user"), default=0)
    return spoken(trace.steps[:last_turn])


def conversation(trace: Trace, asked: Any) -> list[Step]:
    """Every turn up to the user's last message, with `asked` as the input."""
    return [*trace.history, Step(kind="user", result=asked), *later_turns(trace)]


def spoken(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.kind in ("user", "assistant")]


def as_messages(steps: list[Step]) -> list[dict[str, Any]]:
    """In Chat Completions form."""
    messages: list[dict[str, Any]] = []
    for number, step in enumerate(steps):
        if step.kind == "tool":
            function = {"name": step.name, "arguments": as_text(step.arguments or {})}
            call = {"id": f"call_{number:04}", "type": "function", "function": function}
            result = step.error or as_text(step.result)
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        elif step.kind != "retrieval":
            messages.append({"role": step.kind, "content": step.result})
    return messages


def roll_out(runner: Runner, prompt: str, trace: Trace, scope: str = "") -> Trace | None:
    """The trace as it goes under this prompt. None is an outage, which counts against nobody."""
    try:
        ran = runner(prompt, trace, scope)
    except CallFailed:
        return None
    except RsiError:
        raise
    except Exception as error:  # the agent's own crash counts against its prompt
        ran = Ran(error=one_line(f"{type(error).__name__}: {error}"))
    found = dict(ran if isinstance(ran, Ran) else Ran(output=ran))
    found["steps"] = later_turns(trace) + found["steps"]
    found["context"] = trace.context_of_reruns
    return trace.but(**found, steps_after=0, prompt=prompt, prompt_version=version_of(prompt))


class Version(NamedTuple):
    """One side of a comparison. The two sides may differ in their runner, and not only in text."""

    runner: Runner
    prompt: str
