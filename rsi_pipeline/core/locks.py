"""The lines and the descriptions that the user has locked against edits."""

import re
from collections.abc import Iterable, Mapping, Sequence

import regex

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.words import words
from rsi_pipeline.core.lines import Line, headings_in, lines_in, section_end
from rsi_pipeline.core.records import Rewording

# Underlined, before a colon, or in capitals. Only an entry that is the whole heading names one.
PLAIN_HEADINGS = (
    r"(?m)^.+\n[=-]{3,}\r?$",
    r"(?m)^\p{L}.{0,60}[:\uff1a]\r?$",
    r"(?m)^\p{Lu}[^\p{Ll}\n.]{2,60}$",
)


class Locks:
    """An entry is a part of a line, a heading, the name of a tool, or `tool.parameter`."""

    def __init__(self, entries: Sequence[str], prompt: str) -> None:
        self._entries, self._prompt = entries, prompt
        self._spans = [span for entry in entries for span in _spans(entry, prompt)]

    def holds(self, line: Line) -> bool:
        if line.describes:
            return any(_names(entry, line.describes, line.text) for entry in self._entries)
        return any(start < line.end and line.start < end for start, end in self._spans)

    def are_broken_by(self, prompt: str, rewordings: Iterable[Rewording] = ()) -> bool:
        def whole_lines(text: str) -> str:
            return "\n{}\n".format(text.replace("\r\n", "\n").replace("\n", "\n\n"))

        def sections(text: str) -> list[str]:
            return [text[a:b].strip() for each in self._entries for a, b in _sections(each, text)]

        if sections(prompt) != sections(self._prompt):
            return True
        old, new = whole_lines(self._prompt), whole_lines(prompt)
        kept = (whole_lines(self._prompt[start:end].rstrip("\r\n")) for start, end in self._spans)
        described = (Line(text, describes=place) for place, text, _ in rewordings)
        return any(new.count(x) < old.count(x) for x in kept) or any(map(self.holds, described))


def require_matches(entries: Sequence[str], prompt: str, descriptions: Mapping[str, str]) -> None:
    """A misspelt entry would leave its line open to edits."""
    for entry in entries:
        if not (_spans(entry, prompt) or any(_names(entry, *d) for d in descriptions.items())):
            raise RsiError(
                f"`locked` in agent.yaml has {entry!r}, which matches no line of the prompt and "
                "no description of a tool. Copy a few words of the line, or remove the entry."
            )


def _names(entry: str, place: str, text: str) -> bool:
    return f"{place}.".startswith(f"{entry}.") or _has(text, entry)


def _has(text: str, entry: str) -> bool:
    return bool(words(entry)) and f" {words(entry)} " in f" {words(text)} "


def _sections(entry: str, prompt: str) -> list[tuple[int, int]]:
    headings = headings_in(prompt)
    found = [(h.start(), section_end(prompt, h)) for h in headings if _has(h[0], entry)]
    for style in PLAIN_HEADINGS:
        own = list(regex.finditer(style, prompt))
        starts = [h.start() for h in own] + [h.start() for h in headings] + [len(prompt)]
        named = (h.start() for h in own if words(h[0]) == words(entry))
        found += [(start, min(each for each in starts if each > start)) for start in named]
    return found


def _spans(entry: str, prompt: str) -> list[tuple[int, int]]:
    """Whole lines of the prompt. An entry may run over a line break."""
    found = _sections(entry, prompt)
    if entry.startswith("#") and found:
        return found
    found += [row.span() for row in re.finditer(".+", prompt) if _has(row[0], entry)]
    found += [(line.start, line.end) for line in lines_in(prompt) if _has(line.text, entry)]
    if entry.strip():
        found += [
            m.span()
            for m in re.finditer(r"\s+".join(map(re.escape, entry.split())), prompt)
            if "\n" in m[0]
        ]
    return [
        (prompt.rfind("\n", 0, start) + 1, f"{prompt}\n".index("\n", end - 1))
        for start, end in found
    ]
