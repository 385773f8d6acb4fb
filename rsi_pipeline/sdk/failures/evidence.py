"""Takes personal data out of a failure, and then cuts its evidence to a token limit."""

import re
from collections.abc import Iterable
from typing import Any

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_text, one_line, shorten, size
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import Evidence, Failure
from rsi_pipeline.sdk.failures.browser import MOST_SCREENSHOTS
from rsi_pipeline.sdk.redaction.redactor import Redactor

KINDS = ("state", "logs", "page", "network", "console")
TYPED = "[TYPED]"
LONGEST_LINE, LONGEST_STACK, LONGEST_INPUT = 300, 4000, 100_000
LONGEST_READ = 20_000  # characters of one text that are redacted. Far fewer are kept
LARGEST_SCREENSHOT = 1_000_000
# Playwright's errors repeat what it was about to type.
ABOUT_TO_TYPE = re.compile(r"""\b((?:fill|type|press_?[sS]equentially)\()(["']).*\2\)""")
HEADER = re.compile(r"""(?i)\b((?:cookies?|authorization)["']? *[:=] *).+""")
QUERY = re.compile(r"""(https?://[^\s?#;"']+)[?#;][^\s"']+""")


def cleaned(
    failure: Failure, settings: Triage, redactor: Redactor, typed: Iterable[str] = ()
) -> Failure:
    """`typed` is what went into a form. It is removed everywhere, as no pattern finds names."""
    private = _pattern(typed)

    def clean(text: str) -> str:
        text = shorten(text, LONGEST_READ)
        text = text.encode(errors="replace").decode().replace("\0", " ")
        text = HEADER.sub(r"\1[SECRET]", text)
        text = redactor.text(QUERY.sub(r"\1", ABOUT_TO_TYPE.sub(rf"\1{TYPED})", text)))
        return private.sub(TYPED, text) if private else text

    room = settings.context_tokens * CHARACTERS_PER_TOKEN
    error = _at_most(clean(failure.error), room // 4)
    lines = {
        kind: [one_line(clean(line), LONGEST_LINE) for line in _worth_reading(kind, given)]
        for kind in KINDS
        if (given := getattr(failure.evidence, kind)) is not None
    }
    pictures = [p for p in failure.evidence.screenshots if len(p) <= LARGEST_SCREENSHOT]
    evidence = Evidence(
        url=one_line(clean(failure.evidence.url), LONGEST_LINE),
        **_fitted(lines, room - size(error)),
        screenshots=[] if settings.screenshots == "none" else pictures[-MOST_SCREENSHOTS:],
    )
    fits = len(as_text(failure.input)) <= LONGEST_INPUT
    label = failure.label and failure.label.but(
        description=one_line(clean(failure.label.description), LONGEST_LINE),
    )
    return failure.but(
        **{name: redactor.text(getattr(failure, name)) for name in ("site", "key")},
        subject=redactor.subject(failure.subject),
        error=error,
        stack=_at_most(clean(failure.stack), LONGEST_STACK),
        evidence=evidence,
        input=_each_text(redactor.value(failure.input), clean) if fits else None,
        label=label,
    )


def _at_most(text: str, limit: int) -> str:
    """Leaves room for the mark of the cut, so that cleaning twice changes nothing."""
    return text if len(text) <= limit else shorten(text, limit - 40)


def _pattern(typed: Iterable[str]) -> re.Pattern[str] | None:
    values = {" ".join(value.split()) for value in typed} - {"true", "false", "yes", "null"}
    values = set(filter(_is_long, values))
    forms = {"(?i:" + r"(?:\s|%20|\+)+".join(map(re.escape, v.split())) + ")" for v in values}
    # A page greets Ada Lovelace as Ada.
    names = {word for value in values if value.count(" ") < 4 for word in value.split()}
    forms |= {re.escape(word) for word in names if _is_long(word) and _may_be_name(word)}
    either = "|".join(sorted(forms, key=len, reverse=True))
    return (
        re.compile(rf"(?:(?<![A-Za-z\d\[])|(?<=%20))(?:{either})(?![A-Za-z\d])") if forms else None
    )


def _is_long(text: str) -> bool:
    return len(text) > (2 if text.isascii() else 1)


def _may_be_name(word: str) -> bool:
    return word[0].isalpha() and not word[0].islower()  # many scripts have no capitals


def _each_text(value: Any, clean: Any) -> Any:
    if isinstance(value, dict):
        return {clean(key): _each_text(item, clean) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, clean) for item in value]
    return clean(value) if isinstance(value, str) else value


def _worth_reading(kind: str, lines: list[str]) -> list[str]:
    return _from_the_start(kind, list(dict.fromkeys(_from_the_start(kind, lines)))[:300])


def _from_the_start(kind: str, lines: list[str]) -> list[str]:
    """Puts first what matters most: a page's top, or the last events. It is its own inverse."""
    return lines if kind in ("page", "state") else lines[::-1]


def _fitted(lines: dict[str, list[str]], room: int) -> dict[str, list[str]]:
    """Each kind gets an equal share, and what a short one leaves goes to the longer ones."""
    kept: dict[str, list[str]] = {}
    for kind in sorted(lines, key=lambda kind: sum(map(size, lines[kind]))):
        share, taken = room // (len(lines) - len(kept)), []
        for line in _from_the_start(kind, lines[kind]):
            if size(line) + 4 <= share:
                taken.append(line)
                share, room = share - size(line) - 4, room - size(line) - 4
        kept[kind] = _from_the_start(kind, taken)
    return kept
