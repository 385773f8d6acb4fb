"""Drops the clauses of an edit that earn nothing, or that contradict the schema or the prompt."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import product
from typing import Any, NamedTuple

import dspy
import regex

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import as_text, shorten, strings
from rsi_pipeline._util.words import quotes, words
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models.tasks import ask

# A sentence with the space after it. "e.g. this" and "D.C. is" do not end one.
BREAK = regex.compile(
    r"(?<=\w\w[\"')]?\p{STerm}[\"')]?\s+)(?=[^\s\p{Ll}])|(?<=\n|[\u3002\uff01\uff1f])"
)
QUOTED = re.compile(
    r"(?<!\w)[\"'`\u201c\u2018\u201e\u300c]([^\"'`\n]{1,40}?)[\"'`\u201c\u201d\u2019\u300d](?!\w)"
)
FIRST_ROWS = 4
UNPRUNED = ", with no budget left to try it without each sentence"
CONTRADICTS = ", but it contradicts the prompt or the schema"


class Contradiction(dspy.Signature):
    """Sentences are added to an agent's instructions. Find those that cannot be obeyed together
    with the other instructions, or that ask for what the schemas do not allow. An exception that
    says when it applies is no contradiction."""

    prompt: str = dspy.InputField()
    schemas: list[Any] = dspy.InputField()
    added: dict[str, str] = dspy.InputField()
    contradicting: list[int] = dspy.OutputField(desc="Their numbers. Usually there are none.")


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


def changes_in(rule: Rule) -> list[int]:
    return [n for n, (old, new) in enumerate(clauses_of(rule)) if old.strip() != new.strip()]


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

    clauses = clauses_of(rule)
    outside = [n for n in changes_in(rule) if is_outside(clauses[n].new)]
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


def prune(problem: Problem, turn: list[Target], parent: Wording, edit: Edit) -> bool:
    """Takes clauses out of an edit that won its race. False if nothing is left that gains."""
    dropped = contradicting(problem, parent, edit)
    places = [(r, n) for r, rule in enumerate(edit.rules) for n in changes_in(rule)]
    by_id = {row.id: row for row in problem.rows.train}
    won = [by_id[row] for row, change in edit.changes.items() if change > 0]
    rows = list({row.id: row for row in [*won, *problem.minibatch(turn)]}.values())
    rows = [row for row in rows if row.id in edit.changes]

    def rules(gone: Collection[tuple[int, int]]) -> list[Rule]:
        left = (
            without(rule, [n for at, n in gone if at == r]) for r, rule in enumerate(edit.rules)
        )
        return list(filter(None, left))

    def gain(gone: Collection[tuple[int, int]], rows: list[Trace]) -> float | None:
        if not gone:
            return sum(edit.changes[row.id] for row in rows)
        wording, name = parent.edited(rules(gone)), edit.issue.dimension
        if not (rules(gone) and problem.affords([wording], rows, turn)):
            return None
        problem.adapter.run([wording], rows, [name], "Trying edits without a clause")
        return sum(problem.adapter.change(parent, wording, row, name) or 0 for row in rows)

    if dropped and (gain(dropped, rows) or 0) <= 0:
        edit.detail += CONTRADICTS
        return False
    # Untested, these would ride on the fix. So they go together first, and go if none is afforded.
    blamed = [line.text for target in turn if target.blame for line in target.blame.lines]
    asides = [
        (r, n)
        for r, n in places
        if (old := clauses_of(edit.rules[r])[n].old) and (r, n) not in dropped
        if not any(overlap(old, line) for line in blamed)
    ]
    if asides and rules([*dropped, *asides]):
        fewer = gain([*dropped, *asides], rows)
        if fewer is None or fewer >= (gain(dropped, rows) or 0) - 1e-9:
            dropped += asides
    for place in [each for each in reversed(places) if each not in dropped]:
        # Most clauses that earn their place show it on the first few rows that the edit mended.
        for some, slack in ((won[:FIRST_ROWS], 0.5), (rows, 1.0)):
            fewer = gain([*dropped, place], some)
            if fewer is None and rules([*dropped, place]):  # the budget has ended
                if place in asides or some is rows:
                    continue  # it has shown no use so far, and dev still checks what is left
                edit.detail += UNPRUNED * (UNPRUNED not in edit.detail)
            if fewer is None or fewer < slack * (gain(dropped, some) or 0) - 1e-9:
                break
        else:
            dropped.append(place)
    edit.rules = rules(dropped)
    return True


def contradicting(problem: Problem, parent: Wording, edit: Edit) -> list[tuple[int, int]]:
    """The local model is not asked, since its false alarms would drop clauses that gain."""
    gateway = problem.gateway
    added = {
        (r, n): text
        for r, rule in enumerate(edit.rules)
        for n in changes_in(rule)
        if (text := clauses_of(rule)[n].new.strip())
    }
    if gateway.models.proposer.is_local or not (added and problem.in_place):
        return []
    room = gateway.view("proposer") // 3
    inputs = {
        "prompt": shorten(parent.edited(edit.rules).text, room),
        "schemas": shorten(as_text(list(problem.schemas)), room) if problem.schemas else None,
        "added": {str(n): text for n, text in enumerate(added.values(), 1)},
    }
    with suppress(BadReply, CallFailed):
        named = ask(gateway, "proposer", Contradiction, inputs, scope=problem.adapter.scope)
        return [place for n, place in enumerate(added, 1) if n in named["contradicting"]]
    return []
