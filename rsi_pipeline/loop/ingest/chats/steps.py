"""A run's steps: from its messages, or as a plain row lists them."""

from typing import Any

from rsi_pipeline._util.text import as_data, first_of, one_line
from rsi_pipeline.core.records import Step
from rsi_pipeline.loop.ingest.chats.messages import Message, messages_in
from rsi_pipeline.loop.ingest.values import Json, text_or_none

KINDS = {"user": "user", "human": "user", "retrieval": "retrieval", "retriever": "retrieval"}
KINDS |= dict.fromkeys(["assistant", "ai", "model", "llm", "chat", "generation"], "assistant")
KINDS |= dict.fromkeys(
    ["system", "message", "text", "thought", "thinking", "reasoning"], "assistant"
)
TOOL_NAMES = ("tool", "tool_name", "function")
UNKNOWN_KIND = (
    "its step '{}' may be a tool call or a model's. "
    "Give each step a `kind`: tool, retrieval, user or assistant"
)


def steps_of(messages: list[Message]) -> list[tuple[Any, Step]]:
    """Each step, with the id of its call. A result whose call is missing has no arguments."""
    steps: list[tuple[Any, Step]] = []
    waiting: list[int] = []  # logs reuse ids, so a result goes to the first open call
    for message in messages:
        if message.role == "tool":
            error = (message.text or "failed") if message.failed else None
            outcome = {"result": message.text, "error": error}
            named = [n for n in waiting if message.name in ("", steps[n][1].name)]
            own = [n for n in waiting if steps[n][0] == message.call_id and n in named]
            if found := own or named:
                waiting.remove(found[0])
                call_id, call = steps[found[0]]
                steps[found[0]] = message.call_id or call_id, call.but(**outcome)
            else:
                steps.append((message.call_id, Step(kind="tool", name=message.name, **outcome)))
        elif message.role != "system":
            if message.text.strip():
                kind: Any = message.role
                steps.append((None, Step(kind=kind, result=message.text)))
            if message.calls and not (steps and len(steps) - 1 in waiting):
                waiting = [n for n in waiting if steps[n][0]]  # one with no id got no answer
            for made in message.calls:
                waiting.append(len(steps))
                steps.append((made.id, Step(kind="tool", name=made.name, arguments=made.arguments)))
    return steps


def steps_in(listed: Any, kind: str = "") -> list[Step]:
    """Pass `kind` where the list's key gives it, as `tool_calls` does."""
    if not listed:
        return []
    if not isinstance(listed, list) or not all(isinstance(step, dict) for step in listed):
        raise ValueError("steps must be a JSON list of objects")
    are_messages = all(
        "role" in step or (step.get("type") and step.keys() & {"content", "call_id"})
        for step in listed
    )
    messages = messages_in(listed) if are_messages else []
    if any(message.calls for message in messages):
        return [step for _, step in steps_of(messages)]
    return [
        each for s in listed for each in (_step(s, kind), *steps_in(s.get("tool_calls"), "tool"))
    ]


def _step(step: Json, kind: str) -> Step:
    stated = kind or str(first_of(step, "kind", "type", "role") or "").strip().lower()
    call = step["function"] if isinstance(step.get("function"), dict) else step
    name = text_or_none(first_of(call, "name", *TOOL_NAMES)) or ""
    found: Any = KINDS.get(stated, "assistant")
    if stated not in KINDS:
        is_call = step.keys() & {"arguments", "args", *TOOL_NAMES}
        if stated.startswith(("tool", "function")) or is_call:
            found = "tool"
        elif name and (stated or isinstance(as_data(step.get("input")), dict)):
            raise ValueError(UNKNOWN_KIND.format(one_line(name, 40)))
    return Step(
        kind=found,
        name=name.strip(),
        arguments=as_data(first_of(call, "arguments", "args", "input", "tool_input")),
        result=first_of(step, "result", "output", "content"),
        error=text_or_none(step.get("error") or None),
        part=text_or_none(step.get("part")) or "",
    )
