"""One fresh run of the agent on a trace's input."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Part, Record, Step, Trace, Transcript, Usage

# Takes the prompt, the trace whose input to answer, and a cache scope. Gives the output, or `Ran`.
Runner = Callable[[str, Trace, str], Any]
# Gives what can be run again of a trace: itself, or its turns in a random order, or nothing.
Reruns = Callable[[Trace], Iterable[Trace]]


def whole(trace: Trace) -> list[Trace]:
    return [trace]


def at_turn(reruns: Iterable[Trace], number: int | None) -> Trace | None:
    """With no number, the last turn. A trace that is rerun whole is given as it is."""

    def is_it(own: Trace) -> bool:
        return not own.turn or (own.turn.number == number if number else own.turn.is_last)

    return next(filter(is_it, reruns), None)


class Ran(Record):
    output: Any = None
    error: str | None = None
    steps: list[Step] = []
    parts: list[Part] = []
    tokens: int | None = None
    unrecorded: list[str] = []
    checked: dict[str, tuple[float | None, str]] = {}  # this run's checks, never production's
    usage: Usage = Usage()
    transcript: Transcript | None = None

    def on(self, asked: Trace) -> Trace:
        """The trace with this run in place of production's."""
        steps = asked.steps[: asked.turn.earlier] if asked.turn else []
        own = {
            "steps": steps + self.steps,
            "transcript": self.transcript or _without_requests(asked),
        }
        return asked.but(**dict(self) | own, steps_after=0, is_rerun=True)


def _without_requests(trace: Trace) -> Transcript | None:
    """The requests were production's. A judge of the policy still needs the tools."""
    return trace.transcript and trace.transcript.but(messages=[], requests=[])


def later_turns(trace: Trace) -> list[Step]:
    """In a chat log, what was said between the input and the user's last message."""
    last_turn = max((n + 1 for n, s in enumerate(trace.steps) if s.kind == "user"), default=0)
    return spoken(trace.steps[:last_turn])


def conversation(trace: Trace, asked: Any) -> list[Step]:
    """Every turn up to the user's last message, with `asked` as the input."""
    return [*trace.history, Step(kind="user", result=asked), *later_turns(trace)]


def spoken(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.kind in ("user", "assistant")]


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
    made = (ran if isinstance(ran, Ran) else Ran(output=ran)).on(trace)
    return made.but(
        context=trace.context_of_reruns, prompt=prompt, prompt_version=version_of(prompt)
    )


def together(usages: list[Usage]) -> Usage:
    """The usage of a run that was made in several pieces."""
    counts = ("written", "seconds", "results", "simulated", "replies")
    tokens = [usage.tokens for usage in usages if usage.tokens is not None]
    return Usage(
        **{name: sum(getattr(usage, name) for usage in usages) for name in counts},
        tokens=sum(tokens) if tokens else None,
        retried=any(usage.retried for usage in usages),
        cut=any(usage.cut for usage in usages),
        models={name: model for usage in usages for name, model in usage.models.items()},
    )


class Version(NamedTuple):
    """One side of a comparison. The two sides may differ in their runner, and not only in text."""

    runner: Runner
    prompt: str
