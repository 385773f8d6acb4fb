"""Dimensions that code decides. Each check gives the share that is right, and a note."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

from rsi_pipeline._util.text import as_answer, as_data, as_text, one_line, pick, quotes, strings
from rsi_pipeline._util.words import bare_words, folded, word_count
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.workspace import files_after, files_in, original
from rsi_pipeline.loop.judge.rubric import Check, Dimension

REVISION = 2  # raise it when a check comes to decide otherwise: stored scores are then judged again

Finding = tuple[float | None, str]  # None is unscored


def expected(check: Check, trace: Trace) -> Any:
    if check.kind == "keeps_words":
        return files_in(trace.input)
    if check.kind == "quotes_input" or check.input:
        return pick(trace.input, check.input)
    return pick(trace.reference, check.reference) if check.needs_reference else check.value


def concerns(dimension: Dimension, trace: Trace) -> bool:
    """False where the rubric says that the dimension is for other cases."""
    wanted = not dimension.when or pick(trace.reference, dimension.when)
    return bool(wanted) and not (dimension.unless and pick(trace.reference, dimension.unless))


def applies(dimension: Dimension, trace: Trace) -> bool:
    """False too where it lacks its reference. This never depends on the agent's output."""
    if not concerns(dimension, trace):
        return False
    if dimension.actions:
        return pick(trace.reference, dimension.actions.reference) is not None
    if dimension.validator:
        return bool(dimension.component) or files_in(trace.input) is not None
    if dimension.against_original:
        return trace.reference is not None
    if dimension.check is None or (dimension.component and not dimension.check.needs_reference):
        return True
    return expected(dimension.check, trace) is not None


def label_of(dimension: Dimension, trace: Trace, prompt: str) -> str | None:
    """The right answer, where that is one of the labels that the prompt offers."""
    check = dimension.check
    wanted = expected(check, trace) if check and check.kind == "equals" else None
    return wanted if isinstance(wanted, str) and quotes(prompt, wanted) else None


def run_check(check: Check, output: Any, trace: Trace) -> Finding:
    if output is None:
        return 0, "The answer leaves this out."
    if check.kind == "keeps_words":
        return _keeps_words(trace)
    if check.kind not in ("matches", "max_words"):  # those two are about the answer's form
        output = as_answer(output)
    return CHECKS[check.kind](output, expected(check, trace))


def _plain(value: Any) -> Any:
    """A value apart from letter case, spacing, typography and the order of keys."""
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
    return 0, f"Answered {_show(output)}, but the right answer is {_show(wanted)}."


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
    return 1 - len(missing) / len(parts), f"Left out: {_show(missing)}."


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
    """Words that the original lacks may go: they are part of the fault."""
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
