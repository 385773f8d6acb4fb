"""LangSmith's runs: exported, or in the two halves in which its SDK sends them."""

from collections.abc import Iterator

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Kind, Span
from rsi_pipeline.loop.ingest.chats import setups
from rsi_pipeline.loop.ingest.values import (
    Json,
    as_dict,
    loosely,
    name_in,
    objects,
    text_or_none,
    time_in,
    tokens_in,
)

NAME = "LangSmith"
KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "retriever": "retrieval"}
USAGES = (
    "usage_metadata",
    "usage",
    "llm_output.token_usage",
    "generations.0.0.message.kwargs.usage_metadata",
)


def recognises(row: Json) -> bool:
    is_run = "input" not in row and ("runtype" in row or "dottedorder" in row)
    return is_run or (bool(row) and row.keys() <= {"post", "patch"})


def spans(row: Json, parent: Span | None = None) -> Iterator[Span]:
    if row.keys() <= {"post", "patch"}:
        for run in objects(row.get("post")) + objects(row.get("patch")):
            yield from spans(loosely(run))
        return
    identity = name_in(first_of(row, "id", "runid"), "id")
    above = [segment.partition("Z")[2] for segment in str(row.get("dottedorder") or "").split(".")]
    trace_id = row.get("traceid") or above[0] or (parent.trace_id if parent else identity)
    parent_id = row.get("parentrunid") or (parent.id if parent else "".join(above[-2:-1]))
    about, outputs = as_dict(pick(row, "extra.metadata")), as_data(row.get("outputs"))
    # Not the run's own `session_id`, which names its project.
    thread = first_of(about, "thread_id", "session_id", "conversation_id")
    usages = [{"total": row.get("totaltokens")}, *(pick(outputs, path) for path in USAGES)]
    span = Span(
        trace_id=name_in(trace_id, "trace id"),
        id=identity,
        parent=name_in(parent_id, "parent"),
        name=str(row.get("name") or ""),
        kind=KINDS.get(str(row.get("runtype")).lower()),
        start=time_in(row.get("starttime")),
        end=time_in(row.get("endtime")),
        input=as_data(row.get("inputs")) or None,
        output=outputs or None,
        setup=setups.stated(pick(row, "extra.invocation_params")),
        error=text_or_none(row.get("error")),
        tokens=next(filter(None, map(tokens_in, usages)), None),
        user=name_in(about.get("user_id"), "user"),
        conversation=name_in(thread, "thread"),
    )
    yield span
    for child in objects(row.get("childruns")):
        yield from spans(loosely(child), span)
