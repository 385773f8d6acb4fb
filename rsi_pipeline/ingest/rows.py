"""One row of a file becomes one trace. A ValueError says why it cannot."""

import re
from datetime import UTC, datetime
from typing import Any

from dateutil import parser
from pydantic import TypeAdapter

from rsi_pipeline.ingest.chat import from_chat
from rsi_pipeline.prompts import UNKNOWN, version_of
from rsi_pipeline.records import Step, Trace
from rsi_pipeline.text import as_data, as_text, digest, is_blank, one_line

SUBJECT_KEYS = ("subject", "subject_id", "user_id", "user", "conversation_id", "session_id")
TIME_KEYS = ("time", "timestamp", "created_at", "created")
MAX_ID_CHARACTERS = 255
_EPOCH = TypeAdapter(datetime)


def to_trace(row: Any, *, need_output: bool = True) -> Trace:
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    row = {re.sub(r"[ -]", "_", key.strip().lower()): value for key, value in row.items()}
    if "messages" in row and "input" not in row:
        fields = from_chat(row)
    else:
        fields = _from_columns(row, need_output)
    identity = _name(_first(row, "id", "trace_id"), "id") or digest(row)
    prompt = fields.pop("prompt", None) or _text(_first(row, "prompt"))
    label = _name(_first(row, "prompt_version"), "prompt_version")
    trace = Trace(
        id=identity,
        subject=_name(_first(row, *SUBJECT_KEYS), "subject") or identity,
        time=_time(_first(row, *TIME_KEYS)),
        reference=_first(row, "reference"),
        error=_text(row.get("error") or None),
        prompt=prompt,
        prompt_version=version_of(prompt) if prompt else label or UNKNOWN,
        **fields,
    )
    try:
        trace.model_dump_json()
    except ValueError as error:  # found now, and not when it is stored or sent to a model
        raise (UnicodeError if "surrogate" in str(error) else RecursionError) from error
    return trace


def _from_columns(row: dict[str, Any], need_output: bool) -> dict[str, Any]:
    if is_blank(row.get("input")):
        raise ValueError(f"it has no input; its keys are {one_line(', '.join(row)) or 'none'}")
    raw_steps = _first(row, "steps", "tool_calls") or []
    if not isinstance(raw_steps, list) or not all(isinstance(step, dict) for step in raw_steps):
        raise ValueError("steps must be a JSON list of objects")
    steps, output = [_step(step) for step in raw_steps], _first(row, "output")
    if need_output and "output" not in row and not steps and not row.get("error"):
        raise ValueError(f"it has no output; its keys are {one_line(', '.join(row))}")
    answers = [n for n, s in enumerate(steps) if s.kind == "assistant" and not is_blank(s.result)]
    if output is None and answers:  # the root was left empty, and a child has the answer
        output = steps.pop(answers[-1]).result
    return {"input": row["input"], "output": output, "steps": steps}


def _step(step: dict[str, Any]) -> Step:
    stated = str(_first(step, "kind", "type", "role") or "").lower()
    is_tool = stated.startswith(("tool", "function")) or (not stated and "arguments" in step)
    return Step(
        kind="tool" if is_tool else "user" if stated == "user" else "assistant",
        name=_text(step.get("name")) or "",
        arguments=as_data(_first(step, "arguments", "input")),
        result=_first(step, "result", "output", "content"),
    )


def _first(row: dict[str, Any], *keys: str) -> Any:
    return next((row[key] for key in keys if not is_blank(row.get(key))), None)


def _text(value: Any) -> str | None:
    return None if is_blank(value) else as_text(value)


def _name(value: Any, field: str) -> str:
    name = (_text(value) or "").strip()
    if len(name) > MAX_ID_CHARACTERS or re.search(r"[\x00-\x1f\x7f]", name):
        raise ValueError(f"its {field} must be one line of at most {MAX_ID_CHARACTERS} characters")
    return name


def _time(value: Any) -> datetime | None:
    if value is None:
        return None
    text = as_text(value).strip()
    try:
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return _EPOCH.validate_python(text).astimezone(UTC)
        # Read twice with opposite assumptions: a time is sure only if it needs none of them.
        year_first = bool(re.match(r"\d{4}", text))
        first, second = (
            parser.parse(text, dayfirst=day_first, default=default, tzinfos=_zone)
            for day_first, default in (
                (False, datetime(2000, 1, 1, tzinfo=UTC)),
                (not year_first, datetime(2004, 3, 3, tzinfo=UTC)),
            )
        )
        if first == second:
            return first.replace(tzinfo=first.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f"its time '{one_line(text, 40)}' is unreadable or ambiguous; "
        "write it like 2026-11-01T23:30:00Z"
    )


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a zone's abbreviation can mean several offsets")
    return offset or 0
