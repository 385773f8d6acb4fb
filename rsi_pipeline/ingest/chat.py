"""Chat logs: the messages of a request, with or without the response."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from rsi_pipeline.ingest.messages import Call, Message, messages_in, system_prompt
from rsi_pipeline.ingest.sides import is_side_task
from rsi_pipeline.ingest.values import MISSHAPEN, text_or_none, tokens_in
from rsi_pipeline.records import Step
from rsi_pipeline.text import first_of, pick

MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "contents")


def is_chat(row: dict[str, Any]) -> bool:
    request = _request(row)
    if "input" in request:  # a request to OpenAI's Responses API, or else a plain row
        return request is not row or row.get("object") == "response" or "instructions" in row
    return "messages" in request or bool(messages_in(first_of(request, *MESSAGE_KEYS)))


def from_chat(row: dict[str, Any]) -> dict[str, Any]:
    """The assistant's last words are the output."""
    request, response = _request(row), _response(row)
    listed = first_of(request, *MESSAGE_KEYS, "input")
    if isinstance(listed, str) and "input" in request:
        listed = [{"role": "user", "content": listed}]
    if not isinstance(listed, list) or not all(isinstance(m, dict) for m in listed):
        raise ValueError("messages must be a list of objects")
    for message in listed:
        if message.get("content") and "type" not in message and not messages_in(message):
            raise ValueError("a message has no role among system, user, assistant and tool")
    messages = messages_in(request | {"messages": listed, "role": None, "type": None})
    if isinstance(response, str):
        response = {"role": "assistant", "content": response}
    said = messages_in(response)
    if said and messages and messages[-1].role == "assistant" and not messages[-1].calls:
        said[0] = replace(said[0], text=messages.pop().text + said[0].text)  # a prefill
    messages = messages if said else _without_side_calls(messages)

    steps = [step for _, step in steps_of(messages + said)]
    questions = [n for n, step in enumerate(steps) if step.kind == "user"]
    if not questions:
        raise ValueError("its messages hold nothing from the user")
    error = text_or_none(pick(response, "error.message") or pick(response, "error"))
    # A request with its response is one run, and the turns before it are its history.
    is_later_turn = (said or error) and any(s.kind == "assistant" for s in steps[: questions[-1]])
    asked = questions[-1] if is_later_turn else questions[0]
    before, own = steps[:asked], steps[asked + 1 :]
    answers = [n for n, step in enumerate(own) if step.kind == "assistant" and not error]
    output = own.pop(answers[-1]).result if answers else row.get("output")
    # A call that opens a conversation is this run's, and graders must see it.
    opening = [step for step in before if step.kind == "tool" and not is_later_turn]
    return {
        "input": steps[asked].result,
        "output": output,
        "error": error,
        "history": [step for step in before if step.kind != "tool"],
        "steps": opening + own,
        "steps_after": len(own) - answers[-1] if answers else 0,
        "prompt": system_prompt(messages),
        "tokens": tokens_in(pick(response, "usage")),
    }


def calls_logged(row: dict[str, Any]) -> tuple[list[Call], list[Call]]:
    """The tool calls in a logged request, and those that its response ends on."""
    with suppress(*MISSHAPEN):  # under `fields`, these keys may hold anything
        if is_chat(row) and (said := messages_in(_response(row))):
            asked = messages_in(first_of(_request(row), *MESSAGE_KEYS, "input"))
            return [call for message in asked for call in message.calls], said[-1].calls
    return [], []


def _response(row: dict[str, Any]) -> Any:
    beside = {key: row.get(key) for key in ("choices", "output")}
    return pick(row, "response.body") or row.get("response") or beside


def _without_side_calls(messages: list[Message]) -> list[Message]:
    """Some add a call for a title, with its own system message, to the conversation's list."""
    for n in reversed(range(1, len(messages))):
        if messages[n].role == "system":
            replies = [message for message in messages[n:] if message.role == "assistant"]
            answered = any(message.role == "assistant" for message in messages[:n])
            if not (answered and len(replies) == 1 and is_side_task(messages[n].text)):
                break
            messages = messages[:n]
    return messages


def steps_of(messages: list[Message]) -> list[tuple[Any, Step]]:
    """Each step, with the id of its call. A result whose call is missing has no arguments."""
    steps: list[tuple[Any, Step]] = []
    waiting: list[int] = []  # logs reuse ids, so a result goes to the first open call
    for message in messages:
        if message.role == "tool":
            outcome = {
                "result": message.text,
                "error": message.text or "failed" if message.failed else None,
            }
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


def _request(row: dict[str, Any]) -> dict[str, Any]:
    for request in (pick(row, "request.body"), pick(row, "request"), pick(row, "body")):
        is_request = isinstance(request, dict) and ("messages" in request or "model" in request)
        if is_request and "input" not in row:
            return request
    return row
