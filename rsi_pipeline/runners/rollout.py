"""One fresh run of the agent on a trace's input."""

from collections.abc import Callable
from typing import Any

from rsi_pipeline.errors import CallFailed, RsiError
from rsi_pipeline.prompts import version_of
from rsi_pipeline.records import Trace
from rsi_pipeline.text import one_line

# Takes the prompt, the trace whose input to answer, and a cache scope; gives the output.
Runner = Callable[[str, Trace, str], Any]


def roll_out(runner: Runner, prompt: str, trace: Trace, scope: str = "") -> Trace | None:
    """The trace as it goes under this prompt. None is an outage, which counts against nobody."""
    last_turn = max((n + 1 for n, s in enumerate(trace.steps) if s.kind == "user"), default=0)
    history = [step for step in trace.steps[:last_turn] if step.kind != "tool"]
    asked = trace.but(output=None, error=None, steps=history)
    asked = asked.but(prompt=prompt, prompt_version=version_of(prompt))
    try:
        return asked.but(output=runner(prompt, asked, scope))
    except CallFailed:
        return None
    except RsiError:
        raise
    except Exception as error:  # the agent's own crash counts against its prompt
        return asked.but(error=one_line(f"{type(error).__name__}: {error}"))
