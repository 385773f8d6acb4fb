"""Cuts a rule into the clauses that it changes, and puts it together without some of them."""

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import Any, NamedTuple

import regex

from rsi_pipeline._util.text import strings
from rsi_pipeline._util.words import quotes, words
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.problem import Problem

# A sentence with the space after it. "e.g. this" and "D.C. is" do not end one.
BREAK = regex.compile(
    r"(?<=\w\w[\"')]?\p{STerm}[\"')]?\s+)(?=[^\s\p{Ll}])|(?<=\n|[\u3002\uff01\uff1f])"
)
QUOTED = re.compile(
    r"(?<!\w)[\"'`\u201c\u2018\u201e\u300c]([^\"'`\n]{1,40}?)[\"'`\u201c\u201d\u2019\u300d](?!\w)"
)


class Clause(NamedTuple):
    old: str
    new: str


def clauses_of(rule: Rule) -> list[Clause]:
    """All of a rule's sentences, each with the one that it replaces."""
    old, new = (list(filter(None, BREAK.split(text))) for text in (rule.replaces, rule.text))
    matcher = SequenceMatcher(None, [s.strip() for s in old], [s.strip() for s in new], False)
    found: list[Clause] = []
    for _, start, end, first, last in matcher.get_opcodes():
        found += _paired(old[start:end], new[first:last])
    return found


def _paired(old: list[str], new: list[str]) -> list[Clause]:
    """The most alike sentences pair up first. One that is left over was added or deleted."""
    if not (old and new):
        return [*(Clause(text, "") for text in old), *(Clause("", text) for text in new)]
    if len(old) == len(new):
        return list(map(Clause, old, new))
    places = product(range(len(old)), range(len(new)))
    o, n = max(places, key=lambda at: SequenceMatcher(None, old[at[0]], new[at[1]]).ratio())
    return [
        *_paired(old[:o], new[:n]),
        Clause(old[o], new[n]),
        *_paired(old[o + 1 :], new[n + 1 :]),
    ]


def changes_in(rule: Rule) -> dict[int, Clause]:
    return {n: c for n, c in enumerate(clauses_of(rule)) if c.old.strip() != c.new.strip()}


def overlap(clause: str, line: str) -> bool:
    """A clause may be a part of a line, and may have the line's bullet."""
    return words(line) in words(clause) or words(clause) in words(line)


def without(rule: Rule, places: Collection[int]) -> Rule | None:
    """The rule with these clauses as they were. None if nothing is left of it."""
    if not set(changes_in(rule)) - set(places):
        return None
    pieces = []
    for n, (old, new) in enumerate(clauses_of(rule)):
        if (text := old if n in places else new) and not text[-1].isspace():
            # It was the last of its side, so it takes the gap that follows it on the other.
            other = new if n in places else old
            usual = "\n" if "\n" in rule.text + rule.replaces else " " * text[-1].isascii()
            text += other[len(other.rstrip()) :] or usual
        pieces.append(text)
    return rule.but(text="".join(pieces).strip()) if places else rule


def within_schemas(problem: Problem, rule: Rule) -> Rule | None:
    """Drops a clause that gives a field a value in quotes which its list of values lacks."""
    fields = {name for schema in problem.schemas for name in _with_enums(schema)}
    known = {words(text) for text in (*strings(list(problem.schemas)), *fields)}

    def is_outside(clause: str) -> bool:
        for found in QUOTED.finditer(clause):
            # Only a value that follows its field closely, since a rule may also quote an input.
            before = " ".join(clause[: found.start()].split()[-3:])
            is_set = not re.search(r"(?i)\b(not|never|if|when|says?|like|as in)\W*$", before)
            if is_set and any(quotes(before, f) for f in fields) and words(found[1]) not in known:
                return True
        return False

    outside = [n for n, clause in changes_in(rule).items() if is_outside(clause.new)]
    return without(rule, outside) if outside else rule


def _with_enums(schema: Any, name: str = "") -> Iterator[str]:
    if isinstance(schema, dict):
        if name and isinstance(schema.get("enum"), list):
            yield name
        for key, inner in schema.items():
            if key == "properties" and isinstance(inner, dict):
                for own, field in inner.items():
                    yield from _with_enums(field, own)
            else:
                yield from _with_enums(inner, name)
    elif isinstance(schema, list):
        for inner in schema:
            yield from _with_enums(inner, name)
