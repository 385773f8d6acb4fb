"""Spans one after another: from an SDK's console exporter, Phoenix, or a team's own dump."""

from collections.abc import Iterator

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import attributes, otlp
from rsi_pipeline.loop.ingest.values import Json, loosely, objects, otel_id, time_in

NAME = "Lists of spans"


def recognises(row: Json) -> bool:
    holds_attributes = "input" not in row and any(key.startswith("attributes") for key in row)
    return bool(holds_attributes and _id(row, "span") and _id(row, "trace"))


def spans(row: Json) -> Iterator[Span]:
    values = _flat(otlp.pairs(as_data(row.get("attributes"))))
    if kind := row.get("spankind"):  # Phoenix lifts it out of the attributes
        values.setdefault("openinference.span.kind", kind)
    events = map(loosely, objects(first_of(row, "events", "spanevents")))
    status = pick(row, "status.code") or pick(row, "status.status_code") or row.get("statuscode")
    said = pick(row, "status.description") or pick(row, "status.message")
    span = Span(
        trace_id=_id(row, "trace"),
        id=_id(row, "span"),
        parent=otel_id(first_of(row, "parentspanid", "parentid") or pick(row, "parent.span_id")),
        name=str(first_of(row, "name", "spanname") or ""),
        start=time_in(first_of(row, "starttime", "timestamp")),
        end=time_in(row.get("endtime")),
        error=attributes.failure(status or row.get("status"), said or row.get("statusmessage")),
    )
    named = [(first_of(e, "name", "eventname"), otlp.pairs(e.get("attributes"))) for e in events]
    yield attributes.read(span, values, named, attributes.has_dropped(row))


def _id(row: Json, of: str) -> str:
    return otel_id(first_of(row, f"{of}id", f"context{of}id") or pick(row, f"context.{of}_id"))


def _flat(values: Json) -> Json:
    """Some stores nest the dotted names. What is nested stays under its own name too."""
    found = dict(values)
    for key, value in values.items():
        inner = dict(enumerate(value)) if key.endswith("_messages") and value else value
        if isinstance(inner, dict) and not key.endswith(".value"):
            found |= _flat({f"{key}.{name}": item for name, item in inner.items()})
    return found
