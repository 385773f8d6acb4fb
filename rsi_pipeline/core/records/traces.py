"""One run of the agent, whatever format it was logged in."""

import re
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records.base import Record
from rsi_pipeline.core.records.transcripts import Transcript

PATH = " > "  # between the names of a span and of those around it
MEDIA = ("image", "audio", "video", "file", "document", "blob")
MARKER = re.compile(rf"(?m)^\[(?:input_)?(?:{'|'.join(MEDIA)})(?:_url)?\]$")


class Step(Record):
    """Something between the input and the final answer."""

    kind: Literal["tool", "retrieval", "user", "assistant"]
    name: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None
    part: str = ""  # the name of the part that took it


class Part(Record):
    """What one prompt of the agent was asked, and what it answered."""

    name: str  # the path to its span; once read from the store, its component, if it has one
    input: Any = None
    output: Any = None
    error: str | None = None
    prompt: str | None = None


class Usage(Record):
    """What a rerun took, and how it went."""

    tokens: float | None = None
    written: float = 0  # tokens; estimated from the text where the agent calls its own model
    seconds: float = 0
    retried: bool = False  # a first try got no answer
    cut: bool = False  # by our own limit on a reply, which production does not have
    models: dict[str, str] = {}  # each that it asked api_base for, and the one that answered
    results: int = 0  # of tools, in a rerun
    simulated: int = 0  # those of them that a model made up
    replies: int = 0  # of a simulated customer


class Turn(Record):
    """Marks a trace that is cut off after one of the agent's replies."""

    trace_id: str  # the whole trace's
    number: int  # from 1
    earlier: int  # how many of the steps came before it
    recorded: list[Step]  # the calls that production made in it
    is_last: bool
    may_answer: bool  # the user said no more after it, so words in it are the trace's answer
    in_conversation: bool


class Trace(Record):
    """One run of the agent."""

    id: str
    subject: str
    input: Any
    output: Any = None
    error: str | None = None
    history: list[Step] = []  # the conversation before this run, with its tool calls
    steps: list[Step] = []
    steps_after: int = 0  # how many of the last steps came after the answer
    parts: list[Part] = []
    transcript: Transcript | None = None
    turn: Turn | None = Field(None, exclude=True)
    is_rerun: bool = Field(False, exclude=True)
    is_joined: bool = Field(False, exclude=True)  # of several, so stored scores do not fit it
    unrecorded: list[str] = []  # tools that a rerun called, and that had no result to replay
    tokens: int | None = None
    usage: Usage = Field(Usage(), exclude=True)
    made_by: str = ""  # the agent's version, if we made the trace from `inputs` or a golden set
    sample_rate: float = 1  # the chance that it had of being kept
    reference: Any = None
    time: datetime | None = None
    prompt: str | None = None
    prompt_version: str = "unknown"
    # Once read from the store: the lines of its prompt that are not the team's.
    context: str = Field("", exclude=True)
    context_of_reruns: str = Field("", exclude=True)
    # By a digest of each check in code: the share that was right before redaction, and a note.
    checked: dict[str, tuple[float | None, str]] = {}
    shapes: dict[str, str] = {}  # how each redacted number's digits were grouped, by its stand-in

    @property
    def content(self) -> str:
        return digest(self.input, self.output)

    @property
    def tool_calls(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "tool"]

    @property
    def is_conversation(self) -> bool:
        """Whether the user spoke again after the input, so that several turns are scored."""
        return any(step.kind == "user" for step in self.steps)

    @property
    def has_media(self) -> bool:
        """The user sent an image, a sound or a file, of which only a marker is kept."""
        said = [self.input, *(s.result for s in self.history + self.steps if s.kind == "user")]
        return any(isinstance(text, str) and MARKER.search(text) for text in said)

    @property
    def last_message(self) -> Any:
        """The user's."""
        return [self.input, *(step.result for step in self.steps if step.kind == "user")][-1]

    @property
    def own_calls(self) -> list[Step]:
        """The calls of the turn that it is cut off after, or else all."""
        own = self.steps[self.turn.earlier :] if self.turn else self.steps
        return [step for step in own if step.kind == "tool"]

    @property
    def place(self) -> tuple[str, int]:
        """The id that it is stored under, and the number of its turn or 0."""
        return (self.turn.trace_id, self.turn.number) if self.turn else (self.id, 0)

    def may_run(self, component: str) -> bool:
        """False if this run did not use the component, so editing it would change nothing."""
        return not (component and self.parts) or any(p.name == component for p in self.parts)


class BadRow(Record):
    file: str
    row: int | None  # None where the whole file is at fault, and the cause names it
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}: {self.cause}" if self.row else self.cause
