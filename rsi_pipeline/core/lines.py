"""A prompt as its author sees it: sections, and lines that each say one thing."""

import re
from bisect import bisect
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from rsi_pipeline._util.text import size
from rsi_pipeline._util.words import sentences, word_count
from rsi_pipeline.core.template_syntax import FRONT_MATTER, without_syntax

MARKER = re.compile(r"\ufeff?[ \t]*(?:(?:[-*+•]|\d{1,3}[.)])[ \t]+|・|\d{1,3}[、\uff0e])?")
HEADING = re.compile(r"(?m)^\ufeff?(?:(#{1,6}) .*|[ \t]*<[\w -]+>|\*\*[^*\n]+\*\*:?)[ \t]*\r?$")
PARAGRAPH = re.compile(r"(?<=\n)[ \t]*\r?\n(?=[ \t]*\S)")
FRAME = re.compile(r"</[\w -]+>|```.*")
FENCED = re.compile(r"(?ms)^[ \t]*```.*?^[ \t]*```")
LONGEST = 240  # characters. A longer line is read sentence by sentence
STOPS, WRAPPED = ".!?\u3002\uff01\uff1f", 40  # a shorter row was not wrapped
FEWEST_WORDS = 4  # beside a placeholder. Fewer are only its label


class Line(NamedTuple):
    """A list item, a short paragraph, a sentence of a long one, or a tool's description."""

    text: str  # without its bullet
    number: int = 0  # of the line on which it starts, from 1
    start: int = 0
    section: int = 0
    describes: str = ""  # the tool, or `tool.parameter`

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def headings_in(prompt: str) -> list[re.Match[str]]:
    """A comment in a block of code is none."""
    fenced = [found.span() for found in FENCED.finditer(prompt)]
    return [h for h in HEADING.finditer(prompt) if not any(a < h.start() < b for a, b in fenced)]


def section_starts(prompt: str) -> list[int]:
    """Headings divide a prompt. Where it has none, blank lines do."""
    headings = [found.start() for found in headings_in(prompt)]
    gaps = [found.end() for found in PARAGRAPH.finditer(prompt)]
    return sorted({0, *(headings if headings[1:] else gaps)})


def section_end(prompt: str, heading: re.Match[str]) -> int:
    """Where a heading's text ends, with that of the headings under it."""
    level = len(heading[1] or "#" * 7)
    if (tag := re.search(r"^\W*<([\w-]+)", heading[0])) and not heading[1]:
        closing = re.compile(f"</{re.escape(tag[1])}>").search(prompt, heading.end())
        if closing:
            return closing.end()
    later = (each for each in headings_in(prompt) if each.start() > heading.start())
    return next((h.start() for h in later if len(h[1] or "#" * 7) <= level), len(prompt))


@lru_cache(64)
def lines_in(prompt: str) -> list[Line]:
    """Leaves out headings, tags, and the labels of placeholders, which instruct nobody."""
    starts, found = section_starts(prompt), []
    breaks = [each.end() for each in re.finditer("\n", prompt)]
    for start, end in _items(prompt):
        item = prompt[start:end]
        for text in _sentences(item) if len(item) > LONGEST else [item]:
            start, plain = prompt.index(text, start), without_syntax(text)
            if re.search(r"\w", plain) and (plain == text or word_count(plain) >= FEWEST_WORDS):
                found.append(
                    Line(text, bisect(breaks, start) + 1, start, bisect(starts, start) - 1)
                )
            start += len(text)
    return found


def _sentences(item: str) -> Iterator[str]:
    flat, at = re.sub(r"\s", " ", item), 0
    for sentence in sentences(flat):
        at = flat.index(sentence, at) + len(sentence)
        yield item[at - len(sentence) : at]


def _items(prompt: str) -> list[tuple[int, int]]:
    """A line that only continues the one before it, as in wrapped text, belongs to that one."""
    front = FRONT_MATTER.match(prompt)
    items: list[tuple[int, int]] = []
    for row in re.compile(r"[^\r\n]*\S").finditer(prompt, front.end() if front else 0):
        body = row[0][len(marker_of(row[0])) :]
        if HEADING.match(row[0]) or FRAME.fullmatch(body):
            continue
        first, last = items[-1] if items else (0, 0)
        follows = items and re.fullmatch(r"[ \t]*\r?\n", prompt[last : row.start()])
        if follows and _continues(prompt, first, last, row):
            items[-1] = first, row.end()
        else:
            items.append((row.end() - len(body), row.end()))
    return items


def _continues(prompt: str, first: int, last: int, row: re.Match[str]) -> bool:
    """Whether a row goes on with the sentence of the item before it."""
    before, marker = prompt[prompt.rfind("\n", 0, last) + 1 : last], marker_of(row[0])
    is_listed = bool(marker_of(prompt[prompt.rfind("\n", 0, first) + 1 :]).strip())
    is_date = marker[:1].isdecimal() and not is_listed and int(re.sub(r"\D", "", marker)) > 1
    if before[-1] in f"{STOPS}:\uff1a" or (marker.strip() and not is_date):
        return False
    if re.match(r"\S+:|\S+ [-=]|[|{]", body := row[0][len(marker) :]) and not (
        is_listed and marker
    ):
        return False
    # Nouns and names have capitals too, so a long row goes on if its sentence ends further down.
    ends = re.compile(rf"(?:[^\n]+\n)*?[^\n]*[{STOPS}](?:\s|\Z)").match(prompt, row.start())
    is_prose = size(before) >= WRAPPED and ends and not is_listed
    return bool(body[:1].islower() or (is_listed and marker) or is_prose)


def marker_of(row: str) -> str:
    """Its indent, and its bullet or number."""
    found = MARKER.match(row)
    return found[0] if found else ""


def replaced(prompt: str, old: str, new: str, near: int = 0) -> str:
    """Of several equal lines, it takes the nearest to line `near`. With no `new`, it deletes."""
    if (start := _find(prompt, old, near)) is None:
        return prompt
    before, after = prompt[:start], prompt[start + len(old) :]
    if new:
        is_crlf = "\r\n" in prompt and old.count("\n") == old.count("\r\n")
        return before + (re.sub(r"\r?\n", "\r\n", new) if is_crlf else new) + after
    head = before.rpartition("\n")[2]
    if not (rest := re.match(r"[ \t]*(?:\r?\n|\Z)", after)):
        return before + re.sub(r"^[ \t]+", "", after)
    if marker_of(head) != head:
        return before.rstrip() + after
    before = before[: len(before) - len(head.lstrip("\ufeff"))]
    if not before.lstrip("\ufeff"):
        return before + after[rest.end() :].lstrip("\r\n")
    # A paragraph of its own takes its blank line with it.
    breaks = 1 if re.match(r"[^\r\n]", after[rest.end() :]) else 2
    return re.sub(rf"(?:\r?\n){{1,{breaks}}}\Z", "", before) + after.lstrip(" \t")


def inserted(prompt: str, text: str, after: str, near: int = 0) -> str | None:
    """Adds a line in the form of the one that it follows. None if that one is gone.

    A numbered list gets it at its end, so that no number changes.
    """
    if (start := _find(prompt, after, near)) is None:
        return None
    newline = "\r\n" if "\r\n" in prompt else "\n"
    first, last = next((s for s in _items(prompt) if s[0] <= start < s[1]), (start, start))
    opening = prompt.rfind("\n", 0, first) + 1
    marker = marker_of(prompt[opening:]).lstrip("\ufeff")
    indent = re.sub(r"\S.*", "", marker)
    sibling = rf"|(?:\r?\n)?{indent}\d+[.)、\uff0e]" if re.search(r"\d", marker) else ""
    block = re.compile(rf"[^\r\n]*(?:\r?\n(?:{indent}[ \t]+\S{sibling})[^\r\n]*)*").match(
        prompt, last
    )
    end = block.end() if block else last
    if numbers := sibling and re.findall(rf"(?m)^{indent}(\d+)[.)、\uff0e]", prompt[opening:end]):
        marker = re.sub(r"\d+", str(int(numbers[-1]) + 1), marker)
    neighbours = prompt[:opening].splitlines()[-1:] + prompt[end:].splitlines()[1:2]
    stands_alone = not any(row.strip() and not HEADING.match(row) for row in neighbours)
    gap = newline * (2 if stands_alone and not marker.strip() else 1)
    return f"{prompt[:end]}{gap}{marker}{text}{prompt[end:]}"


def _find(prompt: str, text: str, near: int) -> int | None:
    """A whole line is preferred to a part of a longer one."""

    def rank(found: re.Match[str]) -> tuple[bool, int]:
        head = prompt[: found.start()].rpartition("\n")[2]
        tail = prompt[found.end() :].partition("\n")[0]
        distance = abs(prompt.count("\n", 0, found.start()) + 1 - near)
        return marker_of(head) != head or bool(tail.strip()), distance

    exact = [line for line in lines_in(prompt) if line.text == text]
    if exact:
        return min(exact, key=lambda line: abs(line.number - near)).start
    best = min(re.finditer(re.escape(text), prompt), key=rank, default=None)
    return best.start() if best else None


def laid_out_as(old: str, new: str) -> str:
    """`new`, with the line breaks and the spacing of `old` wherever their words agree."""
    was, now = re.findall(r"\S+\s*", old), new.split()
    matcher, pieces = SequenceMatcher(None, old.split(), now, autojunk=False), list[str]()
    for kind, start, end, first, last in matcher.get_opcodes():
        own = was[start:end] if kind == "equal" else [f"{word} " for word in now[first:last]]
        if kind == "replace":
            gaps = re.findall(r"\s*\n\s*", gone := "".join(was[start:end])) or [
                gone[len(gone.rstrip()) :]
            ]
            own[-1] = own[-1].rstrip() + gaps[-1]
        pieces += own
    return "".join(piece if piece[-1].isspace() else f"{piece} " for piece in pieces).rstrip()
