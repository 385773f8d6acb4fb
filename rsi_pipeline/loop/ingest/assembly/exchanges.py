"""The run's model calls, each once, however many instrumentations saw it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.assembly.tree import Tree
from rsi_pipeline.loop.ingest.chats import setups
from rsi_pipeline.loop.ingest.chats.messages import HIDDEN, Message, messages_in, system_prompt

SHORTEST_ECHO = 40  # characters that a reply needs to be recognised in a later message
MOST_AT_ONCE = 50  # recent model calls that are searched for a second record of the same call


@dataclass(frozen=True)
class Exchange:
    span: Span
    asked: list[Message]
    said: list[Message]
    turn: int = 0  # where this run begins in `asked`; earlier messages are from earlier runs

    @property
    def prompt(self) -> str:
        return system_prompt(self.asked) or system_prompt(self.said)

    @property
    def question(self) -> str | None:
        return next((m.text for m in self.asked[self.turn :] if m.role == "user"), None)

    @property
    def last_question(self) -> str | None:
        return next((m.text for m in reversed(self.asked) if m.role == "user"), None)

    @property
    def text(self) -> str:
        return "\n".join(m.text for m in self.said if m.role == "assistant" and m.text)


def read(span: Span) -> Exchange:
    said = _legible(messages_in(span.said), span.output) or messages_in(span.output)
    if not said and isinstance(span.output, str):
        said = [Message("assistant", span.output)]
    asked = _legible(messages_in(span.asked), span.input)
    if not any(message.role == "user" for message in asked):
        asked += messages_in(span.input)
    # A loop that acts in plain text hands each result back as the user's words.
    asked = [
        replace(m, role="tool", text=m.text.removeprefix("Observation:").strip())
        if m.role == "user" and m.text.startswith("Observation:") and before.role == "assistant"
        else m
        for before, m in zip(asked[:1] + asked, asked, strict=False)
    ]
    return Exchange(span, asked, said)


def _legible(messages: list[Message], raw: Any) -> list[Message]:
    """OpenInference may hide the messages' text, and not the request or response that holds it."""
    is_hidden = any(message.text in HIDDEN for message in messages)
    return (is_hidden and messages_in(raw)) or messages


def exchanges(tree: Tree) -> list[Exchange]:
    inside: dict[str, list[Span]] = defaultdict(list)
    models = [span for span in tree.spans if span.kind == "model"]
    for span in models:
        around = [outer for outer in tree.above(span) if outer.kind in ("model", "tool")]
        if around and around[-1].kind == "model":
            inside[around[-1].id].append(span)

    calls: list[list[Exchange]] = []
    copies: set[str] = set()
    for span in models:
        layers = [span]
        while len(inner := inside[layers[-1].id]) == 1 and len(layers) <= len(models):
            layers += inner
        if span.id not in copies and not inner:  # around several calls, it is only their wrapper
            copies.update(layer.id for layer in layers)
            told = list(map(read, layers))
            if twin := next((call for call in calls[-MOST_AT_ONCE:] if _is_twin(call, told)), None):
                twin += told
            else:
                calls.append(told)
    found: list[Exchange] = []
    for call in calls:
        found.append(_with_turn(_merged(call), found))
    return found


def _is_twin(one: list[Exchange], other: list[Exchange]) -> bool:
    """Whether two layers recorded one call. Spans with the same name are separate samples."""
    first, second = one[-1], other[0]
    if not first.span.overlaps(second.span) or second.span.name in (e.span.name for e in one):
        return False
    questions = {first.last_question, second.last_question} - {None}
    return len(questions) < 2 and _reply(first) == _reply(second) != ("", [])


def _reply(exchange: Exchange) -> tuple[str, list[Any]]:
    calls = [(call.name, call.arguments) for message in exchange.said for call in message.calls]
    return exchange.text.strip(), calls


def _merged(layers: list[Exchange]) -> Exchange:
    """The fullest account of each side. The innermost has the provider's own count of tokens."""
    spans = [layer.span for layer in layers]
    asked = max(layers, key=lambda layer: len({message.role for message in layer.asked}))
    said = max(layers, key=lambda layer: sum(1 + len(message.calls) for message in layer.said))
    found = [setups.over(span.setup, setups.setup_in(span.input)) for span in reversed(spans)]
    span = spans[0].but(
        tokens=next((span.tokens for span in reversed(spans) if span.tokens), None),
        error=next((span.error for span in spans if span.error), None),
        prompt_version=asked.span.prompt_version,
        setup=reduce(setups.over, found),
    )
    return Exchange(span, asked.asked, said.said)


def _with_turn(exchange: Exchange, earlier: list[Exchange]) -> Exchange:
    """The run begins at the user's last message before anything that the run itself wrote."""
    asked = exchange.asked
    for other in reversed(earlier):
        opening = other.asked[other.turn : other.turn + 1]
        if opening and opening == asked[other.turn : other.turn + 1] and opening[0].role == "user":
            return replace(exchange, turn=other.turn)
    replies = [other.text for other in earlier if len(other.text) >= SHORTEST_ECHO]
    own = (
        n
        for n, message in enumerate(asked)
        if message.role == "assistant" and any(reply in message.text for reply in replies)
    )
    users = [n for n, m in enumerate(asked[: next(own, len(asked))]) if m.role == "user"]
    return replace(exchange, turn=users[-1] if users else 0)
