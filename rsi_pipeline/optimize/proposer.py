"""Gathers the edits that race: new rules, rewordings, deletions, and definitions of labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.optimize import labels
from rsi_pipeline.optimize.adapter import Result
from rsi_pipeline.optimize.guards import Guards
from rsi_pipeline.optimize.race import Edit, applied
from rsi_pipeline.optimize.rules import write_rule
from rsi_pipeline.prompts import rules_in
from rsi_pipeline.records import Attempt, Issue, Rule, Trace
from rsi_pipeline.rubric import Rubric
from rsi_pipeline.text import words

# Among this many labels, a rule that names one draws the others' inputs to it.
MANY_LABELS = 6


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue


@dataclass(frozen=True)
class Line:
    """A line of an edit, still to be written."""

    write: Callable[[], str]
    replaces: str = ""


@dataclass
class Proposer:
    gateway: Gateway
    rubric: Rubric
    guards: Guards
    wordings: int
    train: list[Trace]
    merged: list[Rule]  # what earlier proposals brought in
    lost: list[Attempt]  # in earlier rounds, oldest first
    scope: str
    unusable: list[Attempt] = field(default_factory=list)
    _defined: set[str] = field(default_factory=set)

    def edits(self, parent: str, targets: list[Target], seen: list[Result]) -> list[Edit]:
        plans = [(t, lines) for t in targets for lines in self._plans(parent, t, seen)]

        def write(line: Line) -> str | Exception:
            try:
                return line.write()
            except (BadReply, CallFailed) as error:
                return error

        lines = [line for _, lines in plans for line in lines]
        texts = iter(self.gateway.map(write, lines, "Writing edits"))
        found: dict[str, Edit] = {}
        for target, lines in plans:
            edit = Edit(target.issue, [])
            for line in lines:
                self._add(edit, parent, target, next(texts), line.replaces)
            if edit.rules:
                found.setdefault(words(applied(parent, [edit])), edit)
        return list(found.values())

    def _plans(self, parent: str, target: Target, seen: list[Result]) -> list[list[Line]]:
        issue, dimension = target.issue, self.rubric.dimension(target.issue.dimension)
        failures = [result for result in seen if result.fails(dimension.name)]
        if not failures:
            return []
        if len(definitions := self._definitions(parent, dimension.name)) >= MANY_LABELS:
            return [definitions]
        own = {row.id for row in target.rows}
        failures.sort(key=lambda result: result.asked.id not in own)
        lost = [attempt.text for attempt in self.lost if attempt.issue_id == issue.id]
        write = partial(
            write_rule, self.gateway, parent, issue, dimension, failures, lost, self.scope
        )
        plans = [[Line(partial(write, sample))] for sample in range(self.wordings)]
        # An earlier rule on this dimension may be the cause, or may only be taking up room.
        earlier = [rule.text for rule in self.merged if rule.issue.dimension == dimension.name]
        if old := next((text for text in reversed(earlier) if text in rules_in(parent)), None):
            plans += [[Line(partial(write, 0), old)], [Line(lambda: "", old)]]
        return plans + ([definitions] if definitions[1:] else [])

    def _definitions(self, parent: str, name: str) -> list[Line]:
        """For the labels that have none. They are tried once in a search."""
        if name in self._defined:
            return []
        self._defined.add(name)
        dimension = self.rubric.dimension(name)

        def head(label: str) -> str:
            return f"{name} {label}: " if len(self.rubric.dimensions) > 1 else f"{label}: "

        def write(label: str, traces: list[Trace]) -> str:
            return head(label) + labels.define(self.gateway, dimension, label, traces, self.scope)

        return [
            Line(partial(write, label, traces))
            for label, traces in labels.traces_by_label(dimension, self.train, parent).items()
            if not any(rule.startswith(head(label)) for rule in rules_in(parent))
        ]

    def _add(
        self, edit: Edit, parent: str, target: Target, text: str | Exception, replaces: str
    ) -> None:
        def note(outcome: Literal["refused", "failed"], detail: str) -> None:
            """Without the text, which may hold a user's data."""
            attempt = Attempt(issue_id=edit.issue.id, text="", outcome=outcome, detail=detail)
            self.unusable.append(attempt)

        if isinstance(text, Exception):
            return note("failed", str(text))
        rule = Rule(text=text, replaces=replaces, issue=target.issue, subjects=target.subjects)
        if refusal := self.guards.refusal(applied(parent, [edit, Edit(edit.issue, [rule])])):
            return note("refused", refusal)
        edit.rules.append(rule)
