"""What a model answered."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0
    retried: bool = False  # after a cut reply, or a failure that was no rate limit
    cached: int = 0  # of the tokens in, those from the provider's cache
    stored: int = 0  # and those that went into it
    thinking: int = 0  # of the tokens out
    discarded: int = 0  # tokens of earlier replies to the same request, which were cut
    dollars: float | None = None  # as the provider bills it, if litellm knows
    others: list[str] = field(default_factory=list)  # further samples from the same call
    calls: list[dict[str, Any]] = field(default_factory=list)  # of tools, as `tool_calls`
    refusal: str = ""  # why this is no answer, though it was paid for


def without_thinking(text: str) -> str:
    """A chat template may open the thinking itself, so that only its end is in the reply."""
    if text.lstrip().startswith(("{", "```")):
        return text  # an answer, which may quote a trace that holds the tag
    _, tag, answer = text.partition("</think>")
    return answer.lstrip() if tag else text


def unwrap(text: str) -> str:
    """A reply without the thinking or the code fence that some models put around it."""
    text = without_thinking(text).strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json")
    return text
