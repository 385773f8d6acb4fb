"""Orders a prompt's lines by suspicion. This saves reruns, and proves nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import whole_line
from rsi_pipeline.core.lines import Line
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.failures import EXAMPLES, PARTS_OF_A_VIEW, gist, shown
from rsi_pipeline.loop.optimize.likeness import most_like
from rsi_pipeline.models import limits
from rsi_pipeline.models.tasks import ask

SHORTLIST = 3
FOR_A_SMALL_MODEL = 8  # lines, since it loses its way among more


class Shortlist(dspy.Signature):
    """An agent made these mistakes. Find the lines of its instructions that it followed when it
    made them."""

    lines: dict[str, str] = dspy.InputField()
    mistakes: list[dict[str, Any]] = dspy.InputField()
    suspects: list[int] = dspy.OutputField(
        desc=f"The numbers of at most {SHORTLIST} lines, the likeliest first."
    )


class NameLine(dspy.Signature):
    """An agent made these mistakes. Find the line of its instructions that it followed."""

    lines: list[str] = dspy.InputField()
    mistakes: list[dict[str, Any]] = dspy.InputField()
    followed_line: str = dspy.OutputField(desc="That line, copied exactly.")


def by_suspicion(
    adapter: Adapter, dimension: Dimension, lines: list[Line], failures: Sequence[Result]
) -> list[Line]:
    """A model's shortlist comes first, and then whole sections, by likeness to the failures."""
    texts = [f"{line.describes}: {line.text}" if line.describes else line.text for line in lines]
    nearest = most_like(texts, [gist(dimension, result) for result in failures])
    gateway = adapter.judge.gateway

    def shortlist(view: int) -> list[int]:
        room, offered = view // 2, []
        for n in nearest[: FOR_A_SMALL_MODEL if gateway.models.l2.is_local else None]:
            offered += [n] * ((room := room - len(texts[n])) > 0)
        mistakes = [
            shown(dimension, result, view // PARTS_OF_A_VIEW)
            | {"feedback": result.scores[dimension.name].note}
            for result in failures[:EXAMPLES]
        ]
        if gateway.models.l2.is_local:  # asked for numbers, it lists them all
            own = {whole_line(texts[n]): n for n in sorted(offered)}
            given, choices = (
                {"lines": list(own), "mistakes": mistakes},
                {"followed_line": list(own)},
            )
            answer = ask(gateway, "l2", NameLine, given, choices=choices, scope=adapter.scope)
            return [own[line]] if (line := answer["followed_line"]) in own else []
        inputs = {"lines": {str(n + 1): texts[n] for n in sorted(offered)}, "mistakes": mistakes}
        named = ask(gateway, "l2", Shortlist, inputs, scope=adapter.scope)["suspects"]
        return [n - 1 for n in named if n - 1 in offered][:SHORTLIST]

    first: list[int] = []
    with suppress(BadReply, CallFailed):
        first = limits.within(gateway.view("l2"), shortlist) if lines[1:] else []
    sections = list(dict.fromkeys(_section(lines[n]) for n in nearest))
    rest = sorted(nearest, key=lambda n: sections.index(_section(lines[n])))
    order = [*first[:1], *nearest[:1], *first, *nearest[:SHORTLIST], *rest]
    return [lines[n] for n in dict.fromkeys(order)]


def _section(line: Line) -> object:
    return line.describes.partition(".")[0] or line.section
