"""Learns whether the agent uses a file, by running it with that file taken away."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from rsi_pipeline._util.errors import BudgetSpent, CallFailed, ModelDown, RsiError
from rsi_pipeline.core.records import Trace, Usage
from rsi_pipeline.loop.validate.changed import Changed
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.runners.transport import TimedOut

FILE_PROBES = 32  # traces


def runs_the_same_without(
    changed: Changed, root: Path, files: list[str], rows: list[Trace]
) -> bool:
    if not all((root / name).is_file() for name in files):
        return False  # a deleted file may be missed
    for some in (rows[:1], rows[1:FILE_PROBES]):
        whole = [_probe(changed.program, changed, trace) for trace in some]
        with ExitStack() as stack:
            for name in files:
                stack.enter_context(_spoilt(root / name))
            broken = stack.enter_context(closing(changed.start(changed.program.agent)))
            if any(_probe(broken, changed, t) != was for t, was in zip(some, whole, strict=True)):
                return False
    return True


def first_idle(changed: Changed, root: Path, files: list[str], rows: list[Trace]) -> str | None:
    """A file without which every run that was tried still works."""

    def works(program: Program, trace: Trace) -> bool | None:
        ran = _probe(program, changed, trace)
        return None if ran is None else not (ran.error or any(step.error for step in ran.steps))

    @cache
    def working(first: int, last: int) -> list[Trace]:
        return [trace for trace in rows[first:last] if works(changed.program, trace)]

    def is_needed(name: str, good: list[Trace]) -> bool:
        with _spoilt(root / name), closing(changed.start(changed.program.agent)) as broken:
            return any(works(broken, trace) is False for trace in good)

    for name in (name for name in files if (root / name).is_file()):
        if not (is_needed(name, working(0, 1)) or is_needed(name, working(1, FILE_PROBES))):
            return name
    return None


def _probe(program: Program, changed: Changed, trace: Trace) -> Ran | None:
    """None is an outage."""
    try:
        return program.own_agent.run(changed.prompt, trace, "probe")[0].but(usage=Usage())
    except (BudgetSpent, ModelDown):
        raise
    except (CallFailed, TimedOut):
        return None
    except RsiError as error:
        return Ran(error=str(error))


@contextmanager
def _spoilt(file: Path) -> Iterator[None]:
    """A link to nowhere stands in for it, which also fails code that reads a whole folder."""
    aside = file.rename(file.with_name(f".{file.name}.kept"))
    file.symlink_to("nowhere")
    try:
        yield
    finally:
        aside.replace(file)
