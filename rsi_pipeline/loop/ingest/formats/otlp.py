"""OTLP as JSON: from an SDK, the collector's file exporter, or Tempo."""

from collections.abc import Iterator
from typing import Any

from rsi_pipeline._util.text import digest, first_of, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import attributes
from rsi_pipeline.loop.ingest.values import Json, as_dict, loosely, objects, otel_id, time_in

NAME = "OTLP"
RESOURCES = ("resourcespans", "batches", "resourcelogs")


def is_export(row: Json) -> bool:
    return any(key in row for key in RESOURCES) or bool(pick(row, "trace.resourceSpans"))


def records(export: Json) -> Iterator[Json]:
    """Each span and log record alone, so that a bad one takes no other with it."""
    for resource in objects(first_of(export, *RESOURCES) or pick(export, "trace.resourceSpans")):
        scopes = ("scopespans", "instrumentationlibraryspans", "scopelogs")
        for scope in map(loosely, objects(first_of(loosely(resource), *scopes))):
            yield from ({"startTimeUnixNano": 0} | span for span in objects(scope.get("spans")))
            logs = map(loosely, objects(scope.get("logrecords")))
            yield from ({"logRecord": log} for log in logs if otel_id(log.get("traceid")))


def recognises(row: Json) -> bool:
    return "starttimeunixnano" in row or row.keys() == {"logrecord"}


def spans(row: Json) -> Iterator[Span]:
    yield _log(row["logrecord"]) if "logrecord" in row else _span(row)


def _span(raw: Json) -> Span:
    events = [(e.get("name"), pairs(e.get("attributes"))) for e in objects(raw.get("events"))]
    span = Span(
        trace_id=otel_id(raw.get("traceid")),
        id=otel_id(raw.get("spanid")),
        parent=otel_id(raw.get("parentspanid")),
        name=str(raw.get("name") or ""),
        start=time_in(nonzero(raw.get("starttimeunixnano"))),
        end=time_in(nonzero(raw.get("endtimeunixnano"))),
        error=attributes.failure(pick(raw, "status.code"), pick(raw, "status.message")),
    )
    return attributes.read(span, pairs(raw.get("attributes")), events, attributes.has_dropped(raw))


def pairs(listed: Any) -> Json:
    if isinstance(listed, dict):
        return listed
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(listed)}


def _log(raw: Json) -> Span:
    """Some instrumentations send a model's messages as log records, apart from its span."""
    values, body = pairs(raw.get("attributes")), _value(raw.get("body"))
    name = raw.get("eventname") or values.get("event.name")
    time = nonzero(raw.get("timeunixnano")) or nonzero(raw.get("observedtimeunixnano"))
    record = Span(
        trace_id=otel_id(raw.get("traceid")),
        id=f"log {digest(raw)}",
        parent=otel_id(raw.get("spanid")),
        role="log",
        start=time_in(time),
    )
    return attributes.read(record, {}, [(name, values | as_dict(body))])


def _value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for kind, inside in loosely(value).items():
        if kind == "arrayvalue":
            return [_value(item) for item in objects(pick(inside, "values"))]
        if kind == "kvlistvalue":
            return pairs(pick(inside, "values"))
        if inside is not None:
            return int(inside) if kind == "intvalue" and isinstance(inside, str) else inside
    return None


def nonzero(time: Any) -> Any:
    return None if time in (0, "0") else time
