"""Small helpers for the JSON values and untrusted text that traces hold."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

CHARACTERS_PER_TOKEN = 4  # of ASCII. `size` weighs other scripts
JOINERS = "\u200c\u200d"  # unprintable, but Persian and Indic words are spelled with them


def digest(*parts: Any, length: int = 16) -> str:
    canonical = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(canonical.encode()).hexdigest()[:length]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_data(value: Any) -> Any:
    """The object or list that a string spells out, else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def as_answer(value: Any) -> Any:
    """What a reply says, apart from its thinking. JSON is read, also inside a code fence."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("<think>") and "</think>" in value:
        value = value.partition("</think>")[2]
    fenced = re.fullmatch(r"(?is)```(?:json)?(.*)```", value.strip())
    data = as_data(fenced[1] if fenced else value)
    return value if isinstance(data, str) else data


def size(text: str) -> int:
    """The length in UTF-8 bytes, which predicts tokens in any script better than characters."""
    return len(text.encode(errors="replace"))


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def first_of(row: dict[str, Any], *keys: str) -> Any:
    for key in keys:  # a generator takes three times as long, and each row comes here often
        if key in row and not is_blank(row[key]):
            return row[key]
    return None


def strings(value: Any) -> list[str]:
    """Every scalar inside a JSON value, as text."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [] if value is None else [as_text(value)]


def lowered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: lowered(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(lowered, value))
    return value.lower() if isinstance(value, str) else value


def pick(value: Any, path: str) -> Any:
    """The part of a value at a dotted path, or None. `*` stands for every key or item."""
    if not path:
        return value
    value = as_answer(value)
    key, _, rest = path.partition(".")
    if key == "*" and isinstance(value, dict | list):
        return [pick(item, rest) for item in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return pick(value[int(key)], rest)
    return pick(value.get(key), rest) if isinstance(value, dict) else None


def first_at(value: Any, paths: Iterable[str]) -> Any:
    """The first part at one of these dotted paths that is not empty, or None."""
    return next(filter(None, (pick(value, path) for path in paths)), None)


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters cut ...] {text[-half:]}"


def one_line(text: str, limit: int = 200) -> str:
    """Text that cannot move a terminal's cursor or start a new line."""
    shown = (c if c.isprintable() or c in JOINERS else " " for c in text[: limit * 4])
    line = " ".join("".join(shown).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def whole_line(text: str) -> str:
    """As `one_line`, with nothing cut."""
    return one_line(text, len(text) + 1)


def code_span(text: str) -> str:
    """Markdown that shows text as it is: no link, mention, image or table break."""
    return "`" + (one_line(text).replace("`", "'").replace("|", "/") or " ") + "`"


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
