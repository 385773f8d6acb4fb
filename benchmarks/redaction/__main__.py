"""Prints what redaction misses and what it mangles. With --cases, also each such text."""

import re
import sys

from benchmarks.redaction.cases import HARMLESS, PRIVATE
from rsi_pipeline.sdk.redaction.redactor import Redactor

STAND_IN = re.compile(r"\[[A-Z_]+_[0-9a-f]+\]")


def is_missed(around: str, value: str) -> bool:
    """A value of which any letter or digit is left counts as missed."""
    left = STAND_IN.sub("", Redactor().text(around.format(value)))
    return sum(map(str.isalnum, left)) > sum(map(str.isalnum, around))


def main() -> None:
    missed = {
        kind: [around.format(value) for around, value in cases if is_missed(around, value)]
        for kind, cases in PRIVATE.items()
    }
    redact = Redactor().text
    mangled = {kind: [t for t in texts if redact(t) != t] for kind, texts in HARMLESS.items()}
    sizes = {kind: len(PRIVATE.get(kind) or HARMLESS[kind]) for kind in (*PRIVATE, *HARMLESS)}
    for error, found in (("missed", missed), ("mangled", mangled)):
        for kind, texts in found.items():
            print(f"{kind}: {len(texts)} of {sizes[kind]:,} {error}")
            for text in texts[:10] if "--cases" in sys.argv else []:
                print(f"    {text}")


if __name__ == "__main__":
    main()
