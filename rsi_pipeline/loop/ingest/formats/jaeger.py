"""Jaeger's JSON, from its API or its UI's download."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from rsi_pipeline._util.text import first_of
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import attributes
from rsi_pipeline.loop.ingest.values import Json, loosely, objects, otel_id, time_in, under

NAME = "Jaeger"


def recognises(row: Json) -> bool:
    return "operationname" in row and "spanid" in row


def spans(row: Json) -> Iterator[Span]:
    tags, start = _pairs(row.get("tags")), time_in(row.get("starttime"))
    logs = [_pairs(log.get("fields")) for log in objects(row.get("logs"))]
    parents = [link.get("spanID") for link in objects(row.get("references"))]
    failed = "error" if str(tags.get("error")).lower() == "true" else tags.get("otel.status_code")
    span = Span(
        trace_id=otel_id(row.get("traceid")),
        id=otel_id(row["spanid"]),
        parent=otel_id(parents[0] if parents else row.get("parentspanid")),
        name=str(row["operationname"] or ""),
        start=start,
        end=start and start + timedelta(microseconds=float(row.get("duration") or 0)),
        error=attributes.failure(failed, tags.get("otel.status_description")),
    )
    events = [(first_of(log, "event", "message"), log) for log in logs]
    yield attributes.read(span, tags, events, attributes.has_dropped(loosely(under(tags, "otel"))))


def _pairs(tags: Any) -> Json:
    return {str(tag.get("key")): tag.get("value") for tag in objects(tags)}
