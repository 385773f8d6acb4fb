"""What every grader has. A new one needs only a docstring, `key`, its settings and `grade`."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from pydantic import Field

from rsi_pipeline.config.settings import Settings
from rsi_pipeline.core.records import Trace, Turn
from rsi_pipeline.core.workspace import files_in

Finding = tuple[float | None, str]  # the share that is right, or None for unscored, and a note
LONGEST_NOTE = 600
FAILED = "The grader failed: "
LEFT_OUT = "The answer leaves this out."
NO_WORDS = "This turn gives no answer to check."
DEPENDS = "The result depends on a value that was redacted before this check could see it."


class Target(Settings):
    """The keys of a dimension that say what is judged."""

    name: str = Field(pattern=r"^[A-Za-z]\w*$", max_length=64)
    description: str
    """What a good output does, in a sentence."""
    component: str = ""
    """Judge this component's own input and output. Default: the whole agent's."""
    output: str = ""
    """Dotted path to the part of the output that is judged. Default: all of it."""
    input: list[str] = []
    """Dotted paths to the parts of the input that the judges see. Default: all of it."""
    each_turn: bool | None = None
    """Score each reply of a conversation, and give it the lowest. Default: only for max_words."""


class Grader(Settings):
    """Its fields are its settings in rubric.yaml, and part of the dimension's version."""

    key: ClassVar[str]  # in a dimension of rubric.yaml
    is_slow: ClassVar[bool] = False  # it waits for a process or a service, so it runs in threads

    @abstractmethod
    def grade(self, trace: Trace, target: Target) -> Finding:
        """If the target is a component, the trace holds only that component's work."""

    def applies(self, trace: Trace, target: Target) -> bool:
        """False if there is nothing to check against. It must not depend on the agent's output."""
        return True

    def faults(self, note: str, offered: str) -> list[str]:
        """Titles for the issue that a low score's note shows, the broadest last.

        Empty where it tells only a symptom. `offered` is the agent's prompt and its schema.
        """
        return []

    def scores(self, turn: Turn) -> bool:
        """Whether it can grade a trace that is cut off after this turn."""
        return turn.may_answer

    def is_for_each_turn(self) -> bool:
        """Whether every reply of a conversation must pass it, unless the rubric says otherwise."""
        return False

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        """All that `grade` depends on. If any of it gets redacted, `grade` runs before that."""
        steps = [step.model_dump(exclude={"part"}) for step in (*trace.history, *trace.steps)]
        return [trace.input, trace.output, trace.error, trace.reference, trace.tokens, steps]

    def sought(self, trace: Trace) -> tuple[list[str], list[str]]:
        """The texts and the regular expressions that it looks for, which redaction might hide."""
        return [], []

    def right_answer(self, trace: Trace) -> Any:
        """The part of the reference that a reviewer is shown."""
        return None

    def under(self, prefix: str) -> Self:
        """A copy whose dotted paths into the input start with `prefix`."""
        return self

    def load(self) -> list[str]:
        """Loads any code that it needs, and returns digests of it for the dimension's version."""
        return []

    def is_stale(self) -> bool:
        """Whether the code that it loaded has been edited since."""
        return False

    def needs_an_answer(self) -> bool:
        """False if it can grade a trace that has tool calls and no answer."""
        return True

    def grades_conduct(self) -> bool:
        """Whether a low score is about what the agent chose to do, which is no tool's fault."""
        return not self.needs_an_answer()


def work_in(trace: Trace) -> list[Any]:
    """What the graders of tool calls and of files read."""
    calls = [[call.name, call.arguments, call.result, call.error] for call in trace.tool_calls]
    has_files = files_in(trace.input) is not None
    work = [trace.input, trace.reference, calls, trace.output if has_files else None]
    return [*work, trace.turn] if trace.turn else work
