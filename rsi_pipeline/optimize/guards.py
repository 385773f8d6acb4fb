"""Refuses an edit before anything is spent on it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

from rsi_pipeline.prompts import placeholders
from rsi_pipeline.records import Rule, Trace
from rsi_pipeline.text import strings, words

LEAST_ROOM = 2000  # characters by which even a short prompt may grow: about 25 definitions
COPIED_WORDS = 6
# An address, a link, or any token with four digits or with a mix of letters and digits.
IDENTIFIER = re.compile(
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|https?://[^\s\"'<>)]*\w|\d(?:[ ./-]?\d){3,}"
    r"|\b(?=\w*\d)(?=\w*[^\W\d])\w{5,}"
)
NAME = re.compile(r"(?<=[\w,] )[\"'(]?([A-ZÀ-Þ][^\W\d_]{2,})")  # a capital inside a sentence
RARE_NAME_SUBJECTS = 2


class UserData:
    """Recognises text that was taken from users' traces."""

    def __init__(self, traces: Iterable[Trace], public: str) -> None:
        """`public` is the team's own text, such as the prompt and the rubric: it is no leak."""
        self._public = f" {words(public)} "
        self._traces = []
        for trace in traces:
            parts = [trace.input, trace.output, trace.reference, trace.error, trace.subject]
            parts += [[step.arguments, step.result] for step in trace.history + trace.steps]
            parts += [[part.input, part.output] for part in trace.parts]
            text = "\n".join(strings(parts))
            self._traces.append((trace.subject, text, f" {words(text)} "))

    def copied(self, text: str) -> str | None:
        """The kind of thing that was copied. Never the thing itself: this goes into reports."""
        tokens = words(text).split()
        runs = [
            " ".join(tokens[n : n + COPIED_WORDS]) for n in range(len(tokens) - COPIED_WORDS + 1)
        ]
        identifiers = [*IDENTIFIER.findall(text), *re.findall(r"\d{4,}", text)]
        for kind, pieces in (("an identifier", identifiers), ("a passage", runs)):
            if any(self._holders(piece) for piece in pieces):
                return kind
        for name in NAME.findall(text):
            holders = self._holders(name)
            if 0 < len(holders) <= RARE_NAME_SUBJECTS and any(name in t for t in holders.values()):
                return "a name"
        return None

    def _holders(self, piece: str) -> dict[str, str]:
        wanted = f" {words(piece)} "
        if wanted in self._public:
            return {}
        return {subject: text for subject, text, plain in self._traces if wanted in plain}


class Guards:
    def __init__(
        self, baseline: str, max_growth: float, user_data: UserData, declined: Collection[Rule] = ()
    ) -> None:
        """`declined` are the rules of proposals that a person closed or reverted."""
        self._baseline, self._copied = baseline, cache(user_data.copied)
        self._room = max(int(len(baseline) * max_growth), LEAST_ROOM)
        self._declined = declined

    def refusal(self, prompt: str) -> str | None:
        before, after = placeholders(self._baseline), placeholders(prompt)
        if before != after:
            return f"it changes the placeholders: {_differences(before, after)}"
        if (growth := len(prompt) - len(self._baseline)) > self._room:
            return f"it adds {growth:,} characters, and the growth limit is {self._room:,}"
        added, removed = _new_lines(self._baseline, prompt), _new_lines(prompt, self._baseline)
        if words(added) == words(removed):
            return "it changes nothing"
        if re.search(r"</?think>", added) or added.rstrip().endswith((",", ":", "...", "…")):
            return "its text is unfinished"
        if kind := next(filter(None, map(self._copied, added.splitlines())), None):
            return f"it copies {kind} from a user's trace"
        for rule in self._declined:
            if words(rule.text or rule.replaces) in words(added if rule.text else removed):
                return "a person closed or reverted a proposal with this edit"
        return None


def _new_lines(before: str, after: str) -> str:
    return "\n".join(Counter(after.splitlines()) - Counter(before.splitlines()))


def _differences(before: Counter[str], after: Counter[str]) -> str:
    changes = [f"drops {p}" for p in before - after] + [f"adds {p}" for p in after - before]
    return ", ".join(changes)
