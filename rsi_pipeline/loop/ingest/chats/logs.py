"""Chat logs: the messages of a request, with or without the response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rsi_pipeline._util.text import as_data, as_text, first_at, first_of, is_blank, pick
from rsi_pipeline.core.records import Setup, Step
from rsi_pipeline.loop.ingest.assembly.wrappers import answer_in
from rsi_pipeline.loop.ingest.chats.messages import (
    HIDDEN,
    Message,
    messages_in,
    system_in,
    system_prompt,
)
from rsi_pipeline.loop.ingest.chats.requests import transcript_in
from rsi_pipeline.loop.ingest.chats.side_calls import is_side_task
from rsi_pipeline.loop.ingest.chats.steps import steps_of
from rsi_pipeline.loop.ingest.chats.streams import joined
from rsi_pipeline.loop.ingest.values import IS_HIDDEN, Json, as_dict, text_or_none, tokens_in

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

    @cached_property
    def steps(self) -> list[tuple[Any, Step]]:
        return steps_of(self.asked + self.said)


def is_chat(row: Json) -> bool:
    request = request_in(row)
    if "input" in request:  # a request to OpenAI's Responses API, or else a plain row
        return request is not row or row.get("object") == "response" or "instructions" in row
    return "messages" in request or bool(messages_in(first_of(request, *MESSAGE_KEYS)))


def chat_in(row: Json) -> Chat:
    asked, logged = _asked(request_in(row)), response_in(row)
    response = {"role": "assistant", "content": logged} if isinstance(logged, str) else logged
    said = messages_in(response)
    error = text_or_none(pick(response, "error.message") or pick(response, "error") or None)
    output = None if said or row.get("object") == "response" else row.get("output")
    if said and asked[-len(said) :] == said:  # it was logged after the reply had been appended
        del asked[-len(said) :]
    has_reply = bool(asked) and asked[-1].role == "assistant"
    if said and has_reply and not asked[-1].calls:
        said[0] = replace(said[0], text=asked.pop().text + said[0].text, logged=None)  # a prefill
    is_run = bool(said or error) or (not has_reply and ("response" in row or not is_blank(output)))
    is_known = not response or pick(response, "0.type") or RESPONSE_KEYS & set(map(str, response))
    if is_run and not (said or is_known or output):
        raise ValueError(UNKNOWN_RESPONSE)
    usages = (pick(response, key) for key in ("usage", "usageMetadata", "usage_metadata"))
    ollamas = {"input": pick(response, "prompt_eval_count"), "output": pick(response, "eval_count")}
    tokens = next(filter(None, map(tokens_in, [*usages, ollamas])), None)
    asked = asked if is_run else _without_side_calls(asked)
    return Chat(asked, said, is_run, output, error, tokens, logged)


def chat_between(given: Any, made: Any) -> Chat | None:
    """For a row whose input is messages. A graph's output may repeat them and earlier turns."""
    asked = messages_in(given)
    if not (questions := [message for message in asked if message.role == "user"]):
        return None
    said = messages_in(made)
    if repeats := [n + 1 for n, message in enumerate(said) if message == questions[-1]]:
        prompts = [message for message in asked if message.role == "system"]
        asked, said = prompts + said[: repeats[-1]], said[repeats[-1] :]
    return Chat(asked, said, output=None if said or repeats else made)


def fields_of(chat: Chat, setup: Setup) -> Json:
    steps = [step for _, step in chat.steps]
    asked = _start(steps[: len(steps_of(chat.asked))] if chat.said else steps, chat.is_run)
    before, own = steps[:asked], steps[asked + 1 :]
    place = None if chat.error else _place_of_answer(chat, own)
    output, after = None, 0
    if place is not None:
        output, after = own.pop(place).result, len(own) - place
    elif not chat.error:  # the answer may be the arguments of a call such as final_answer
        replies = [message for message in chat.said if message.role == "assistant"]
        output = (answer_in(chat.said) if replies and replies[-1].calls else None) or chat.output
    if steps[asked].result in HIDDEN or output in HIDDEN:
        raise ValueError(IS_HIDDEN)
    # A call before the user's first words belongs to this run, and graders must see it.
    is_first_turn = not any(step.kind == "user" for step in before)
    opening = [step for step in before if step.kind == "tool" and is_first_turn]
    stated = [] if is_blank(chat.output) or not chat.is_run else [as_text(chat.output)]
    said = chat.said or [Message("assistant", text) for text in stated]
    question = sum(step.kind == "user" for step in before)
    return {
        "transcript": transcript_in(chat.asked, said, question, setup, is_whole=True),
        "input": steps[asked].result,
        "output": output,
        "error": chat.error,
        "history": [step for step in before if step not in opening],
        "steps": opening + own,
        "steps_after": after,
        "prompt": system_prompt(chat.asked) or system_prompt(chat.said),
        "tokens": chat.tokens,
    }


def request_in(row: Json) -> Json:
    if "input" in row:
        return row
    keys = {"messages", "model"} | ({"input"} if pick(row, "response.output") else set())
    for path in ("request.body", "request", "body"):
        if keys & (request := as_dict(as_data(pick(row, path)))).keys():
            return request
    return row


def response_in(row: Json) -> Any:
    beside = {key: row.get(key) for key in ("choices", "output")}
    logged = first_at(row, RESPONSES) or beside
    whole = joined(data := as_data(logged))
    if not isinstance(logged, str) or whole is not data:
        return whole
    is_response = messages_in(data) or pick(data, "choices") or pick(data, "error")
    return data if is_response else logged  # else it is the answer, which may be JSON too


def _asked(request: Json) -> list[Message]:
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
        needs_role = message.get("content") and "type" not in message
        if needs_role and not messages_in({"role": message.get("role"), "content": "?"}):
            raise ValueError("a message has no role among system, user, assistant and tool")
    return system_in(request) + messages_in(listed)


def _start(steps: list[Step], is_run: bool) -> int:
    """A run begins at the user's last turn. Text sent with a tool's result is no new turn."""
    if not (questions := [n for n, step in enumerate(steps) if step.kind == "user"]):
        raise ValueError("its messages hold nothing from the user")
    start, earlier = questions[0], None
    for n, step in enumerate(steps if is_run else []):
        if step.kind != "user":
            earlier = step.kind
        elif earlier == "assistant":
            start = n
    return start


def _place_of_answer(chat: Chat, own: list[Step]) -> int | None:
    """The answer's position. Words before a call that still has no result are no answer."""
    spoken = [n for n, step in enumerate(own) if step.kind == "assistant"]
    if chat.is_run:
        is_answered = any(message.role == "assistant" for message in chat.said)
        return spoken[-1] if is_answered and spoken[-1:] == [len(own) - 1] else None
    if own and own[-1].kind == "tool" and own[-1].result is None:
        replied_to = max((n for n, step in enumerate(own) if step.kind == "user"), default=0)
        spoken = [n for n in spoken if n < replied_to]
    return spoken[-1] if spoken else None


def _without_side_calls(messages: list[Message]) -> list[Message]:
    """Some apps add a call for a title, with its own system message, to the conversation's list."""
    for n in reversed(range(1, len(messages))):
        if messages[n].role == "system":
            replies = [message for message in messages[n:] if message.role == "assistant"]
            answered = any(message.role == "assistant" for message in messages[:n])
            if not (answered and len(replies) == 1 and is_side_task(messages[n].text)):
                break
            messages = messages[:n]
    return messages
