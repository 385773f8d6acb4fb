"""Chat logs: the messages of a request, with or without the response."""

from dataclasses import dataclass, replace
from typing import Any

from rsi_pipeline._util.text import as_data, first_at, first_of, is_blank, pick
from rsi_pipeline.core.records import Step
from rsi_pipeline.loop.ingest.assembly.wrappers import answer_in
from rsi_pipeline.loop.ingest.chats.messages import (
    HIDDEN,
    Message,
    messages_in,
    system_in,
    system_prompt,
)
from rsi_pipeline.loop.ingest.chats.side_calls import is_side_task
from rsi_pipeline.loop.ingest.chats.steps import steps_of
from rsi_pipeline.loop.ingest.chats.streams import joined
from rsi_pipeline.loop.ingest.values import IS_HIDDEN, text_or_none, tokens_in

NAME = "Chat logs"
MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "contents")
RESPONSES = ("response.body", "response.chunks", "response", "chunks")
RESPONSE_KEYS = {"choices", "candidates", "content", "output", "message", "error"}
NO_START = "it continues an earlier response, which no row before it in this file holds"
UNKNOWN_RESPONSE = (
    "its response is in no known form. "
    "Map the answer: `fields: {output: PATH}` in agent.yaml, or --field output=PATH"
)


@dataclass(frozen=True)
class Chat:
    asked: list[Message]
    said: list[Message]
    is_run: bool = True  # else `asked` is a whole conversation
    output: Any = None  # as the row states it
    error: str | None = None
    tokens: int | None = None
    response: Any = None  # as it was logged, with any chunks joined


def is_chat(row: dict[str, Any]) -> bool:
    request = request_in(row)
    if "input" in request:  # a request to OpenAI's Responses API, or else a plain row
        return request is not row or row.get("object") == "response" or "instructions" in row
    return "messages" in request or bool(messages_in(first_of(request, *MESSAGE_KEYS)))


def chat_in(row: dict[str, Any]) -> Chat:
    asked, logged = _asked(request_in(row)), response_in(row)
    response = {"role": "assistant", "content": logged} if isinstance(logged, str) else logged
    said = messages_in(response)
    error = text_or_none(pick(response, "error.message") or pick(response, "error") or None)
    output = None if said or row.get("object") == "response" else row.get("output")
    if said and asked[-len(said) :] == said:  # it was logged after the reply had been appended
        del asked[-len(said) :]
    has_reply = bool(asked) and asked[-1].role == "assistant"
    if said and has_reply and not asked[-1].calls:
        said[0] = replace(said[0], text=asked.pop().text + said[0].text)  # a prefill
    is_run = bool(said or error) or (not has_reply and ("response" in row or not is_blank(output)))
    is_known = not response or pick(response, "0.type") or RESPONSE_KEYS & set(map(str, response))
    if is_run and not (said or is_known or output):
        raise ValueError(UNKNOWN_RESPONSE)
    usages = (pick(response, key) for key in ("usage", "usageMetadata", "usage_metadata"))
    tokens = next(filter(None, map(tokens_in, [*usages, _ollamas_usage(response)])), None)
    return Chat(
        asked if is_run else _without_side_calls(asked), said, is_run, output, error, tokens, logged
    )


def chat_between(given: Any, made: Any) -> Chat | None:
    """For a row whose input is messages. A graph's output repeats them, and earlier turns."""
    asked = messages_in(given)
    if not (questions := [message for message in asked if message.role == "user"]):
        return None
    said = messages_in(made)
    if repeats := [n + 1 for n, message in enumerate(said) if message == questions[-1]]:
        prompts = [message for message in asked if message.role == "system"]
        asked, said = prompts + said[: repeats[-1]], said[repeats[-1] :]
    return Chat(asked, said, output=None if said or repeats else made)


def fields_of(chat: Chat) -> dict[str, Any]:
    steps = [step for _, step in steps_of(chat.asked + chat.said)]
    asked = _start(steps[: len(steps_of(chat.asked))] if chat.said else steps, chat.is_run)
    before, own = steps[:asked], steps[asked + 1 :]
    place = None if chat.error else _place_of_answer(chat, own)
    after = 0 if place is None else len(own) - place - 1
    if place is not None:
        output = own.pop(place).result
    else:
        output = None if chat.error else _given_by_a_call(chat.said) or chat.output
    if steps[asked].result in HIDDEN or output in HIDDEN:
        raise ValueError(IS_HIDDEN)
    # A call that opens a conversation is this run's, and graders must see it.
    is_first_turn = not any(step.kind == "user" for step in before)
    opening = [step for step in before if step.kind == "tool" and is_first_turn]
    return {
        "input": steps[asked].result,
        "output": output,
        "error": chat.error,
        "history": [step for step in before if step not in opening],
        "steps": opening + own,
        "steps_after": after,
        "prompt": system_prompt(chat.asked) or system_prompt(chat.said),
        "tokens": chat.tokens,
    }


def request_in(row: dict[str, Any]) -> dict[str, Any]:
    for request in (pick(row, "request.body"), pick(row, "request"), pick(row, "body")):
        request = as_data(request)
        keys = {"messages", "model"} | ({"input"} if pick(row, "response.output") else set())
        if isinstance(request, dict) and keys & request.keys() and "input" not in row:
            return request
    return row


def response_in(row: dict[str, Any]) -> Any:
    beside = {key: row.get(key) for key in ("choices", "output")}
    logged = first_at(row, RESPONSES) or beside
    whole = joined(data := as_data(logged))
    is_answer = isinstance(logged, str) and whole is data and not _is_response(data)
    return logged if is_answer else whole  # an answer may be JSON too


def _is_response(value: Any) -> bool:
    return bool(messages_in(value) or pick(value, "choices") or pick(value, "error"))


def _asked(request: dict[str, Any]) -> list[Message]:
    listed = first_of(request, "messages", "input", *MESSAGE_KEYS)
    if isinstance(listed, str) and "input" in request:
        listed = [{"role": "user", "content": listed}]
    if not isinstance(listed, list) or not all(isinstance(m, dict) for m in listed):
        raise ValueError("messages must be a list of objects")
    kinds = [str(item.get("type")) for item in listed]
    is_a_result = "".join(kinds[:1]).endswith("_output") and "user" not in pick(listed, "*.role")
    if request.get("previous_response_id") or "item_reference" in kinds or is_a_result:
        raise ValueError(NO_START)
    for message in listed:
        if message.get("content") and "type" not in message and not _has_role(message):
            raise ValueError("a message has no role among system, user, assistant and tool")
    return system_in(request) + messages_in(listed)


def _has_role(message: dict[str, Any]) -> bool:
    return bool(messages_in({"role": message.get("role"), "content": "?"}))


def _ollamas_usage(response: Any) -> dict[str, Any]:
    return {"input": pick(response, "prompt_eval_count"), "output": pick(response, "eval_count")}


def _start(steps: list[Step], is_run: bool) -> int:
    """A run begins at the user's last turn. Words that come with a tool's result begin none."""
    if not (questions := [n for n, step in enumerate(steps) if step.kind == "user"]):
        raise ValueError("its messages hold nothing from the user")
    start, earlier = questions[0], None
    for n, step in enumerate(steps if is_run else []):
        if step.kind != "user":
            earlier = step.kind
        elif earlier == "assistant":
            start = n
    return start


def _given_by_a_call(said: list[Message]) -> Any:
    replies = [message for message in said if message.role == "assistant"]
    return answer_in(said) if replies and replies[-1].calls else None


def _place_of_answer(chat: Chat, own: list[Step]) -> int | None:
    """What the model said on its way to a call that it still waits for is no answer."""
    spoken = [n for n, step in enumerate(own) if step.kind == "assistant"]
    if chat.is_run:
        is_answered = any(message.role == "assistant" for message in chat.said)
        return spoken[-1] if is_answered and spoken[-1:] == [len(own) - 1] else None
    if own and own[-1].kind == "tool" and own[-1].result is None:
        replied_to = max((n for n, step in enumerate(own) if step.kind == "user"), default=0)
        spoken = [n for n in spoken if n < replied_to]
    return spoken[-1] if spoken else None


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
