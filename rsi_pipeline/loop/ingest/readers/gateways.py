"""A gateway logs each model call as a row, including retries and side calls, which are no runs."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain
from pathlib import Path

from rsi_pipeline._util.text import as_text, is_blank, strings
from rsi_pipeline.core.logged_prompts import are_alike
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.loop.ingest.chats.side_calls import is_side_task, quotable
from rsi_pipeline.loop.ingest.readers.rows import Row, named_subject

MOST_BEFORE, MOST_AFTER = 200, 50  # rows
LONGEST_RETRY = timedelta(seconds=60)
LONGEST_TITLE = 120  # characters
SIDE_CALL = (
    "it is a side call about row {}, such as for a title, and no answer of the agent's. "
    "To judge such calls, log them in a file of their own"
)


def without_failed_tries(rows: Iterable[Row]) -> Iterator[Row]:
    """A client sends a failed request again. The user saw only the last try."""
    held: deque[Row] = deque()
    for row in rows:
        if _has_failed(row) and (found := [n for n, new in enumerate(held) if _retries(new, row)]):
            held[found[-1]] = _in_place_of(held[found[-1]], [row])  # the log is newest first
            continue
        if tries := [earlier for earlier in held if _retries(row, earlier)]:
            held = deque(each for each in held if not any(each is one for one in tries))
            row = _in_place_of(row, tries)
        held.append(row)
        while len(held) > MOST_AFTER * bool(row.chat or any(map(_has_failed, held))):
            yield held.popleft()
    yield from held


def _has_failed(row: Row) -> bool:
    return bool(row.chat and not row.chat.said and row.trace and row.trace.error)


def _retries(row: Row, failed: Row) -> bool:
    if not (_has_failed(failed) and row.chat and failed.chat):
        return False
    new, old = row.trace, failed.trace
    if not (new and old and new.time and old.time and (row.chat.said or new.error)):
        return False
    is_same_user = named_subject(new) == named_subject(old)
    is_soon = timedelta(0) <= new.time - old.time <= LONGEST_RETRY
    return is_same_user and is_soon and not row.grows and row.chat.asked == failed.chat.asked


def _in_place_of(row: Row, tries: list[Row]) -> Row:
    given = (given for each in tries for given in (*each.replaces, each.given))
    return row._replace(replaces=(*row.replaces, *given))


def without_side_calls(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    """Sets aside a call that is about a run before or after it, such as one for its title."""
    before: deque[Row] = deque(maxlen=MOST_BEFORE)
    after: deque[Row] = deque()

    def settled(row: Row) -> Row:
        if not ((trace := row.trace) and trace.prompt):
            return row
        if about := _about(trace, chain(before, after)):
            cause = SIDE_CALL.format(about)
            return row._replace(item=BadRow(file=str(path), row=row.number, cause=cause))
        before.appendleft(row)
        return row

    for row in rows:
        after.append(row)
        while len(after) > MOST_AFTER * isinstance(row.item, Trace | BadRow):
            yield settled(after.popleft())
    while after:
        yield settled(after.popleft())


def _about(side: Trace, others: Iterable[Row]) -> int | None:
    """The row that `side` quotes, if it asks for a side task, or says less under another prompt."""
    prompt, said = str(side.prompt), len(as_text(side.output))
    is_named = is_side_task(prompt)
    if not is_named and (said > LONGEST_TITLE or is_blank(side.output) or side.tool_calls):
        return None
    shown = ""
    for row in others:
        if not ((run := row.trace) and run.prompt):
            continue
        if (is_named or len(prompt) < len(run.prompt)) and not is_side_task(run.prompt):
            # A conversation's next turn holds the last one too, in its history.
            turns = (step.result for step in side.history + side.steps if is_named)
            shown = shown or "\n".join(strings([side.input, prompt, *turns]))
            if any(text in shown for text in filter(None, map(quotable, (run.input, run.output)))):
                says_less = 2 * said < len(as_text(run.output))
                if is_named or (says_less and not are_alike(prompt, run.prompt)):
                    return row.number
    return None
