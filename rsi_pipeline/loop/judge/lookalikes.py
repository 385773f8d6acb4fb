"""Makes up values for stand-ins, to find out whether a result depends on the real values."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import cycle

from rsi_pipeline._util.text import digest
from rsi_pipeline.sdk.redaction.stand_ins import CARD, EMAIL, PHONE, parts

# A 9 is any digit, and a ~ any letter. A kind's shapes vary as much as its real values do.
SHAPES = {
    EMAIL: ["~~~~~~~~@~~~~~~.com", "~~.~~~~~~9999@~~~~-~~~~~~~~~.~~.~~"],
    PHONE: ["+99999999999", "(999) 999-9999", "999-999-9999", "+99 99 9999 9999"],
    CARD: ["9999999999999999", "9999 9999 9999 9999"],
}
OTHER_SHAPES = ["~~~~~~~~", "~~-9999999999~~~~~~~~~~~~~~~~~~~~"]
# Text that could be part of such a value. A plain word is assumed not to be.
PARTS = {
    EMAIL: re.compile(r"[\w.+-]*@[\w.-]+|[\w.+-]+@|[\w-]*\.[a-z]{2,}(?:\.[a-z]{2,})*", re.I),
    PHONE: re.compile(r"\+\d[\d ().-]*|(?:[ ().-]*\d){4,}"),
    CARD: re.compile(r"(?:[ -]?\d){4,}"),
}
OTHER_PARTS = re.compile(r"(?=.*[A-Za-z])(?=.*[\d_-])\S{3,}|\d{4,}")
ATOM = re.compile(
    r"(\(\?<?[:=!]|\(\?P<\w+>|\(\?\w+[):]|\\.|\[(?:\\.|[^\]])+\]|.)(\{[\d,]+\}|[*+?])?"
)
MOST_PARTS = 8


def guesses(
    hidden: set[str], shapes: Mapping[str, str], sought: list[str]
) -> Iterator[dict[str, str]]:
    """Each guess gives every stand-in a value. `shapes` holds the shapes that are known."""
    kinds = {stand_in: parts(stand_in)[0] for stand_in in sorted(hidden)}
    options = {
        stand_in: [shapes[stand_in]] if stand_in in shapes else SHAPES.get(kind, OTHER_SHAPES)
        for stand_in, kind in kinds.items()
    }
    made = [
        {stand_in: _filled(own[n % len(own)], stand_in) for stand_in, own in options.items()}
        for n in range(max(map(len, options.values())))
    ]
    yield from made
    tried = 0
    for text in sought:
        fitting = [s for s, kind in kinds.items() if _may_hold(kind, shapes.get(s), text)]
        if fitting and (tried := tried + 1) <= MOST_PARTS:
            yield made[0] | dict.fromkeys(fitting, text)


@lru_cache(4096)
def spelled_by(pattern: str) -> list[str]:
    """Text that matches each part of a regular expression, split at its groups and choices."""
    text = ""
    for atom, times in ATOM.findall(pattern):
        least = re.match(r"\{(\d+)", times)
        number = min(int(least[1]), 64) if least else int(times in ("", "+"))
        text += "\0" if atom[0] in "()|^$" else _example(atom) * number
    return [stretch.strip() for stretch in text.split("\0") if stretch.strip()]


def _example(atom: str) -> str:
    with suppress(re.error):
        return next((sign for sign in f"{atom[-1]}7aA- " if re.fullmatch(atom, sign)), "")
    return ""


def _may_hold(kind: str, shape: str | None, text: str) -> bool:
    if not PARTS.get(kind, OTHER_PARTS).fullmatch(text):
        return False
    return shape is None or re.sub(r"\d", "9", text) in shape


def _filled(shape: str, stand_in: str) -> str:
    """Equal stand-ins get equal values, and others differ."""
    draws = cycle(bytes.fromhex(digest(stand_in, length=64)))
    signs = {"9": "0123456789", "~": "bcdfghjklmnpqrstvwxz"}
    return "".join(signs[c][next(draws) % len(signs[c])] if c in signs else c for c in shape)
