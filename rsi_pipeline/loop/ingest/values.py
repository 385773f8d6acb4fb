"""Times, ids, token counts and keys, as exports write them."""

import base64
import json
import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

from dateutil import parser
from pydantic import ValidationError

from rsi_pipeline._util.text import as_data, as_text, first_of, is_blank, one_line
from rsi_pipeline.config.settings import explain
from rsi_pipeline.core.records import Record
from rsi_pipeline.loop.ingest.readers.text_files import NAME_THE_ENCODING

MAX_ID_CHARACTERS = 255
# What a reader raises on a row that has a format's keys, with values of the wrong shape.
MISSHAPEN = (ValueError, RecursionError, TypeError, AttributeError, OverflowError)
IS_HIDDEN = (
    "its tracer hid the input or the answer. Unset OpenInference's OPENINFERENCE_HIDE_ "
    "variables, or LiteLLM's turn_off_message_logging"
)
Json = dict[str, Any]
R = TypeVar("R", bound=Record)


def cause_of(error: Exception) -> str:
    match error:
        case json.JSONDecodeError():
            return f"invalid JSON at column {error.colno}: {error.msg}"
        case UnicodeError():
            return f"it is not valid UTF-8. {NAME_THE_ENCODING}"
        case RecursionError():
            return "it is nested too deeply"
        case ValidationError():
            return explain(error)
        case ValueError():
            return str(error)
    return f"a value in it is not of the type that its format asks for ({error})"


def storable(record: R) -> R:
    try:
        record.model_dump_json()
    except ValueError as error:  # here it stops one row; later it would stop a whole step
        if "surrogate" not in str(error):
            raise RecursionError from error
        return storable(_without_halves(record))
    return record


def _without_halves(value: Any) -> Any:
    """A logger that cuts text to a length may leave half an emoji, which UTF-8 cannot hold."""
    if isinstance(value, Record):
        return value.but(**{name: _without_halves(item) for name, item in value})
    if isinstance(value, dict):
        return {_without_halves(key): _without_halves(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_without_halves, value))
    return re.sub("[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) else value


def loosely(row: Json) -> Json:
    """The row with keys such that `traceId`, `trace_id` and `Trace ID` are one."""
    return {_loose(key): value for key, value in row.items()}


@lru_cache(4096)
def _loose(key: Any) -> str:
    return re.sub(r"[\W_]", "", str(key).lower())


def under(values: Json, prefix: str) -> Json:
    """Attributes are flat, so conventions spell an object as dotted keys with one prefix."""
    start = f"{prefix}."
    return {key[len(start) :]: value for key, value in values.items() if key.startswith(start)}


def listed(values: Json, prefix: str) -> list[Json]:
    """The items of `prefix.0.key`, `prefix.1.key` and so on. A number may be left out."""
    items: dict[int, Json] = defaultdict(dict)
    for key, value in under(values, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            items[int(number)][rest] = value
    return [items[number] for number in sorted(items)]


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def loaded(value: Any) -> Any:
    """Any value that a text spells in JSON, or else the value itself."""
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


def objects(value: Any) -> list[Json]:
    value = as_data(value) or []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(
            f"it holds '{one_line(as_text(value), 40)}' where a list of objects is due"
        )
    return value


def text_or_none(value: Any) -> str | None:
    return None if is_blank(value) else as_text(value)


def name_in(value: Any, field: str) -> str:
    name = (text_or_none(value) or "").strip()
    if len(name) > MAX_ID_CHARACTERS or re.search(r"[\x00-\x1f\x7f]", name):
        raise ValueError(f"its {field} must be one line of at most {MAX_ID_CHARACTERS} characters")
    # A data frame with an empty cell turns user 7 into 7.0, who would be another subject.
    return name if "version" in field else re.sub(r"^(\d+)\.0$", r"\1", name)


def otel_id(value: Any) -> str:
    """In lower-case hex, whether it was written so, in base64 or as a number."""
    if isinstance(value, int):
        value = f"{value:016x}" if value < 2**64 else f"{value:032x}"
    name = name_in(value, "id")
    if re.fullmatch(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==", name):
        name = base64.b64decode(name).hex()
    if re.fullmatch(r"(0x)?[0-9a-fA-F]+", name):
        name = name.removeprefix("0x").lower()
    return name if name.strip("0") else ""


def tokens_in(usage: Any) -> int | None:
    usage = as_data(usage)
    if not isinstance(usage, dict) or not any(usage.values()):
        return None
    counts = loosely(usage)
    read = first_of(counts, "inputtokens", "prompttokens", "prompttokencount", "prompt", "input")
    written = first_of(
        counts, "outputtokens", "completiontokens", "candidatestokencount", "completion", "output"
    )
    # Anthropic's count of input leaves out the tokens that its cache served or stored.
    cached = [counts.get(f"cache{use}inputtokens") for use in ("read", "creation")]
    total = first_of(counts, "totaltokens", "total", "totaltokencount")
    numbers: list[Any] = [total] if total else [read, written, *cached]
    return sum(int(float(n)) for n in numbers if re.fullmatch(r"\d+(\.0)?", str(n))) or None


def count_in(value: Any, field: str) -> int | None:
    """A whole number, as a spreadsheet may group it. 1.000 could be one or a thousand."""
    text = "" if is_blank(value) else as_text(value).strip()
    if text.lower() in ("", "nan", "null", "none", "n/a", "na", "-"):
        return None
    if re.fullmatch(r"\d{1,3}(?:([,.'\u2019_\s])\d{3})(?:\1\d{3})*", text) and text[-4:] != ".000":
        return int(re.sub(r"\D", "", text))
    if whole := re.fullmatch(r"(\d+)(?:[.,]0{1,2})?|(\d{1,3}(?:,\d{3})+)\.0+", text):
        return int(whole[1] or whole[2].replace(",", ""))
    raise ValueError(f"its {field} '{one_line(text, 40)}' is no whole number; write it like 2500")


def time_in(value: Any) -> datetime | None:
    if is_blank(value):
        return None
    text = f"{value:f}" if isinstance(value, float) else as_text(value).strip()
    with suppress(ValueError, OverflowError):
        if number := re.fullmatch(r"(\d{9,19})(\.\d+)?", text):
            # Seconds, milliseconds, microseconds or nanoseconds, by the number of digits.
            return datetime.fromtimestamp(float(text) / 1000 ** ((len(number[1]) - 9) // 3), UTC)
        if moment := _parsed(text):
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    raise ValueError(
        f"its time '{one_line(text, 40)}' is unreadable or ambiguous; "
        "write it like 2026-11-01T23:30:00Z"
    )


def _parsed(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # Parsed twice, with opposite assumptions. If the results differ, the text is ambiguous.
    year_first = bool(re.match(r"\d{4}", text))
    first, second = (
        parser.parse(text, dayfirst=day_first, default=default, tzinfos=_zone)
        for day_first, default in (
            (False, datetime(2000, 1, 1, tzinfo=UTC)),
            (not year_first, datetime(2004, 3, 3, tzinfo=UTC)),
        )
    )
    return first if first == second else None


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("a zone's abbreviation can mean several offsets")
    return offset or 0
