"""An argument's wrong values, and what code alone can say about them."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from more_itertools import map_reduce

from rsi_pipeline._util.text import as_data, as_text, one_line, pick, strings
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.graders.actions import are_equal
from rsi_pipeline.loop.optimize.edits import advice
from rsi_pipeline.loop.optimize.user_data import UserData
from rsi_pipeline.runners.rollout import conversation

LONGEST_VALUE, WORKED_EXAMPLES = 60, 6
DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Slip(NamedTuple):
    row: Trace
    tool: str
    name: str
    given: Any
    wanted: Any


class Expected(NamedTuple):
    """A right call of a training subject."""

    subject: str
    tool: str
    arguments: Any


@dataclass(frozen=True)
class Writer:
    """It copies values word for word, so it shows only those that many users have in common."""

    user_data: UserData
    expected: list[Expected]

    def with_corrections(self, slips: list[Slip]) -> str:
        pairs = []
        for value, own in self._by_usual_value([s for s in slips if s.given is not None]).items():
            if given := self._shared(shown(s.given) for s in own if not self._is_mix_up(s)):
                pairs.append(f"{value}, not {' or '.join(given[:3])}")
        said, pairs = _habits(slips), self._allowed(pairs)
        return " ".join([*said, f"Write {'; '.join(pairs)}."] if pairs else said)

    def with_examples(self, slips: list[Slip]) -> str:
        """A small model follows an example where it ignores an instruction."""
        examples, meanings = [], map_reduce(slips, _words_for, lambda s: shown(s.wanted), set)
        for value, own in self._by_usual_value(slips).items():
            plain = (said for said in map(_words_for, own) if said and len(meanings[said]) == 1)
            if said := self._shared(map(shown, plain)):
                given = f"{own[0].name}={value}"
                # A tool's name draws other tools' calls, so only an omission gets a whole call.
                if own[0].given is None:
                    given = f"{own[0].tool}({', '.join([given, *self._companions(own[0])])}, ...)"
                examples.append(f"The user says {' or '.join(said[:2])}: {given}.")
        return " ".join([*_habits(slips), *self._allowed(examples)])

    def disguised(self, value: Any) -> str:
        """Only the form of a value that few users have. A model cannot copy what it never saw."""
        text = shown(value)
        if isinstance(value, bool) or self._shared([text]):
            return text
        form = ("9" if c.isnumeric() else "xX"[c.isupper()] if c.isalpha() else c for c in text)
        return one_line("".join(form), LONGEST_VALUE)

    def _by_usual_value(self, slips: list[Slip]) -> dict[str, list[Slip]]:
        """The commonest first. No date is shown, since it would go stale."""
        usual = (
            slip
            for slip in slips
            if len(self._calls_with(slip, slip.wanted)) >= advice.LEAST_SUBJECTS
            if not _is_date(slip.wanted)
        )
        found = map_reduce(usual, lambda slip: shown(slip.wanted))
        order = self._shared(value for value, own in found.items() for _ in own)
        return {value: found[value] for value in order}

    def _is_mix_up(self, slip: Slip) -> bool:
        """A value that is right for other users is no way of writing this one."""
        return type(slip.given) is type(slip.wanted) and bool(self._calls_with(slip, slip.given))

    def _calls_with(self, slip: Slip, value: Any) -> dict[str, Any]:
        """By subject, the arguments of a right call in which the slip's argument has this value."""
        return {
            each.subject: each.arguments
            for each in self.expected
            if any(are_equal(value, other) for other in values_at(each.arguments, slip.name))
        }

    def _companions(self, slip: Slip) -> list[str]:
        """The other arguments that always go with this value."""
        first, *others = self._calls_with(slip, slip.wanted).values()
        keys = (key for key in first if key != slip.name.partition(".")[0])
        same = (key for key in keys if all(pick(other, key) == first[key] for other in others))
        values = {key: shown(first[key]) for key in same if not _is_date(first[key])}
        return [f"{key}={value}" for key, value in values.items() if self._shared([value])]

    def _shared(self, values: Iterable[str]) -> list[str]:
        ranked = (value for value, _ in Counter(values).most_common())
        return [v for v in ranked if len(v) <= LONGEST_VALUE and self.user_data.is_shared(v)]

    def _allowed(self, texts: list[str]) -> list[str]:
        return [text for text in texts if not self.user_data.copied(text)][:WORKED_EXAMPLES]


def values_at(arguments: Any, name: str) -> list[Any]:
    """An argument's name passes through lists, so it may have several values."""
    if isinstance(arguments, list):
        inner = [value for each in arguments for value in values_at(each, name)]
        return inner if name else [arguments, *inner]
    key, _, rest = name.partition(".")
    if not name:
        return [arguments]
    is_there = isinstance(arguments, dict) and arguments.get(key) is not None
    return values_at(arguments[key], rest) if is_there else []


def are_common(slips: list[Slip]) -> bool:
    return advice.is_common([slip.row for slip in slips])


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _words_for(slip: Slip) -> str:
    """The user's words that the agent passed on, or those that it passed over and the next one."""
    if slip.given is None:
        pattern = rf"(?i)\b{re.escape(as_text(slip.wanted))}\b( \w{{4,}})?"
    else:
        pattern = rf"(?i)\b{re.escape(as_text(slip.given))}(?!\w)"
    said = (as_text(s.result) for s in conversation(slip.row, slip.row.input) if s.kind == "user")
    found = re.search(pattern, "\n".join(said))
    return "" if not found else found[0].lower() if slip.given is None else as_text(slip.given)


def _habits(slips: list[Slip]) -> list[str]:
    texts = [s for s in slips if isinstance(s.given, str) and isinstance(s.wanted, str)]
    shown_by = {
        "Give it whenever the user has stated it.": [s for s in slips if s.given is None],
        "Write it as YYYY-MM-DD.": [s for s in texts if _is_date(s.wanted) > _is_date(s.given)],
        "If an earlier call or result has it, copy it exactly from there.": list(
            filter(_was_at_hand, texts)
        ),
        "Add nothing after it.": [s for s in texts if s.given.startswith(s.wanted)],
        "Do not put it in quotes.": [s for s in slips if s.given == shown(s.wanted)],
    }
    return [text for text, own in shown_by.items() if are_common(own)]


def _was_at_hand(slip: Slip) -> bool:
    row = slip.row
    earlier = [*row.history, *row.steps[: row.turn.earlier if row.turn else 0]]
    known = [[step.arguments, as_data(step.result)] for step in earlier if step.kind == "tool"]
    return slip.wanted in strings(known)


def _is_date(value: Any) -> bool:
    return bool(DATE.fullmatch(as_text(value)))
