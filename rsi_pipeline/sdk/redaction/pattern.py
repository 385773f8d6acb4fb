"""One way in which a private value is written, and the search for it."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from rsi_pipeline.sdk.redaction.stand_ins import STAND_IN

CONTEXT = 40  # characters before a match that may say what it is
DIGITS = re.compile(r"\d(?:\D{0,3}\d){6,}")
WIDE = re.compile(r"[\uff01-\uff5e\u3000]|[^\D0-9]")
# In text that was escaped for printing, the n of a `\n` is no part of the address after it.
UNTOUCHED = re.compile(rf"({STAND_IN.pattern}|\\[nrt])")
StandIn = Callable[["Pattern", str], str]  # gives what takes the place of a value


@dataclass(frozen=True)
class Pattern:
    kind: str
    regex: re.Pattern[str]  # a group named `value` is the value, and the rest only its label
    plain: Callable[[str], str] = str  # one form for each way to write it; empty if it is not one
    # Takes a match and the text before it. Gives the match, a start of it, or "" for no value.
    fit: Callable[[str, str], str] | None = None
    hints: Sequence[str] = ("",)  # in lower case. Text with none of these cannot match
    near: re.Pattern[str] | None = None  # a part of every match that is quick to find
    spans_lines: bool = False
    custom: bool = False  # a user's pattern, which reads the text itself and not its narrow form
    # Whether it also renames ids and subjects, without `fit`. What these match must not change.
    names: bool = False

    def plain_form(self, value: str) -> str:
        return self.plain(value if self.custom else narrowed(value))

    def replace(self, text: str, stand_in: StandIn, field: str) -> str:
        made, position = [], 0
        for start, end in self.spans(text if self.custom else narrowed(text), field):
            made += [text[position:start], stand_in(self, text[start:end])]
            position = end
        return "".join(made) + text[position:]

    def spans(self, text: str, field: str = "") -> Iterator[tuple[int, int]]:
        """Where the values are. `field` is the name that the text stands under."""
        position = 0
        cores = [core.span() for core in self.near.finditer(text)] if self.near else None
        for first, last in [(0, len(text))] if cores is None else cores:
            position = max(position, first - 2 * CONTEXT)
            while position < last:
                match = self.regex.search(text, position, last + CONTEXT)
                if not match or match.start() >= last:
                    break
                start, end = match.span("value" if match.groupdict().get("value") else 0)
                value = text[start:end]
                if self.fit:
                    value = self.fit(value, text[max(start - CONTEXT, 0) : start] or f"{field} ")
                if value and self.plain(value):
                    yield start, start + len(value)
                # Another number may begin inside this one.
                past = start + len(value) if self.near is DIGITS and self.fit else match.end()
                position = max(past, match.start() + 1)


def either(*forms: str) -> str:
    return f"(?:{'|'.join(forms)})"


def replaced(text: str, patterns: Sequence[Pattern], stand_in: StandIn, field: str = "") -> str:
    folded = narrowed(text).casefold()
    has_number, holds = DIGITS.search(folded), folded.__contains__
    for pattern in patterns:
        if (has_number or pattern.near is not DIGITS) and any(map(holds, pattern.hints)):
            is_whole = pattern.spans_lines or not ("[" in text or "\\" in text)
            pieces = [text] if is_whole else UNTOUCHED.split(text)
            pieces[::2] = [pattern.replace(piece, stand_in, field) for piece in pieces[::2]]
            text = "".join(pieces)
    return text


def narrowed(text: str) -> str:
    """With full-width signs and every script's digits as ASCII. Each character keeps its place."""
    return text if text.isascii() or not WIDE.search(text) else text.translate(_narrow_forms())


@cache
def _narrow_forms() -> dict[int, str]:
    wide = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | {0x3000: " "}
    digits = (sign for sign in map(chr, range(128, 0x20000)) if sign.isdecimal())
    return wide | {ord(digit): str(unicodedata.decimal(digit)) for digit in digits}
