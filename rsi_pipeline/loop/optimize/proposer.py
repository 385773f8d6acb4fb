"""Gathers the edits that race: new rules, rewordings, deletions, and definitions of labels."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import quotes, words
from rsi_pipeline.core.prompts import rules_in, with_rule
from rsi_pipeline.core.records import Attempt, Issue, Rule, Trace
from rsi_pipeline.loop.judge.checks import applies
from rsi_pipeline.loop.judge.graders.validator import Validator
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.loop.optimize import guidance, labels
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.race import Edit, applied
from rsi_pipeline.loop.optimize.rules import write_rule
from rsi_pipeline.models.gateway import Gateway

# Among this many labels, a rule that names one draws the others' inputs to it.
MANY_LABELS = 6
TRIES = 3  # for a line that is refused
ROWS_FOR_A_CODE = 8


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue
    dismissed: Collection[str] = ()  # traces whose failure on its dimension a person set aside


@dataclass(frozen=True)
class Line:
    """A line of an edit, still to be written."""

    write: Callable[[], str]
    replaces: str = ""
    defines: str = ""


@dataclass(frozen=True)
class Plan:
    lines: list[Line]
    sweeping: bool = False
    own_rows: list[Trace] = field(default_factory=list)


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
    _stated: set[str] = field(default_factory=set)
    _defined: set[str] = field(default_factory=set)
    _guided: set[str] = field(default_factory=set)

    def edits(self, parent: str, targets: list[Target], seen: list[Result]) -> list[Edit]:
        plans = [(t, plan) for t in targets for plan in self._guidance(t, seen)]
        # Graders overlap, so a failure that guidance answers shows in other dimensions too.
        guided = {target.issue.dimension for target, _ in plans}
        answered = {r.asked.id for r in seen if any(map(r.fails, guided))}
        for target in targets:
            if not answered or 2 * sum(row.id in answered for row in target.rows) < len(
                target.rows
            ):
                plans += [(target, plan) for plan in self._plans(parent, target, seen)]

        def write(line: Line) -> str | Exception:
            try:
                return line.write()
            except (BadReply, CallFailed) as error:
                return error

        lines = [line for _, plan in plans for line in plan.lines]
        texts = iter(self.gateway.map(write, lines, "Writing edits"))
        found: dict[str, Edit] = {}
        for target, plan in plans:
            edit = Edit(target.issue, [], sweeping=plan.sweeping, own_rows=plan.own_rows)
            for line in plan.lines:
                self._add(edit, parent, target, next(texts), line)
            if edit.rules:
                found.setdefault(words(applied(parent, [edit])), edit)
        return list(found.values())

    def _plans(self, parent: str, target: Target, seen: list[Result]) -> list[Plan]:
        issue, dimension = target.issue, self.rubric.dimension(target.issue.dimension)
        failures = [
            r for r in seen if r.fails(dimension.name) and r.asked.id not in target.dismissed
        ]
        if not failures:
            return []
        if len(definitions := self._definitions(parent, dimension.name)) >= MANY_LABELS:
            return [Plan(definitions, sweeping=True)]
        own = {row.id for row in target.rows}
        failures.sort(key=lambda result: result.asked.id not in own)
        lost = [attempt.text for attempt in self.lost if attempt.issue_id == issue.id]

        def write(sample: int) -> str:
            """A rule that uses a subject's own words is asked for again, without them."""
            avoid: list[str] = []
            for _ in range(TRIES):
                text = write_rule(
                    self.gateway,
                    parent,
                    issue,
                    dimension,
                    failures,
                    lost,
                    self.scope,
                    sample,
                    avoid,
                )
                if not (copied := self.guards.user_data.to_avoid(text)):
                    break
                avoid = list(dict.fromkeys(avoid + copied))
            return text

        lines = [Line(partial(write, sample)) for sample in range(self.wordings)]
        if self.wordings > 1 and (stated := self._statement(parent, dimension)):
            lines = [stated, *lines[:-1]]
        # An earlier rule on this dimension may be the cause, or may only be taking up room.
        earlier = [rule.text for rule in self.merged if rule.issue.dimension == dimension.name]
        if old := next((text for text in reversed(earlier) if text in rules_in(parent)), None):
            lines += [Line(partial(write, 0), old), Line(lambda: "", old)]
        # Where the label is one field among several, the inputs that share it have no one topic.
        classifies = definitions[1:] and len(self.rubric.dimensions) == 1
        return [Plan([line]) for line in lines] + ([Plan(definitions)] if classifies else [])

    def _guidance(self, target: Target, seen: list[Result]) -> list[Plan]:
        """For a validator, each code that the agent fails on gets its own. Once in a search."""
        dimension = self.rubric.dimension(target.issue.dimension)
        if not isinstance(dimension.grader, Validator) or dimension.name in self._guided:
            return []
        self._guided.add(dimension.name)
        failed = {
            r.asked.id: r.rollout
            for r in seen
            if r.rollout and r.fails(dimension.name) and r.asked.id not in target.dismissed
        }

        def write(code: str, failures: list[Trace], sample: int, example: str | None) -> str:
            text = example or guidance.write_guidance(self.gateway, failures, self.scope, sample)
            return f"{code}: {text}"

        plans, lost = [], {attempt.text for attempt in self.lost}
        usable = [row for row in self.train if applies(dimension, row)]
        for code, rows in guidance.traces_by_code(usable).items():
            if failures := [failed[row.id] for row in rows if row.id in failed]:
                example = guidance.worked_example(failures) if self.wordings > 1 else None
                firsts = [example] if example and f"{code}: {example}" not in lost else []
                for n, given in enumerate([*[None] * (self.wordings - len(firsts)), *firsts]):
                    line = Line(partial(write, code, failures, n, given))
                    plans.append(Plan([line], own_rows=rows[:ROWS_FOR_A_CODE]))
        return plans

    def _statement(self, parent: str, dimension: Dimension) -> Line | None:
        """The rubric's own sentence. It costs nothing, and a model's paraphrase is often wrong."""
        text = " ".join(f"{dimension.name}: {dimension.description}".split())
        tried = text in self._stated or any(attempt.text == text for attempt in self.lost)
        self._stated.add(text)
        return None if tried or quotes(parent, dimension.description) else Line(lambda: text)

    def _definitions(self, parent: str, name: str) -> list[Line]:
        """For the labels that have none. They are tried once in a search."""
        if name in self._defined:
            return []
        self._defined.add(name)
        dimension = self.rubric.dimension(name)

        def head(label: str) -> str:
            return f"{name} {label}: " if len(self.rubric.dimensions) > 1 else f"{label}: "

        def write(label: str, traces: list[Trace]) -> str:
            """A label that is left undefined loses inputs to the others, so it gets more tries."""
            avoid: list[str] = []
            for sample in range(TRIES):
                meaning = labels.define(
                    self.gateway, dimension, label, traces, self.scope, sample, avoid
                )
                if not self.guards.refusal(with_rule(parent, head(label) + meaning)):
                    break
                avoid += self.guards.user_data.to_avoid(head(label) + meaning)
            return head(label) + meaning

        return [
            Line(partial(write, label, traces), defines=label)
            for label, traces in labels.traces_by_label(dimension, self.train, parent).items()
            if not any(rule.startswith(head(label)) for rule in rules_in(parent))
        ]

    def _add(
        self, edit: Edit, parent: str, target: Target, text: str | Exception, line: Line
    ) -> None:
        def note(outcome: Literal["refused", "failed"], detail: str) -> None:
            """Without the text, which may hold a user's data."""
            attempt = Attempt(issue_id=edit.issue.id, text="", outcome=outcome, detail=detail)
            self.unusable.append(attempt)

        if isinstance(text, Exception):
            return note("failed", str(text))
        rule = Rule(
            text=text,
            replaces=line.replaces,
            defines=line.defines,
            issue=target.issue,
            subjects=target.subjects,
        )
        if refusal := self.guards.refusal(applied(parent, [edit, Edit(edit.issue, [rule])])):
            return note("refused", refusal)
        edit.rules.append(rule)
