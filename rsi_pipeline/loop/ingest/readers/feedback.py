"""Adds a row for the feedback that stands in a trace's own row."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rsi_pipeline.core.records import BadRow, Feedback, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import feedback
from rsi_pipeline.loop.ingest.readers.rows import Row, identity_of, mapped, own_id
from rsi_pipeline.loop.ingest.values import MISSHAPEN, cause_of


def with_feedback(
    rows: Iterable[Row], origin: str, fields: Mapping[Any, str], may_be_filled_in: bool = True
) -> Iterator[Row]:
    """`may_be_filled_in` says that a row may have been stored before it had its feedback."""
    last, undated = None, set[str]()  # two rows with no time may be two runs that are alike
    for row in rows:
        found: list[Feedback | BadRow] = []
        try:
            found += _feedback_in(row, fields) if row.given is not last else ()
        except MISSHAPEN as error:
            cause = f"{cause_of(error)}. Its trace is read without the feedback"
            found.append(BadRow(file=origin, row=row.number, cause=cause))
        last = row.given
        if row.trace and not row.trace.time and not found:
            undated.add(row.trace.id)
        if found and may_be_filled_in and row.trace and not own_id(mapped(row.given, fields)):
            earlier = _as_first_logged(row.given, fields)
            if undated.isdisjoint(identity_of(mapped(each, fields)) for each in earlier):
                row = row._replace(replaces=(*row.replaces, *earlier))
        yield row
        yield from (Row(row.number, each, row.given) for each in found)


def _feedback_in(row: Row, fields: Mapping[Any, str]) -> Iterable[Feedback]:
    if isinstance(item := row.item, Trace) and isinstance(row.given, dict):
        own = mapped(row.given, fields), item.id, item.subject
        return [*feedback.in_plain_row(*own), *feedback.on_messages(*own)]
    return feedback.beside_spans(row.given, item.trace_id) if isinstance(item, Span) else ()


def _as_first_logged(given: dict[str, Any], fields: Mapping[Any, str]) -> list[dict[str, Any]]:
    """A row with no id is known by its hash, which feedback that is filled in later changes."""
    names = {fields.get("feedback", "feedback").partition(".")[0].lower(), "feedback_comment"}
    own = [key for key in given if str(key).lower() in names]
    bare = {key: value for key, value in given.items() if key not in own}
    return [bare, *(given | dict.fromkeys(own, blank) for blank in (None, ""))]
