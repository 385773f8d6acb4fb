"""A span as every tracing format is read into it."""

import re
from datetime import datetime
from typing import Any, Literal

from rsi_pipeline.core.records import Record, Setup

Kind = Literal["model", "tool", "retrieval", "aside", "other"]  # aside: a guardrail, say
# LangGraph and Pydantic AI raise these to wait for a person or to hand over.
PAUSES = "GraphInterrupt|NodeInterrupt|GraphBubbleUp|ParentCommand|ApprovalRequired|CallDeferred"


def is_pause(error: str | None) -> bool:
    return bool(error and re.match(rf"(?:\w+\.)*(?:{PAUSES})\b", error))


class Span(Record):
    trace_id: str
    id: str
    parent: str = ""
    name: str = ""
    # "run" is a record of the whole run, and "log" holds messages that belong to `parent`.
    role: Literal["span", "run", "log"] = "span"
    kind: Kind | None = None
    agent: str = ""
    start: datetime | None = None
    end: datetime | None = None
    input: Any = None
    output: Any = None
    asked: list[Any] = []  # messages, in any dialect
    said: list[Any] = []
    setup: Setup | None = None  # of a model call, where it is not in `input`
    template: str | None = None
    call_id: str | None = None
    error: str | None = None
    doubt: str = ""  # why its run cannot be read with certainty
    tokens: int | None = None
    user: str = ""
    conversation: str = ""
    reference: Any = None
    label: str = ""  # the user's own, for the prompt's version
    prompt_version: str = ""  # of its system prompt, taken before redaction
    sample_rate: float = 1
    checked: dict[str, tuple[float | None, str]] = {}  # this and `shapes` are copied to its trace
    shapes: dict[str, str] = {}

    @property
    def ends_the_run(self) -> bool:
        """A root span is sent last, so its run is most likely complete."""
        return self.role == "run" or (self.role == "span" and not self.parent and bool(self.end))

    def overlaps(self, other: "Span") -> bool:
        if not (self.start and self.end and other.start and other.end):
            return False
        return self.start < other.end and other.start < self.end

    def over(self, earlier: "Span") -> "Span":
        """Joins the two halves of a span that was sent both when it started and when it ended."""
        return earlier.but(**{k: v for k, v in self if v not in (None, "", [])})
