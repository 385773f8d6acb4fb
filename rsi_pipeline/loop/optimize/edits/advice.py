"""What the lines about arguments and about the choice of a tool have in common."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from rsi_pipeline._util.languages import language_of
from rsi_pipeline._util.text import whole_line
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.optimize.aspects import BY_ASPECT
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.race import Aspect
from rsi_pipeline.models.tasks import Task

LEAST_SUBJECTS, MOST_LINES, EXAMPLES = 3, 6, 6


def is_common(rows: Collection[Trace]) -> bool:
    return len({row.subject for row in rows}) >= LEAST_SUBJECTS


def draft_of(
    brief: Brief, aspect: Aspect, rows: list[Trace], lines: Sequence[Callable[[], Rule]]
) -> Draft:
    covers = {(row.id, brief.dimension.name) for row in rows}
    return Draft(lines, BY_ASPECT, rows, covers, aspect)


def places_for(brief: Brief, places: Collection[str]) -> list[Line | None]:
    """The advice is in English, so only such descriptions get it. None stands for the prompt."""
    lines = (line for line in brief.open_lines if line.describes in places)
    found: list[Line | None] = [line for line in lines if language_of(line.text) == "en"]
    return found or [None]


def written(brief: Brief, task: Task, shown: dict[str, Any], sample: int) -> str:
    def write(_: int, avoid: list[str] | None) -> str:
        return whole_line(brief.ask(task, shown | {"do_not_use": avoid}, sample)["instruction"])

    return brief.until_allowed(write)
