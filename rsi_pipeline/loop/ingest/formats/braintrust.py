"""Braintrust's spans: fetched, exported, or as its SDK sends them.

From braintrust/logger.py and braintrust/span_types.py.
"""

from collections.abc import Iterator

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Kind, Span
from rsi_pipeline.loop.ingest.values import Json, loosely, name_in, text_or_none, time_in, tokens_in

NAME = "Braintrust"
KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool"}
ASIDES = ("score", "classifier", "review", "facet", "preprocessor", "automation")


def recognises(row: Json) -> bool:
    return "spanid" in row and "rootspanid" in row


def spans(row: Json) -> Iterator[Span]:
    about, metrics, metadata = (
        loosely(as_data(row.get(key)) or {}) for key in ("spanattributes", "metrics", "metadata")
    )
    is_aside = about.get("type") in ASIDES or about.get("purpose") == "scorer"
    kind = "aside" if is_aside else KINDS.get(str(about.get("type")))
    prompt = first_of(metadata, "instructions", "system") if kind == "model" else None
    conversation = first_of(metadata, "sessionid", "conversationid", "threadid")
    yield Span(
        trace_id=name_in(row["rootspanid"], "root span id"),
        id=name_in(row["spanid"], "span id"),
        parent=name_in(pick(row, "spanparents.0"), "parent"),
        name=str(about.get("name") or row.get("name") or ""),
        kind=kind,
        start=time_in(metrics.get("start") or row.get("created")),
        end=time_in(metrics.get("end")),
        input=as_data(first_of(row, "input")),
        output=as_data(first_of(row, "output")),
        asked=[{"role": "system", "content": prompt}] if prompt else [],
        call_id=text_or_none(metadata.get("toolcallid")) if kind == "tool" else None,
        error=text_or_none(row.get("error")),
        tokens=tokens_in(metrics | {"total": metrics.get("tokens")}),
        user=name_in(metadata.get("userid"), "user"),
        conversation=name_in(conversation, "conversation"),
        reference=None if is_aside else first_of(row, "expected"),
    )
