"""Fills a span in from its OpenTelemetry attributes and events, under any convention."""

from contextlib import suppress
from typing import Any

from rsi_pipeline._util.text import as_data, first_of
from rsi_pipeline.core.records import Setup
from rsi_pipeline.core.spans import Span, is_pause
from rsi_pipeline.loop.ingest.chats import setups
from rsi_pipeline.loop.ingest.chats.messages import messages_in
from rsi_pipeline.loop.ingest.formats import genai, openinference, vendors
from rsi_pipeline.loop.ingest.values import (
    MISSHAPEN,
    Json,
    as_dict,
    listed,
    name_in,
    text_or_none,
    under,
)

USERS = ("user.id", "enduser.id", "enduser.pseudo.id", "langfuse.user.id")
CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "mlflow.chat.tools")
PARAMETERS = ("llm.invocation_parameters", "langfuse.observation.model.parameters")
MODELS = ("llm.model_name", "langfuse.observation.model.name", "ai.model.id")
EXCEPTION = ("exception.type", "exception.message")
FAILED = "failed"  # for a span that gives no reason
DROPPED = ("droppedattributescount", "droppedattributes", "droppedeventscount", "droppedevents")
OVER_THE_LIMIT = (
    "the tracer dropped some of a model call's messages, at its limit for a span. "
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT"
)


def read(span: Span, values: Json, events: list[tuple[Any, Json]], dropped: bool = False) -> Span:
    """Where conventions overlap, the later one here wins."""
    values = vendors.decoded(values)
    for found in (openinference.read(values), vendors.read(values), genai.read(values, events)):
        span = span.but(**{key: value for key, value in found.items() if value not in (None, [])})
    if dropped and (span.kind == "model" or span.asked or span.said):
        span = _with_what_is_whole(span, values)
    raised = next((event for name, event in events if name == "exception"), {})
    cause = ": ".join(str(raised[key]) for key in EXCEPTION if key in raised)
    error = span.error or text_or_none(values.get("error.type"))
    values = as_dict(as_data(values.get("metadata"))) | values
    if error == FAILED or (error and is_pause(cause)):
        error = cause or text_or_none(values.get("error.type")) or error

    def named(keys: tuple[str, ...], *endings: str) -> Any:
        others = (value for key, value in values.items() if key.rpartition(".")[2] in endings)
        return first_of(values, *keys) or next(others, None)

    conversation = named(CONVERSATIONS, "session_id", "sessionId", "thread_id")
    return span.but(
        error=error,
        setup=_setup(values) if span.kind == "model" else None,
        user=name_in(named(USERS, "user_id", "userId"), "user"),
        conversation=name_in(conversation, "conversation"),
        reference=as_data(values.get("rsi.reference")),
        label=name_in(values.get("llm.prompt_template.version"), "prompt version"),
    )


def _setup(values: Json) -> Setup | None:
    tools = (
        first_of(values, *TOOLS)
        or [each.get("tool.json_schema") for each in listed(values, "llm.tools")]
        or listed(values, "llm.request.functions")
    )
    return setups.stated(
        {"tools": tools or None},
        under(values, "gen_ai.request"),
        *map(values.get, PARAMETERS),
        {"model": first_of(values, *MODELS)},
    )


def has_dropped(span: Json) -> bool:
    return any(float(span.get(key) or 0) for key in DROPPED)


def _with_what_is_whole(span: Span, values: Json) -> Span:
    """After a drop, trusts only messages that fit in one attribute, which is whole or absent."""
    if "gen_ai.input.messages" in values and "gen_ai.output.messages" in values:
        return span
    with suppress(*MISSHAPEN):
        if messages_in(span.input) and messages_in(span.output):
            return span.but(asked=[], said=[])
    return span.but(doubt=OVER_THE_LIMIT)


def failure(status: Any, message: Any) -> str | None:
    failed = str(status).upper().endswith("ERROR") or str(status) == "2"
    return (text_or_none(message) or FAILED) if failed else None
