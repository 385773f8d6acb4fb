"""What a kind of edit is given, and what it gives back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.languages import ENOUGH_WORDS, language_of
from rsi_pipeline._util.words import word_count
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.locks import Locks
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.failures import EXAMPLES, PARTS_OF_A_VIEW, shown, typical
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import RACE, Aspect, Contest
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models import limits
from rsi_pipeline.models.tasks import Answer, Task, ask

Item = TypeVar("Item")
TRIES = 3  # how often a kind asks for a line that the guards would refuse


@dataclass(frozen=True)
class Brief:
    """One issue, and the prompt to edit for it."""

    problem: Problem
    guards: Guards
    wording: Wording
    target: Target
    seen: list[Result]  # what is known of this wording on the training rows
    sections: list[str]  # the texts of GEPA's components that hold a blamed line
    is_first: bool  # this search has not yet asked this kind about this dimension
    is_sure: bool  # a line is blamed with confidence, and edits to it have not lost yet
    rivals: int  # the drafts that earlier kinds have given for the issue

    @property
    def prompt(self) -> str:
        return self.wording.prompt

    @property
    def room(self) -> int:
        """How many more drafts the issue may have."""
        return max(self.problem.settings.wordings - self.rivals, 0)

    @property
    def own(self) -> set[tuple[str, str]]:
        """For a draft that answers the whole issue to give as its `covers`."""
        return {(row.id, self.dimension.name) for row in self.target.rows}

    @property
    def open_lines(self) -> list[Line]:
        """The lines and descriptions that an edit may touch."""
        lines = [] if self.problem.is_judge else self.wording.lines(self.problem.descriptions)
        locks = Locks(self.problem.locked, self.prompt)
        return [line for line in lines if not locks.holds(line)]

    @property
    def suspects(self) -> list[Line]:
        """The open lines that are blamed, the likeliest first."""
        blamed = self.target.blame.lines if self.target.blame else []
        lines = {(line.start, line.describes): line for line in self.open_lines}
        places = [(each.start, each.describes) for each in blamed if not each.contradicted]
        return [lines[place] for place in places if place in lines]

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

    @property
    def typical(self) -> list[Result]:
        """The failures that are likeliest to have the issue's cause."""
        own = {row.id for row in self.target.rows}
        return typical(self.failures, self.dimension.name, own) or self.failures

    def examples(self, failures: list[Result], sample: int, view: int) -> list[dict[str, Any]]:
        # A note from the user's code may hold data that no trace has, so the guards would miss it.
        screened = (
            self.guards.user_data.masked if isinstance(self.dimension.grader, Python) else str
        )
        return [
            shown(self.dimension, failure, view // PARTS_OF_A_VIEW)
            | {"feedback": screened(failure.scores[self.dimension.name].note)}
            for failure in examples_for(sample, failures, EXAMPLES)
            if failure.rollout
        ]

    def instead_of(self, line: Line, text: str) -> Rule:
        """With no text, it deletes the line."""
        return self.rule(text, replaces=line.text, near=line.number, describes=line.describes)

    def appended(self, line: Line, text: str) -> Rule:
        return self.instead_of(line, f"{line.text}{'.' * line.text[-1].isalnum()} {text}")

    def in_its_voice(self, task: Task, inputs: dict[str, Any], sample: int, like: str) -> str:
        """The task's last output, written from the issue's failures, in the language of `like`."""

        def write(avoid: list[str] | None, view: int) -> str:
            about = {"failures": self.examples(self.typical, sample, view), "do_not_use": avoid}
            is_small = self.problem.gateway.models.proposer.is_local  # it would repeat them
            diagnoses = None if is_small else list(self.target.diagnoses) or None
            answer = self.ask(task, inputs | about | {"diagnoses": diagnoses}, sample)
            return str(answer[list(task.output_fields)[-1]]).strip()

        if not (text := self.without_copies(write)):
            raise BadReply("the line is empty")
        languages = {language_of(each) for each in (like, self.prompt)}
        languages |= {"zh"} if "ja" in languages else set()  # Japanese may have no kana
        if word_count(text) >= ENOUGH_WORDS and language_of(text) not in languages:
            raise BadReply("it is in another language than the prompt")
        return text

    def rule(self, text: str, **fields: Any) -> Rule:
        """A line to add. With `replaces`, it rewords that line, or with no text deletes it."""
        return Rule(text=text, issue=self.target.issue, subjects=self.target.subjects, **fields)

    def ask(self, task: Task, inputs: dict[str, Any], sample: int, **call: Any) -> Answer:
        """Asks the proposer's model. Sample 0 is its likeliest answer, and the others vary."""
        call |= {"temperature": 0.9 if sample else 0, "scope": self.problem.adapter.scope}
        return ask(self.problem.gateway, "proposer", task, inputs, sample=sample, **call)

    def without_copies(self, write: Callable[[list[str] | None, int], str]) -> str:
        """Asks again for a text that copies a user. `write` gets words to avoid, and its view."""
        avoid: list[str] = []
        view = self.problem.gateway.view("proposer")
        for _ in range(TRIES):
            text = limits.within(view, partial(write, avoid or None))
            if not (copied := self.guards.user_data.to_avoid(text)):
                break
            avoid = list(dict.fromkeys(avoid + copied))
        return text

    def until_allowed(self, write: Callable[[int, list[str] | None], str]) -> str:
        """Has a refused line written again. `write` gets the try's number, and words to avoid."""
        avoid: list[str] = []
        for number in range(TRIES):
            text = write(number, avoid or None)
            if not self.guards.refusal(self.wording.edited([self.rule(text)]), self.wording):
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
    aspect: Aspect | None = None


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
