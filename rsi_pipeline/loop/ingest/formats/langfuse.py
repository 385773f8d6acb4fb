"""Langfuse: a downloaded trace, a dump of its API, or the rows of an export."""

from collections.abc import Iterator
from typing import Any

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.chats import setups
from rsi_pipeline.loop.ingest.chats.messages import messages_in
from rsi_pipeline.loop.ingest.formats import attributes
from rsi_pipeline.loop.ingest.values import (
    Json,
    as_dict,
    loaded,
    loosely,
    name_in,
    objects,
    time_in,
    tokens_in,
    under,
)

NAME = "Langfuse"
KINDS = {"GENERATION": "model", "TOOL": "tool", "RETRIEVER": "retrieval"}
KINDS |= dict.fromkeys(["EMBEDDING", "GUARDRAIL", "EVALUATOR"], "aside")


def recognises(row: Json) -> bool:
    is_trace = "id" in row and "timestamp" in row and ("bookmarked" in row or "observations" in row)
    return is_trace or _is_observation(row) or ("trace" in row and "observations" in row)


def spans(row: Json) -> Iterator[Span]:
    if _is_observation(row):
        yield _observation(row)
        return
    trace = loosely(row["trace"]) if isinstance(row.get("trace"), dict) else row
    trace_id = name_in(trace.get("id"), "id")
    yield Span(
        trace_id=trace_id,
        id="run",
        role="run",
        start=time_in(trace.get("timestamp")),
        input=_decoded(trace.get("input")),
        output=_decoded(trace.get("output")),
        user=name_in(trace.get("userid"), "user"),
        conversation=name_in(trace.get("sessionid"), "session"),
        label=name_in(trace.get("version"), "version"),
    )
    listed = as_data(row.get("observations") or trace.get("observations"))
    if not isinstance(pick(listed, "0"), str):  # a list of traces names them by id alone
        yield from (_observation({"traceid": trace_id} | loosely(o)) for o in objects(listed))


def _is_observation(row: Json) -> bool:
    own = "parentobservationid" in row or {"type", "level"} <= row.keys()
    return own and {"id", "traceid", "starttime"} <= row.keys()


def _observation(row: Json) -> Span:
    span = Span(
        trace_id=name_in(row["traceid"], "trace id"),
        id=name_in(row.get("id"), "id"),
        parent=name_in(row.get("parentobservationid"), "parent"),
        name=str(row.get("name") or ""),
        start=time_in(row.get("starttime")),
        end=time_in(row.get("endtime")),
        error=attributes.failure(row.get("level"), row.get("statusmessage")),
    )
    metadata = as_dict(_decoded(row.get("metadata")))
    nested = under(metadata, "attributes") | as_dict(as_data(metadata.get("attributes")))
    span = attributes.read(span, metadata | nested, [])
    given, got = _decoded(row.get("input")), _decoded(row.get("output"))
    usage = tokens_in(row.get("usagedetails")) or tokens_in(row.get("usage"))
    model = first_of(row, "model", "providedmodelname")
    # The API cuts metadata short, so the attributes serve only where the columns do not.
    return span.but(
        kind=span.kind or KINDS.get(str(row.get("type")).upper()),
        input=span.input if given in (None, {}) and span.input is not None else given,
        output=span.output if got in (None, {}) and span.output is not None else got,
        asked=[] if _roles(span.asked) <= _roles(given) else span.asked,
        said=[] if messages_in(got) else span.said,
        doubt=span.doubt if None in (given, got) else "",
        setup=span.setup or setups.stated(row.get("modelparameters"), {"model": model}),
        tokens=span.tokens or usage,
        user=name_in(row.get("userid"), "user") or span.user,
        conversation=name_in(row.get("sessionid"), "session") or span.conversation,
        label=name_in(first_of(row, "promptversion", "version"), "version"),
    )


def _roles(value: Any) -> set[str]:
    return {message.role for message in messages_in(value)}


def _decoded(value: Any) -> Any:
    """Exports wrap a value in a JSON string, and some do so twice."""
    for _ in range(2):
        if isinstance(value, str) and (value.startswith('"') or value == "null"):
            value = loaded(value)
    return None if value == "" else as_data(value)
