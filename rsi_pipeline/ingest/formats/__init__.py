"""One module for each tracing format, and one for each convention of attributes."""

from collections.abc import Iterator
from typing import Any

from rsi_pipeline.ingest.formats import jaeger, langfuse, langsmith, otlp, span_lists
from rsi_pipeline.ingest.formats.dotted import under
from rsi_pipeline.ingest.span import Span
from rsi_pipeline.ingest.values import loosely, storable
from rsi_pipeline.text import first_of, pick

FORMATS = (otlp, jaeger, langfuse, langsmith, span_lists)
LISTS = ("data", "spans", "traces", "runs", "observations", "results", "items", "rows", "records")


def is_one_chat(items: list[Any]) -> bool:
    return bool(items) and all(pick(item, "role") and not pick(item, "input") for item in items)


def unwrapped(value: Any, depth: int = 4) -> Iterator[Any]:
    """The rows inside the lists and envelopes that APIs put around them."""
    inside: Any = None
    if isinstance(value, list):
        inside = [{"messages": value}] if is_one_chat(value) else value
    elif isinstance(value, dict) and "input" not in (row := loosely(value)):
        if otlp.is_export(row):
            inside = list(otlp.records(row))
        elif not any(each.recognises(row) for each in FORMATS):
            listed = first_of(row, *LISTS)
            # A row with a list of `results` has a question too; an envelope has no prose.
            is_envelope = not any(isinstance(v, str) and " " in v for v in value.values())
            inside = listed if is_envelope and isinstance(listed, list) else None
    if inside is None or not depth:
        yield value
    else:
        for item in inside:
            yield from unwrapped(item, depth - 1)


def spans_in(given: Any) -> list[Span] | None:
    """None for a row in no tracing format."""
    if not isinstance(given, dict):
        return None
    row = loosely(given)
    if columns := under(given, "attributes"):  # a table gives each attribute a column
        row["attributes"] = {name: cell for name, cell in columns.items() if cell not in (None, "")}
    for each in FORMATS:
        if each.recognises(row):
            spans = list(map(storable, each.spans(row)))
            if not all(span.trace_id and span.id for span in spans):
                raise ValueError("a span has no id, or no trace id")
            return spans
    return None
