"""A gateway logs each model call as a row, and not each of them is a run of the agent."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from rsi_pipeline.ingest.chat import calls_logged
from rsi_pipeline.ingest.rows import Row, plain_keys
from rsi_pipeline.ingest.sides import is_side_task, quotable
from rsi_pipeline.records import BadRow, Trace
from rsi_pipeline.text import digest, strings

MOST_WAITING = 2000  # some agents answer with a call, and nothing ever follows
MOST_RECENT = 200
SIDE_CALL = (
    "it is a side call about row {}, such as for a title, and no answer of the agent's. "
    "To judge such calls, log them in a file of their own"
)


def folded(rows: Iterable[Row]) -> Iterator[Row]:
    """The last row of a tool loop holds it all, so one that ends on a call waits for the next."""
    waiting: dict[str, Row] = {}
    for row in rows:
        if not (isinstance(trace := row.item, Trace) and trace.tool_calls):
            yield row
            continue
        sides = calls_logged(plain_keys(row.given))
        answered, made = ([digest(trace.input, call) for call in side] for side in sides)
        for earlier in [waiting.pop(key) for key in answered if key in waiting]:
            spent = getattr(earlier.item, "tokens", None) or 0
            trace = trace.but(tokens=(trace.tokens or 0) + spent or None)
            row = row._replace(
                item=trace, replaces=(*row.replaces, *earlier.replaces, earlier.given)
            )
        if not made:
            yield row
            continue
        if twin := waiting.pop(made[-1], None):
            yield twin
        waiting[made[-1]] = row
        if len(waiting) > MOST_WAITING:
            yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()


def without_side_calls(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    """Sets aside a row whose prompt names a side task, and that quotes a run just before it."""
    recent: deque[tuple[int, Trace]] = deque(maxlen=MOST_RECENT)
    for row in rows:
        if isinstance(trace := row.item, Trace) and trace.prompt:
            if not is_side_task(trace.prompt):
                recent.appendleft((row.number, trace))
            elif about := _quoted(trace, recent):
                cause = SIDE_CALL.format(about)
                yield row._replace(item=BadRow(file=str(path), row=row.number, cause=cause))
                continue
        yield row


def _quoted(side: Trace, runs: Iterable[tuple[int, Trace]]) -> int | None:
    turns = [step.result for step in side.history + side.steps]
    shown = "\n".join(strings([side.input, side.prompt, turns]))
    for number, run in runs:
        if any(text in shown for text in filter(None, map(quotable, (run.input, run.output)))):
            return number
    return None
