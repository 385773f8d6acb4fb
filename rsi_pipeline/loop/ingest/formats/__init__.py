"""One module for each tracing format, and one for each convention of attributes."""

from collections.abc import Iterator
from typing import Any

from rsi_pipeline._util.text import first_of, is_blank, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import (
    atif,
    bedrock,
    braintrust,
    claude_code,
    codex,
    gemini,
    jaeger,
    langfuse,
    langsmith,
    litellm,
    mlflow,
    otlp,
    sharegpt,
    span_lists,
)
from rsi_pipeline.loop.ingest.values import Json, loosely, storable, under

# Each has a NAME, which is its row in docs/traces.md, and `recognises(row)`.
SPANS = (otlp, jaeger, langfuse, langsmith, mlflow, braintrust, span_lists)  # with `spans(row)`
CHATS = (bedrock, litellm, gemini, sharegpt, atif)  # with `as_chat(row)`
SESSIONS = (claude_code, codex)  # with `turns(rows, path, read)`
LISTS = (
    "data",
    "spans",
    "traces",
    "runs",
    "observations",
    "results",
    "items",
    "rows",
    "records",
    "events",
    "logevents",
)
REPLACED = ("input", "output", "messages", "contents", "candidates")
OWN = ("subject", "time", "tokens", "error")
CONTENT = {"messages", "conversations", "response", "steps"}  # a row has these, and no envelope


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
        elif CONTENT.isdisjoint(row) and not any(each.recognises(row) for each in SPANS):
            listed = first_of(row, *LISTS)
            # A row with a list of `results` has a question too; an envelope has no prose.
            is_envelope = not any(isinstance(v, str) and " " in v for v in value.values())
            inside = listed if is_envelope and isinstance(listed, list) else None
    if inside is None or not depth:
        yield value
    else:
        for item in inside:
            yield from unwrapped(item, depth - 1)


def as_chat(row: Json) -> Json:
    """Converts a row in one of CHATS to a plain chat log. The keys in OWN keep their values."""
    for each in CHATS:
        if each.recognises(row):
            rest = {key: value for key, value in row.items() if key not in REPLACED}
            own = {key: row[key] for key in OWN if not is_blank(row.get(key))}
            return rest | each.as_chat(row) | own
    return row


def spans_in(given: Any) -> list[Span] | None:
    """None for a row in no tracing format."""
    if not isinstance(given, dict):
        return None
    row = loosely(given)
    if columns := under(given, "attributes"):  # a table gives each attribute a column
        row["attributes"] = {name: cell for name, cell in columns.items() if cell not in (None, "")}
    for each in SPANS:
        if each.recognises(row):
            spans = list(map(storable, each.spans(row)))
            if not all(span.trace_id and span.id for span in spans):
                raise ValueError("a span has no id, or no trace id")
            return spans
    return None
