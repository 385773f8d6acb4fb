"""What a kind of edit is given, and what it gives back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import RACE, Contest
from rsi_pipeline.models.tasks import Answer, Task, ask

Item = TypeVar("Item")
TRIES = 3  # how often a kind asks for a line that the guards would refuse


@dataclass(frozen=True)
class Brief:
    """One issue, and the prompt to edit for it."""

    problem: Problem
    guards: Guards
    prompt: str
    target: Target
    seen: list[Result]  # what is known of this prompt on the training rows
    turn: int  # the search's iteration, from 0
    is_first: bool  # this search has not yet asked this kind about this dimension

    @property
    def dimension(self) -> Dimension:
        return self.problem.rubric.dimension(self.target.issue.dimension)

    @property
    def failures(self) -> list[Result]:
        """The dimension's training failures, the issue's own first. A kind gets at least one."""
        own, dismissed = {row.id for row in self.target.rows}, self.target.dismissed
        failed = [r for r in self.seen if r.fails(self.dimension.name)]
        kept = [result for result in failed if result.asked.id not in dismissed]
        return sorted(kept, key=lambda result: result.asked.id not in own)

    def rule(self, text: str, **fields: Any) -> Rule:
        """A line to add. With `replaces`, it rewords that line, or with no text deletes it."""
        return Rule(text=text, issue=self.target.issue, subjects=self.target.subjects, **fields)

    def ask(self, task: Task, inputs: dict[str, Any], sample: int, **call: Any) -> Answer:
        """Asks the proposer's model. Sample 0 is its likeliest answer, and the others vary."""
        call |= {"temperature": 0.9 if sample else 0, "scope": self.problem.adapter.scope}
        return ask(self.problem.gateway, "proposer", task, inputs, sample=sample, **call)

    def until_allowed(self, write: Callable[[int, list[str] | None], str]) -> str:
        """Has a refused line written again. `write` gets the try's number, and words to avoid."""
        avoid: list[str] = []
        for number in range(TRIES):
            text = write(number, avoid or None)
            if not self.guards.refusal(with_rule(self.prompt, text)):
                break
            avoid += self.guards.user_data.to_avoid(text)
        return text


@dataclass(frozen=True)
class Draft:
    """An edit that is still to be written. It wins or loses as a whole."""

    lines: Sequence[Callable[[], Rule]]  # called in parallel, so model calls belong in these
    contest: Contest = RACE
    rows: Sequence[Trace] = ()  # for a contest that runs each edit on rows of its own
    covers: Collection[tuple[str, str]] = ()  # the failures that it answers: trace id, dimension


class Kind(Protocol):
    def __call__(self, brief: Brief, /) -> list[Draft]:
        """Rival edits for one issue, or none.

        A kind gives rules, and never changes the prompt itself. That is why the guards, the gate,
        the proposal and a revert need to know nothing about it.
        """


def examples_for(sample: int, items: list[Item], size: int) -> list[Item]:
    """Gives each sample different examples, as long as there are enough."""
    start = sample * size % len(items)
    return (items[start:] + items[:start])[:size]
