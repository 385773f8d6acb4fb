"""The requests that an agent sent to its model, in Chat Completions form."""

from typing import Any

from rsi_pipeline.core.records.base import Record

ChatMessage = dict[str, Any]


class Setup(Record):
    """All of a request apart from its messages."""

    model: str = ""
    tools: list[dict[str, Any]] = []
    parameters: dict[str, Any] = {}
    is_hosted: bool = False  # it also offered a tool that the provider runs


class Request(Record):
    """One turn of the agent. Its numbers are positions in the transcript's lists."""

    sent: list[tuple[int, int]]  # stretches of messages
    start: int  # how many of those it takes to reach the trace's input
    reply: int | None  # None if no reply came
    setup: int = 0


class Transcript(Record):
    """Each request repeats the one before it, so a message is kept once and referred to."""

    messages: list[ChatMessage]
    setups: list[Setup]
    requests: list[Request]

    def sent(self, request: Request) -> list[ChatMessage]:
        return [message for first, end in request.sent for message in self.messages[first:end]]

    def reply(self, request: Request) -> ChatMessage:
        return {} if request.reply is None else self.messages[request.reply]

    @property
    def tools(self) -> list[dict[str, Any]]:
        return [tool for setup in self.setups for tool in setup.tools]
