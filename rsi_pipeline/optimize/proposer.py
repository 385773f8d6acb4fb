"""Writes the edits that race: new rules, rewordings, deletions, and definitions of labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import dspy

from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.judge.evidence import evidence_for
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.optimize.adapter import Result
from rsi_pipeline.optimize.guards import Guards
from rsi_pipeline.optimize.race import Edit, applied
from rsi_pipeline.prompts import rules_in
from rsi_pipeline.records import Attempt, Issue, Rule, Trace
from rsi_pipeline.rubric import Dimension, Rubric
from rsi_pipeline.text import one_line, words

EXAMPLES, EXAMPLE_CHARACTERS = 3, 2000
FAILED_EDITS_SHOWN = 3
LONGEST_LINE = 100_000  # the growth limit comes first, and says why


class WriteRule(dspy.Signature):
    """An agent keeps making one mistake. Write one new instruction for its prompt that stops it.
    Say exactly what to do and when, so that it works on new cases. Do not repeat the prompt.
    Do not copy names, numbers or sentences from the failures."""

    prompt: str = dspy.InputField()
    did_not_help: list[str] = dspy.InputField()
    mistake: str = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    good_output: str = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One or two short sentences, addressed to the agent.")


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue


@dataclass
class Proposer:
    gateway: Gateway
    rubric: Rubric
    guards: Guards
    wordings: int
    train: list[Trace]
    merged: list[Rule]  # what earlier proposals brought in
    failed: list[Attempt]  # in earlier rounds, oldest first
    scope: str
    unusable: list[Attempt] = field(default_factory=list)

    def edits(
        self, parent: str, targets: list[Target], seen: list[Result], made: list[Edit]
    ) -> list[Edit]:
        """`made` are the edits that this search has put into `parent` already."""
        jobs: list[tuple[Target, Callable[[], list[Rule]]]] = []
        for target in targets:
            dimension = self.rubric.dimension(target.issue.dimension)
            if failures := [r for r in seen if r.asked in target.rows and r.fails(dimension.name)]:
                jobs += [(target, w) for w in self._writers(parent, target, dimension, failures)]

        def write(job: tuple[Target, Callable[[], list[Rule]]]) -> list[Rule] | Exception:
            try:
                return job[1]()
            except (BadReply, CallFailed) as error:
                return error

        found: dict[str, Edit] = {}
        for (target, _), rules in zip(
            jobs, self.gateway.map(write, jobs, "Writing edits"), strict=True
        ):
            if isinstance(rules, Exception):
                self._note(target, "failed", str(rules))
            elif edit := self._guarded(parent, target, rules):
                found.setdefault(words(applied(parent, [edit])), edit)
        return list(found.values())

    def _writers(
        self, parent: str, target: Target, dimension: Dimension, failures: list[Result]
    ) -> list[Callable[[], list[Rule]]]:
        rule = partial(Rule, issue=target.issue, subjects=target.subjects)
        write = partial(self._instruction, parent, target.issue, dimension, failures)

        def add(sample: int) -> list[Rule]:
            return [rule(text=write(sample))]

        writers: list[Callable[[], list[Rule]]] = [partial(add, n) for n in range(self.wordings)]
        # An earlier rule on this dimension may be the cause, or may only be taking up room.
        earlier = [r.text for r in self.merged if r.issue.dimension == dimension.name]
        if old := next((text for text in reversed(earlier) if text in rules_in(parent)), None):
            writers += [lambda: [rule(text=write(0), replaces=old)]]
            writers += [lambda: [rule(text="", replaces=old)]]
        return writers

    def _instruction(
        self, parent: str, issue: Issue, dimension: Dimension, failures: list[Result], sample: int
    ) -> str:
        # Each wording is shown other failures, as far as they go.
        shown = [
            failures[(sample * EXAMPLES + n) % len(failures)]
            for n in range(min(EXAMPLES, len(failures)))
        ]
        examples = [
            {name: value for name, value in evidence.fields.items() if value is not None}
            | {"feedback": failure.scores[dimension.name].note}
            for failure in shown
            if failure.rollout
            and (evidence := evidence_for(dimension, failure.rollout, EXAMPLE_CHARACTERS))
        ]
        failed = [one_line(a.text, 300) for a in self.failed if a.issue_id == issue.id]
        inputs = {
            "prompt": parent,
            "did_not_help": failed[-FAILED_EDITS_SHOWN:] or None,
            "mistake": issue.summary,
            "failures": examples,
            "good_output": f"{dimension.name}: {dimension.description}",
        }
        call = {"temperature": 0.9 if sample else 0, "sample": sample, "scope": self.scope}
        answer = ask(self.gateway, "proposer", WriteRule, inputs, **call)
        if text := one_line(answer["instruction"], LONGEST_LINE).removeprefix("- "):
            return text
        raise BadReply("the rule is empty")

    def _guarded(self, parent: str, target: Target, rules: Sequence[Rule]) -> Edit | None:
        """The rules that the guards let through."""
        edit = Edit(target.issue, [])
        for rule in rules:
            if refusal := self.guards.refusal(
                applied(parent, [Edit(edit.issue, [*edit.rules, rule])])
            ):
                self._note(target, "refused", refusal)
            else:
                edit.rules.append(rule)
        return edit if edit.rules else None

    def _note(self, target: Target, outcome: Literal["refused", "failed"], detail: str) -> None:
        """Without the edit's text, which may hold a user's data."""
        self.unusable.append(
            Attempt(issue_id=target.issue.id, text="", outcome=outcome, detail=detail)
        )
