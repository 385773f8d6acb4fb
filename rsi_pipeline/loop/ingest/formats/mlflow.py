"""MLflow's traces: `Trace.to_json()`, or the rows of `search_traces()`.

From mlflow/entities/trace.py and mlflow/tracing/constant.py.
"""

from collections.abc import Iterator
from typing import Any

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import otlp, span_lists
from rsi_pipeline.loop.ingest.values import loosely, name_in, objects

NAME = "MLflow"
METADATA = ("tracemetadata", "requestmetadata")  # the second is MLflow 2's


def recognises(row: dict[str, Any]) -> bool:
    row = _whole(row)
    return ("info" in row and pick(row, "data.spans") is not None) or "tracemetadata" in row


def spans(row: dict[str, Any]) -> Iterator[Span]:
    row = _whole(row)
    info = loosely(row.get("info") or row)
    metadata = as_data(first_of(info, *METADATA)) or {}
    if not (listed := objects(pick(row, "data.spans") or row.get("spans"))):
        raise ValueError("it is an MLflow trace without its spans. Export them with it")
    user = name_in(metadata.get("mlflow.trace.user"), "user")
    session = name_in(metadata.get("mlflow.trace.session"), "session")
    expected = (pick(each, "expectation.value") for each in _expectations(info))
    reference = next(expected, None)
    for raw in map(loosely, listed):
        for span in (otlp if otlp.recognises(raw) else span_lists).spans(raw):
            yield span.but(
                user=user or span.user,
                conversation=session or span.conversation,
                reference=reference if span.reference is None else span.reference,
            )


def _whole(row: dict[str, Any]) -> dict[str, Any]:
    """A table has the trace in one column as JSON, and parts of it in others as Python prints."""
    return as_data(row["trace"]) if "traceid" in row and pick(row, "trace.info") else row


def _expectations(info: dict[str, Any]) -> list[dict[str, Any]]:
    listed = objects(info.get("assessments"))
    named = (each for each in listed if each.get("assessment_name") == "expected_response")
    return [each for each in named if each.get("valid", True)]
