"""The runs of one conversation are one subject, even if no row names a user or a session."""

from collections.abc import Iterable, Iterator

from rsi_pipeline._util.text import as_text, digest
from rsi_pipeline.core.records import Step
from rsi_pipeline.loop.ingest.readers.rows import Row, named_subject

MOST_OPEN = 100_000  # conversations


def threaded(rows: Iterable[Row]) -> Iterator[Row]:
    """A run whose history is an earlier run's whole talk gets that run's subject.

    Each run is continued once, so conversations that merely begin alike stay apart.
    """
    open_: dict[str, list[str]] = {}
    for row in rows:
        if row.chat and row.chat.is_run and (trace := row.trace) and not named_subject(trace):
            if trace.history and (earlier := open_.get(key := _key(trace.history))):
                row = row._replace(item=(trace := trace.but(subject=earlier.pop())))
                if not earlier:
                    del open_[key]
            own = [Step(kind="user", result=trace.input), *trace.steps]
            own.append(Step(kind="assistant", result=trace.output))
            open_.setdefault(_key(trace.history + own), []).append(trace.subject)
            if len(open_) > MOST_OPEN:
                del open_[next(iter(open_))]
        yield row


def _key(steps: list[Step]) -> str:
    """All that the user said, and the last reply. An agent may drop its calls from the history."""
    said = [step for step in steps if step.kind == "user"] + steps[-1:]
    return digest([as_text(step.result).strip() for step in said])
