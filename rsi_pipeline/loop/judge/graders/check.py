"""Compares the answer with an expected value."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, Self
from unicodedata import normalize

from pydantic import JsonValue, model_validator

from rsi_pipeline._util.text import as_answer, as_data, as_text, one_line, pick, strings
from rsi_pipeline._util.words import bare_words, folded, quotes, word_count
from rsi_pipeline.config.settings import compiles
from rsi_pipeline.core.records import Trace, Turn
from rsi_pipeline.core.workspace import files_after, files_in, original
from rsi_pipeline.loop.judge.graders.base import LEFT_OUT, Finding, Grader, Target, work_in

MISSING, INSTEAD = "Left out: ", ", but the right answer is "
FAULTS = {  # by how the note starts
    LEFT_OUT: "Leaves this part of the answer out",
    MISSING: "Leaves expected items out",
    "Should not be there": "Lists items that should not be there",
    "The answer does not match": "Answers in another form than the one asked for",
    "The answer has": "Answers at too great a length",
    "Nothing is cited": "Cites nothing",
    "Cited, but not": "Cites words that are not in the input",
    "It removed content": "Removes content from the files",
}


class Check(Grader):
    """A test in code, with no model."""

    key = "check"

    kind: Literal[
        "equals", "same_items", "contains", "matches", "max_words", "quotes_input", "keeps_words"
    ]
    """What code tests the output for."""
    reference: str = ""
    """Dotted path to the expected value in the trace's reference. Default: all of it."""
    input: str = ""
    """Dotted path to the expected value in the input, in place of the reference."""
    value: JsonValue = None
    """A fixed expected value, pattern or limit, in place of the reference."""

    @model_validator(mode="after")
    def _has_its_value(self) -> Self:
        if self.kind == "max_words" and not isinstance(self.value, int):
            raise ValueError("max_words needs a whole number as its value")
        if self.kind == "matches":
            if not isinstance(self.value, str):
                raise ValueError("matches needs a regular expression as its value")
            compiles(self.value)
        return self

    @property
    def needs_reference(self) -> bool:
        reads_input = self.input or self.kind in ("quotes_input", "keeps_words")
        return self.value is None and not reads_input

    def expected(self, trace: Trace) -> Any:
        if self.kind == "keeps_words":
            return files_in(trace.input)
        if self.kind == "quotes_input" or self.input:
            return pick(trace.input, self.input)
        return pick(trace.reference, self.reference) if self.needs_reference else self.value

    def grade(self, trace: Trace, target: Target) -> Finding:
        if (expected := self.expected(trace)) is None:
            return None, "The component's input has nothing to check against."
        if (output := pick(trace.output, target.output)) is None:
            return 0, LEFT_OUT
        if self.kind == "keeps_words":
            return _keeps_words(trace)
        if self.kind not in ("matches", "max_words"):  # those two are about the answer's form
            output = as_answer(output)
        return CHECKS[self.kind](output, expected)

    def applies(self, trace: Trace, target: Target) -> bool:
        is_known_later = bool(target.component) and not self.needs_reference
        return is_known_later or self.expected(trace) is not None

    def faults(self, note: str, offered: str) -> list[str]:
        if self.kind == "contains" and note.startswith(MISSING):
            if self.input:  # one habit drops them all, whichever the input holds
                return ["Leaves out items that it was given"]
            items = as_data(note.removeprefix(MISSING).removesuffix("."))
            named = strings(items) if isinstance(items, list) else []  # a long list is cut off
            return [*(f'Leaves out "{item}"' for item in named), "Leaves out various expected text"]
        # Among free values, such as dates, one right answer is no more a fault than another.
        if (label := note.partition(INSTEAD)[2].removesuffix(".")) and quotes(offered, label):
            return [f'Gives another answer where "{label}" is right']
        return [title for start, title in FAULTS.items() if note.startswith(start)]

    def scores(self, turn: Turn) -> bool:
        return turn.may_answer and self.kind != "keeps_words"

    def is_for_each_turn(self) -> bool:
        return self.kind == "max_words"

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        if self.kind == "keeps_words":
            return work_in(trace)
        return [pick(trace.output, target.output), self.expected(trace)]

    def sought(self, trace: Trace) -> tuple[list[str], list[str]]:
        if self.kind in ("contains", "equals", "same_items"):
            return strings(self.expected(trace)), []
        return [], [str(self.value)] if self.kind == "matches" else []

    def right_answer(self, trace: Trace) -> Any:
        return self.expected(trace) if self.needs_reference else None

    def under(self, prefix: str) -> Self:
        return self.model_copy(update={"input": prefix + self.input}) if self.input else self

    def grades_conduct(self) -> bool:
        return self.kind == "keeps_words"


def _plain(value: Any) -> Any:
    """Drops differences of letter case, spacing, typography and the order of keys."""
    value = as_data(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(folded(as_text(value)).split())


def _show(value: Any) -> str:
    return one_line(as_text(value))


def _equals(output: Any, wanted: Any) -> Finding:
    if _plain(output) == _plain(wanted):
        return 1, f"Answered {_show(wanted)}, as expected."
    return 0, f"Answered {_show(output)}{INSTEAD}{_show(wanted)}."


def _same_items(output: Any, wanted: Any) -> Finding:
    given, right = ({_plain(x) for x in strings(as_data(value))} for value in (output, wanted))
    if given == right:
        return 1, "The items are the expected ones."
    faults = {"Left out": right - given, "Should not be there": given - right}
    note = " ".join(f"{fault}: {_show(sorted(items))}." for fault, items in faults.items() if items)
    return len(given & right) / len(given | right), note


def _contains(output: Any, wanted: Any) -> Finding:
    parts = strings(wanted)
    missing = [part for part in parts if not quotes(output, part)]
    if not missing:
        return 1, "Everything expected is there."
    return 1 - len(missing) / len(parts), f"{MISSING}{_show(missing)}."


def _matches(output: Any, pattern: str) -> Finding:
    found = re.search(normalize("NFC", pattern), normalize("NFC", as_text(output)))
    return float(bool(found)), f"The answer {'matches' if found else 'does not match'} {pattern}."


def _max_words(output: Any, limit: int) -> Finding:
    length = word_count(" ".join(strings(output)))
    return float(length <= limit), f"The answer has {length} words; the limit is {limit}."


def _quotes_input(output: Any, source: Any) -> Finding:
    cited = [text for text in strings(output) if text.strip()]
    false = [quotation for quotation in cited if not quotes(source, quotation)]
    if not cited:
        return 0, "Nothing is cited."
    if not false:
        return 1, "Every citation is in the input."
    return 1 - len(false) / len(cited), f"Cited, but not in the input: {_show(false)}."


def _keeps_words(trace: Trace) -> Finding:
    """The agent may remove words that the original lacks, since they are part of the fault."""
    before, after = files_in(trace.input) or {}, files_after(trace)
    lost: Counter[str] = Counter()
    for name, text in before.items():
        sides = text, (original(trace) or before)[name], after.get(name, "")
        given, right, made = (Counter(bare_words(folded(side))) for side in sides)
        lost += (given & right) - made
    if lost:
        return 0, f"It removed content. These words are gone: {_show(list(lost))}."
    return 1, "No word of the files was lost."


CHECKS: dict[str, Callable[[Any, Any], Finding]] = {
    "equals": _equals,
    "same_items": _same_items,
    "contains": _contains,
    "matches": _matches,
    "max_words": _max_words,
    "quotes_input": _quotes_input,
}
