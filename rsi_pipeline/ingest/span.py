"""A span as every tracing format is read into it."""

from datetime import datetime
from typing import Any, Literal

from rsi_pipeline.records import Record

Kind = Literal["model", "tool", "retrieval", "aside", "other"]  # aside: a guardrail, say


class Span(Record):
    trace_id: str
    id: str
    parent: str = ""
    name: str = ""
    # A run's own record, which lies around all its spans. Or words that belong to `parent`.
    role: Literal["span", "run", "log"] = "span"
    kind: Kind | None = None
    agent: str = ""
    start: datetime | None = None
    end: datetime | None = None
    input: Any = None
    output: Any = None
    asked: list[Any] = []  # messages, in any dialect
    said: list[Any] = []
    template: str | None = None
    call_id: str | None = None
    error: str | None = None
    tokens: int | None = None
    user: str = ""
    conversation: str = ""
    reference: Any = None
    label: str = ""  # the user's own, for the prompt's version
    prompt_version: str = ""  # of its system prompt, taken before redaction
    sample_rate: float = 1
    checked: dict[str, tuple[float | None, str]] = {}  # these two go to its trace
    shapes: dict[str, str] = {}

    @property
    def ends_the_run(self) -> bool:
        """A root is sent last, so its run is most likely whole."""
        return self.role == "run" or (self.role == "span" and not self.parent and bool(self.end))

    def over(self, earlier: "Span") -> "Span":
        """A span may come in two halves: when it starts, and when it ends."""
        return earlier.but(**{k: v for k, v in self if v not in (None, "", [])})
