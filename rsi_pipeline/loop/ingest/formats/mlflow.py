"""MLflow's traces: `Trace.to_json()`, or the rows of `search_traces()`.

From mlflow/entities/trace.py and mlflow/tracing/constant.py.
"""

from collections.abc import Iterator

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.formats import otlp, span_lists
from rsi_pipeline.loop.ingest.values import Json, loosely, name_in, objects

NAME = "MLflow"
METADATA = ("tracemetadata", "requestmetadata")  # the second is MLflow 2's


def recognises(row: Json) -> bool:
    row = _whole(row)
    return ("info" in row and pick(row, "data.spans") is not None) or "tracemetadata" in row


def spans(row: Json) -> Iterator[Span]:
    row = _whole(row)
    info = loosely(row.get("info") or row)
    metadata = as_data(first_of(info, *METADATA)) or {}
    if not (listed := objects(pick(row, "data.spans") or row.get("spans"))):
        raise ValueError("it is an MLflow trace without its spans. Export them with it")
    user = name_in(metadata.get("mlflow.trace.user"), "user")
    session = name_in(metadata.get("mlflow.trace.session"), "session")
    expected = (
        each for each in assessments(row) if each.get("assessment_name") == "expected_response"
    )
    reference = pick(next(expected, None), "expectation.value")
    for raw in map(loosely, listed):
        for span in (otlp if otlp.recognises(raw) else span_lists).spans(raw):
            yield span.but(
                user=user or span.user,
                conversation=session or span.conversation,
                reference=reference if span.reference is None else span.reference,
            )


def assessments(row: Json) -> list[Json]:
    """Those that no later one has overridden."""
    row = _whole(row)
    listed = objects(loosely(row.get("info") or row).get("assessments"))
    return [each for each in listed if each.get("valid", True)]


def _whole(row: Json) -> Json:
    """A table's column `trace` has all of it as JSON. Its other columns are not valid JSON."""
    return as_data(row["trace"]) if "traceid" in row and pick(row, "trace.info") else row
