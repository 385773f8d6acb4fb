"""Fills a span in from its OpenTelemetry attributes and events, under any convention."""

from contextlib import suppress
from typing import Any

from rsi_pipeline._util.text import as_data, first_of
from rsi_pipeline.core.spans import Span, is_pause
from rsi_pipeline.loop.ingest.chats.messages import messages_in
from rsi_pipeline.loop.ingest.formats import genai, openinference, vendors
from rsi_pipeline.loop.ingest.values import MISSHAPEN, name_in, text_or_none

USERS = ("user.id", "enduser.id", "enduser.pseudo.id", "langfuse.user.id")
CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
FAILED = "failed"  # for a span that gives no reason
DROPPED = ("droppedattributescount", "droppedattributes", "droppedeventscount", "droppedevents")
OVER_THE_LIMIT = (
    "the tracer dropped some of a model call's messages, at its limit for a span. "
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT"
)


def read(
    span: Span,
    values: dict[str, Any],
    events: list[tuple[Any, dict[str, Any]]],
    dropped: bool = False,
) -> Span:
    """Where conventions overlap, the later one here wins."""
    values = vendors.decoded(values)
    for found in (openinference.read(values), vendors.read(values), genai.read(values, events)):
        span = span.but(**{key: value for key, value in found.items() if value not in (None, [])})
    if dropped and (span.kind == "model" or span.asked or span.said):
        span = _with_what_is_whole(span, values)
    raised = next((event for name, event in events if name == "exception"), {})
    cause = ": ".join(
        str(raised[k]) for k in ("exception.type", "exception.message") if k in raised
    )
    error = span.error or text_or_none(values.get("error.type"))
    metadata = as_data(values.get("metadata"))
    values = (metadata if isinstance(metadata, dict) else {}) | values
    return span.but(
        error=(cause or text_or_none(values.get("error.type")) or error)
        if error == FAILED or (error and is_pause(cause))
        else error,
        user=name_in(first_of(values, *USERS) or _ending(values, "user_id", "userId"), "user"),
        conversation=name_in(
            first_of(values, *CONVERSATIONS)
            or _ending(values, "session_id", "sessionId", "thread_id"),
            "conversation",
        ),
        reference=as_data(values.get("rsi.reference")),
        label=name_in(values.get("llm.prompt_template.version"), "prompt version"),
    )


def has_dropped(span: dict[str, Any]) -> bool:
    return any(float(span.get(key) or 0) for key in DROPPED)


def _with_what_is_whole(span: Span, values: dict[str, Any]) -> Span:
    """Messages that take many attributes may lack any. One attribute is there or not."""
    if "gen_ai.input.messages" in values and "gen_ai.output.messages" in values:
        return span
    with suppress(*MISSHAPEN):
        if messages_in(span.input) and messages_in(span.output):
            return span.but(asked=[], said=[])
    return span.but(doubt=OVER_THE_LIMIT)


def failure(status: Any, message: Any) -> str | None:
    failed = str(status).upper().endswith("ERROR") or str(status) == "2"
    return (text_or_none(message) or FAILED) if failed else None


def _ending(values: dict[str, Any], *names: str) -> Any:
    return next((value for key, value in values.items() if key.rpartition(".")[2] in names), None)
