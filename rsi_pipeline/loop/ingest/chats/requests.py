"""Keeps a request's messages so that it can be sent again. Other forms become Chat Completions."""

from typing import Any

from rsi_pipeline._util.text import as_text, pick
from rsi_pipeline.core.records import ChatMessage, Setup, Transcript
from rsi_pipeline.core.transcripts import transcript_of, with_joined_replies
from rsi_pipeline.loop.ingest.chats.messages import Message

ROLES = ("system", "developer", "user", "assistant", "tool")


def transcript_in(
    asked: list[Message], said: list[Message], question: int, setup: Setup, *, is_whole: bool
) -> Transcript | None:
    """The run begins at the user's message number `question`, from 0.

    If it `is_whole`, the replies in `asked` after that are turns too, and not only those in `said`.
    """
    said = [message for message in said if message.role != "system"]
    if any(call.is_hosted for message in asked + said for call in message.calls):
        setup = setup.but(is_hosted=True)
    converted = _converted(asked + said)
    users = [n for n, m in enumerate(asked) if m.role == "user" and m.text.strip()]
    if len(users) <= question:
        return None
    start, sent = (
        len(with_joined_replies(converted[:n])) for n in (users[question] + 1, len(asked))
    )
    return transcript_of(with_joined_replies(converted), start, start if is_whole else sent, setup)


def _converted(messages: list[Message]) -> list[ChatMessage]:
    found: list[ChatMessage] = []
    waiting: list[tuple[str, str]] = []  # each open call's id and name
    for number, message in enumerate(messages):
        logged = message.logged or {}
        is_ours = logged.get("role") in ROLES and "content" in logged
        made = {
            "role": logged["role"] if is_ours and not _is_result(message) else message.role,
            "content": logged["content"] if is_ours and _is_text(logged) else message.text or None,
        }
        if is_ours and logged.get("name") and isinstance(logged["name"], str):
            made["name"] = logged["name"]
        if message.calls:
            made["tool_calls"] = calls = _calls(message, number)
            earlier = waiting if found and found[-1]["role"] == "assistant" else []
            waiting = earlier + [(call["id"], call["function"]["name"]) for call in calls]
        elif made["role"] == "tool":
            own = [call for call in waiting if call[0] == message.call_id]
            if own := own or [call for call in waiting if message.name in ("", call[1])]:
                waiting.remove(own[0])
                made |= {"tool_call_id": own[0][0], "content": made["content"] or ""}
            else:  # its call was made in plain text, and no provider takes a result without one
                made = {"role": "user", "content": message.text}
        found.append(made)
    return found


def _is_result(message: Message) -> bool:
    """Anthropic sends a tool's result as a part of the user's message."""
    return message.role == "tool" and not isinstance(pick(message.logged, "content"), str)


def _is_text(logged: dict[str, Any]) -> bool:
    content = logged["content"]
    if not isinstance(content, list):
        return isinstance(content, str) and bool(content or not logged.get("refusal"))
    return bool(content) and all(
        isinstance(part, dict) and part == {"type": "text", "text": str(part.get("text"))}
        for part in content
    )


def _calls(message: Message, number: int) -> list[dict[str, Any]]:
    calls = []
    for n, call in enumerate(message.calls):
        written = pick(message.logged, f"tool_calls.{n}.function.arguments")
        arguments = written if isinstance(written, str) else as_text(call.arguments)
        name, function = (
            call.id or f"call_{number}_{n}",
            {"name": call.name, "arguments": arguments},
        )
        calls.append({"id": str(name), "type": "function", "function": function})
    return calls
