"""Replaces personal data and secrets with stand-ins. One value always gets the same stand-in."""

import hmac
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, TypeVar

from rsi_pipeline.ingest.sensitive import CARD, FIELDS, PATTERNS, PHONE_FIELD, Pattern
from rsi_pipeline.records import Record
from rsi_pipeline.text import as_data

KEY = "RSI_REDACTION_KEY"
STAND_IN = r"\[[A-Z_]+_[0-9a-f]{4,10}\]"
# In text that was escaped for printing, the n of a `\n` is no part of the address after it.
UNTOUCHED = re.compile(rf"({STAND_IN}|\\[nrt])")
IDS, OURS = {"id", "trace_id", "parent"}, {"kind", "role", "prompt_version", "call_id"}
R = TypeVar("R", bound=Record)


class Redactor:
    def __init__(
        self,
        patterns: Mapping[str, str] | None = None,
        keep: Iterable[str] = (),
        enabled: bool = True,
    ) -> None:
        own = [Pattern(name.upper(), re.compile(p)) for name, p in (patterns or {}).items()]
        self._patterns = [*PATTERNS, *own] if enabled else []
        self._keep = {p.plain(value) for value in keep for p in PATTERNS if p.regex.search(value)}
        self._keep |= set(keep)
        self._key = os.environ.get(KEY, "").encode()
        self.text = lru_cache(256)(self._text)  # spans repeat the history

    @property
    def fingerprint(self) -> str:
        return self._stand_in("KEY", "")

    def record(self, record: R) -> R:
        if not self._patterns:
            return record
        changes = {
            name: self._id(value) if name in IDS else self.value(value)
            for name, value in record
            if name not in OURS
        }
        return record.but(**changes)

    def _id(self, name: str | None) -> str | None:
        """Ids must stay apart, and one of only letters and digits is no card but by chance."""
        if not name or name.isalnum() or self.text(name) == name:
            return name
        return self._stand_in("ID", name)

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, Record):
            return self.record(value)
        if isinstance(value, dict):
            outer = name if PHONE_FIELD.search(name) else ""  # as in {"phone": {"home": ...}}
            return {self.text(str(k)): self.value(v, outer or str(k)) for k, v in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if (
            not self._patterns
            or isinstance(value, bool)
            or not isinstance(value, str | int | float)
        ):
            return value
        text = value if isinstance(value, str) else str(value).removesuffix(".0")
        redacted = self.text(text)
        if redacted == text and not UNTOUCHED.fullmatch(text):
            for field, pattern in FIELDS:
                if field.search(name) and pattern.regex.fullmatch(text):
                    redacted = self._replacement(pattern, text)
        return value if redacted == text else redacted

    def _text(self, text: str) -> str:
        if (data := as_data(text)) is not text:  # so that it stays JSON, and its keys count
            redacted = self.value(data)
            return text if redacted == data else json.dumps(redacted, ensure_ascii=False)
        folded = text.casefold()
        for pattern in self._patterns:
            if any(hint in folded for hint in pattern.hints):
                replace: Callable[[re.Match[str]], str] = partial(self._replace, pattern)
                pieces = [text] if pattern.spans_lines else UNTOUCHED.split(text)
                pieces[::2] = [pattern.regex.sub(replace, piece) for piece in pieces[::2]]
                text = "".join(pieces)
        return text

    def _replace(self, pattern: Pattern, match: re.Match[str]) -> str:
        """A group named `value` is the part to replace, where the rest is only its label."""
        start, end = match.span("value" if match.groupdict().get("value") else 0)
        value = self._replacement(pattern, match.string[start:end])
        return match.string[match.start() : start] + value + match.string[end : match.end()]

    def _replacement(self, pattern: Pattern, value: str) -> str:
        plain = pattern.plain(value)
        return self._stand_in(pattern.kind, plain) if plain and plain not in self._keep else value

    def _stand_in(self, kind: str, value: str) -> str:
        # There are so few card numbers that a longer hash would give one away.
        length = 4 if kind == CARD else 10
        signed = hmac.digest(self._key, f"{kind} {value}".encode(errors="replace"), "sha256")
        return f"[{kind}_{signed.hex()[:length]}]"
