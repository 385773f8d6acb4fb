"""Makes transcripts, joins them, and converts between their messages and steps."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rsi_pipeline._util.text import as_data, as_text
from rsi_pipeline.core.records import ChatMessage, Request, Setup, Step, Transcript

SYSTEM = ("system", "developer")


def transcript_of(messages: list[ChatMessage], start: int, first: int, setup: Setup) -> Transcript:
    """Each reply from position `first` on answers a request of all the messages before it."""
    replies: list[int | None] = [
        n
        for n in range(max(first, 1), len(messages))
        if messages[n]["role"] == "assistant" and messages[n - 1]["role"] != "assistant"
    ]
    if messages[-1]["role"] != "assistant":
        replies.append(None)
    requests = [Request(sent=[(0, n or len(messages))], start=start, reply=n) for n in replies]
    return Transcript(messages=messages, setups=[setup], requests=requests)


def joined(earlier: Transcript, later: Transcript, *, overlaps: bool = False) -> Transcript:
    """If it `overlaps`, the later one also infers requests that the earlier one has as sent."""
    known = {key: n for n, key in enumerate(_keys(earlier.messages))}
    messages, places = list(earlier.messages), []
    for key, message in zip(_keys(later.messages), later.messages, strict=True):
        places.append(known.get(key, len(messages)))
        messages += [message] * (key not in known)
    setups = earlier.setups + [setup for setup in later.setups if setup not in earlier.setups]
    requests = [each for each in earlier.requests if each.reply is not None]
    twice = Counter(_said(earlier.reply(each)) for each in requests if overlaps)
    for request in later.requests:
        twice[said := _said(later.reply(request))] -= 1
        if twice[said] < 0:
            moved = {
                "sent": _stretches(n for first, end in request.sent for n in places[first:end]),
                "reply": None if request.reply is None else places[request.reply],
                "setup": setups.index(later.setups[request.setup]),
            }
            requests.append(request.but(**moved))
    return Transcript(messages=messages, setups=setups, requests=requests)


def _keys(messages: list[ChatMessage]) -> list[tuple[str, int]]:
    """A second "yes" is another message than the first, or it would break every stretch."""
    seen, keys = Counter[str](), []
    for text in (json.dumps(message, sort_keys=True) for message in messages):
        seen[text] += 1
        keys.append((text, seen[text]))
    return keys


def _stretches(places: Iterable[int]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for n in places:
        found.append((found.pop()[0] if found and found[-1][1] == n else n, n + 1))
    return found


def _said(reply: ChatMessage) -> str:
    return as_text([[call.name, call.arguments] for call in calls_in(reply)] or text_in(reply))


def text_in(message: ChatMessage) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def calls_in(message: ChatMessage) -> list[Step]:
    functions = (call["function"] for call in message.get("tool_calls") or [])
    return [
        Step(kind="tool", name=each["name"], arguments=as_data(each["arguments"] or {}))
        for each in functions
    ]


def steps_in(messages: Iterable[ChatMessage]) -> list[Step]:
    steps: list[Step] = []
    waiting: list[tuple[Any, int]] = []  # each open call's id and position
    for message in messages:
        role, text = message.get("role", ""), text_in(message)
        if role in ("user", "assistant"):
            steps += [Step(kind=role, result=text)] if text.strip() else []
            if calls := message.get("tool_calls"):
                waiting = [(call["id"], n) for n, call in enumerate(calls, len(steps))]
                steps += calls_in(message)
        elif role == "tool" and (found := [c for c in waiting if c[0] == message["tool_call_id"]]):
            waiting.remove(found[0])
            steps[found[0][1]] = steps[found[0][1]].but(result=text)
    return steps


def as_messages(steps: list[Step]) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    for number, step in enumerate(steps):
        if step.kind == "tool":
            function = {"name": step.name, "arguments": as_text(step.arguments or {})}
            call = {"id": f"call_{number:04}", "type": "function", "function": function}
            result = step.error or as_text(step.result)
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        elif step.kind != "retrieval":
            messages.append({"role": step.kind, "content": step.result})
    return messages


def with_joined_replies(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Some formats list a reply's words and each of its calls apart."""
    found: list[ChatMessage] = []
    for message in messages:
        last = found[-1] if found and found[-1]["role"] == message["role"] == "assistant" else {}
        if last and (calls := last.get("tool_calls", []) + message.get("tool_calls", [])):
            text = "\n".join(filter(None, map(text_in, (last, message))))
            found[-1] = {"role": "assistant", "content": text or None, "tool_calls": calls}
        else:
            found.append(message)
    return found
