"""Replaces personal data and secrets with stand-ins. One value always gets the same stand-in."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from rsi_pipeline._util.text import as_data
from rsi_pipeline.core.records import Record
from rsi_pipeline.sdk.redaction import stand_ins
from rsi_pipeline.sdk.redaction.kept import Kept
from rsi_pipeline.sdk.redaction.numbers import PHONE_FIELD
from rsi_pipeline.sdk.redaction.pattern import UNTOUCHED, Pattern, narrowed, replaced
from rsi_pipeline.sdk.redaction.sensitive import FIELDS, PATTERNS
from rsi_pipeline.sdk.redaction.stand_ins import CARD, IDS, OURS, PHONE, SUBJECTS, portable, swapped

KEY = "RSI_REDACTION_KEY"
NAMING = [replace(pattern, fit=None) for pattern in PATTERNS if pattern.names]
R = TypeVar("R", bound=Record)
T = TypeVar("T")
Found = dict[str, str]  # by its stand-in, each value as it was written
# Takes a subject, its name, and a shorter name. Gives the one that the store knows it by.
Known = Callable[[str, str, str], str]


class Redactor:
    def __init__(
        self,
        patterns: Mapping[str, str] | None = None,
        keep: Iterable[str] = (),
        enabled: bool = True,
        *,
        seal: str = "",
        own: Iterable[str] = (),
        known: Known = lambda subject, name, short: name,
    ) -> None:
        """`seal` is the store's key. Values in the team's `own` texts are kept, except secrets."""
        self._custom = [
            Pattern(name.upper(), re.compile(regex), custom=True)
            for name, regex in (patterns or {}).items()
        ]
        self._patterns, self._enabled, self._known = [*PATTERNS, *self._custom], enabled, known
        self._key = os.environ.get(KEY, "")
        self._seal = "" if self._key else seal
        self._listed = Kept(self._patterns, keep)
        self._kept = Kept(self._patterns, keep, own)
        self._values = {
            stand_ins.sealed(seal, form): value
            for (kind, plain), value in self._kept.values.items()
            for whole in [portable(self._key, kind, plain)]
            for form in (whole, stand_ins.shortened(whole))
            for seal in ("", self._seal)
            if kind != CARD  # several cards share one stand-in
        }
        self._scan = lru_cache(256)(self._scanned)  # spans repeat the history
        self.subject = lru_cache(100_000)(self._subject)

    @property
    def fingerprint(self) -> str:
        return portable(self._key, "KEY", "")

    def record(self, record: R, found: Found | None = None) -> R:
        """Adds to `found` what it takes out."""
        if not self._enabled:
            return record
        own: Found = {}

        def redacted(name: str, value: Any) -> Any:
            if name in IDS:
                return self.id(value)
            return self.subject(value) if name in SUBJECTS else self.value(value, "", own)

        changes = {name: redacted(name, value) for name, value in record if name not in OURS}
        if own and (shapes := getattr(record, "shapes", None)) is not None:
            changes["shapes"] = _shapes(own) | shapes
        if found is not None:
            found |= own
        return record.but(**changes)

    def value(self, value: Any, name: str = "", found: Found | None = None) -> Any:
        found = {} if found is None else found
        if isinstance(value, Record):
            return self.record(value, found)
        if isinstance(value, dict):
            outer = name if PHONE_FIELD.search(name) else ""  # as in {"phone": {"home": ...}}
            return {
                self.value(str(key), "", found): self.value(item, outer or str(key), found)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, name, found) for item in value]
        if not self._enabled or isinstance(value, bool) or not isinstance(value, str | int | float):
            return value
        text = value if isinstance(value, str) else str(value).removesuffix(".0")
        redacted, own = self._scan(text, name if text[:1].isdecimal() else "")
        found |= own
        if name and redacted == text and not UNTOUCHED.fullmatch(text):
            for pattern in _in_field(name):
                if pattern.regex.fullmatch(narrowed(text)):
                    redacted = self._stand_in(pattern, text, found)
        return value if redacted == text else redacted

    def text(self, text: str) -> str:
        return self._scan(text, "")[0] if self._enabled else text

    def restored(self, record: R) -> R:
        """Puts back the values that were redacted in the record, but are kept by this redactor."""
        return swapped(record, lambda s: self._values.get(s, s)) if self._values else record

    def sealed(self, value: T) -> T:
        return swapped(value, lambda stand_in: stand_ins.sealed(self._seal, stand_in))

    def names(self, subject: str) -> tuple[str, str]:
        """A subject's name, and a shorter one that it may be stored under, and may share."""
        name = self._name(subject, [*NAMING, *self._patterns]) if self._enabled else subject
        short = swapped(name, stand_ins.shortened)
        return (self.sealed(name), self.sealed(short)) if self._enabled else (name, name)

    def id(self, name: str) -> str:
        """Keeps ids distinct. One of only letters and digits is left, even if it looks private."""
        patterns = [*NAMING, *(self._patterns if self._seal else self._custom)]
        if not (self._enabled and name) or name.isalnum() or self._name(name, patterns) == name:
            return name
        return self.sealed(portable(self._key, "ID", name))

    def _subject(self, subject: str) -> str:
        name, short = self.names(subject)
        return name if subject == name == short else self._known(subject, name, short)

    def _name(self, name: str, patterns: Sequence[Pattern]) -> str:
        """Ignores the values in the prompt and the rubric, so that editing those renames nobody."""

        def stand_in(pattern: Pattern, value: str) -> str:
            plain = pattern.plain_form(value)
            if self._listed.has(pattern.kind, plain):
                return value
            return portable(self._key, pattern.kind, plain, in_name=True, custom=pattern.custom)

        return replaced(name, patterns, stand_in)

    def _scanned(self, text: str, field: str) -> tuple[str, Found]:
        found: Found = {}
        if (data := as_data(text)) is not text:  # so that it stays JSON, and its keys count
            redacted = self.value(data, "", found)
            return text if redacted == data else json.dumps(redacted, ensure_ascii=False), found
        text = swapped(text, lambda s: self._values.get(s) or stand_ins.sealed(self._seal, s))
        return replaced(text, self._patterns, partial(self._stand_in, found=found), field), found

    def _stand_in(self, pattern: Pattern, value: str, found: Found) -> str:
        plain = pattern.plain_form(value)
        if not plain or self._kept.has(pattern.kind, plain):
            return value
        stand_in = self.sealed(portable(self._key, pattern.kind, plain, custom=pattern.custom))
        found.setdefault(stand_in, value)
        return stand_in


@lru_cache(4096)
def _in_field(name: str) -> list[Pattern]:
    return [pattern for field, pattern in FIELDS.items() if re.search(field, name)]


def _shapes(found: Found) -> dict[str, str]:
    numbers = (s for s in found if stand_ins.parts(s)[0] in (PHONE, CARD))
    return {stand_in: re.sub(r"\d", "9", found[stand_in]) for stand_in in numbers}
