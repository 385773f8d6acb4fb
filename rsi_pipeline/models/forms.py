"""Reads what a response cost and how it ended, in the forms that agents' own clients use."""

import json
from typing import Any, NamedTuple

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_data, first_of, pick, size, strings
from rsi_pipeline.models.refusals import FILTER
from rsi_pipeline.models.replies import Reply

Json = dict[str, Any]
CHAT = "chat/completions"
# For each form: the key of its answer, and that of its limit on tokens.
ANSWERS = {
    CHAT: ("choices", "max_completion_tokens"),
    "responses": ("output", "max_output_tokens"),
    "messages": ("content", "max_tokens"),
}
OF_OTHER_MODELS = ("embeddings", "moderations")
FREE = ("moderations", "messages/count_tokens", "responses/input_tokens")
ROUTES = (*ANSWERS, "embeddings", *FREE)
CUT = {"length", "max_tokens", "max_output_tokens"}


class Surcharges(NamedTuple):
    tier: str | None
    stored_for_an_hour: int  # tokens
    searches: int


def read(text: str, route: str) -> Reply | None:
    """None for what is no answer, such as a stream that broke off."""
    is_whole, parts = isinstance(body := as_data(text), dict), _all_parts(text)
    endings = {
        part.get(key) for part in parts for key in ("finish_reason", "stop_reason", "reason")
    } - {None}
    has_ended = endings or any(part.get("status") == "completed" for part in parts)
    has_answer = route not in ANSWERS or (
        body.get(ANSWERS[route][0]) is not None if is_whole else has_ended
    )
    if not (parts and has_answer) or any(part.get("error") for part in parts):
        return None
    usage = _usage(parts)
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # Anthropic counts what it reads from its cache, or writes there, apart from the input.
    apart = (
        0 if details else sum(usage.get(f"cache_{k}_input_tokens", 0) for k in ("read", "creation"))
    )
    said = (strings(part.get("delta") or part.get("message") or {}) for part in parts)
    tokens_in = (first_of(usage, "prompt_tokens", "input_tokens") or 0) + apart
    written = first_of(usage, "completion_tokens", "output_tokens") or 0
    written = max(written, usage.get("total_tokens", 0) - tokens_in)  # with Gemini's thinking
    return Reply(
        text=text,
        cut_off=bool(endings & CUT),
        refusal=FILTER if "content_filter" in endings else "",
        tokens_in=tokens_in,
        tokens_out=written
        if usage
        else size("".join(piece for each in said for piece in each)) // CHARACTERS_PER_TOKEN,
        cached=details.get("cached_tokens") or usage.get("cache_read_input_tokens", 0),
        stored=details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens", 0),
        dollars=0 if route in FREE else usage.get("cost"),
    )


def surcharges_in(text: str) -> Surcharges:
    usage = _usage(parts := _all_parts(text))
    tier = next(filter(None, (part.get("service_tier") for part in reversed(parts))), None)
    output: list[Json] = next(filter(None, (part.get("output") for part in reversed(parts))), [])
    searches = sum(pick(item, "type") == "web_search_call" for item in output)
    searches += pick(usage, "server_tool_use.web_search_requests") or 0
    return Surcharges(tier, pick(usage, "cache_creation.ephemeral_1h_input_tokens") or 0, searches)


def without_usage(text: str) -> str:
    """For a client that did not ask for a stream's last chunk, which has no choice in it."""

    def is_usage(event: str) -> bool:
        chunk = as_data(event.strip().removeprefix("data:"))
        return bool(pick(chunk, "usage")) and not pick(chunk, "choices")

    return "\n\n".join(event for event in text.split("\n\n") if not is_usage(event))


def answer_in(text: str) -> list[Any]:
    """Nothing for a stream, whose pieces hide what they add up to."""
    body = as_data(text)
    return [body.get(key) for key, _ in ANSWERS.values()] if isinstance(body, dict) else []


def as_stream(text: str) -> str:
    """A chat completion that came whole becomes a stream of one piece."""
    if not (isinstance(body := as_data(text), dict) and "choices" in body):
        return text
    for choice in body["choices"]:
        choice["delta"] = choice.pop("message")
        for number, call in enumerate(choice["delta"].get("tool_calls") or []):
            call["index"] = number
    return f"data: {json.dumps(body | {'object': 'chat.completion.chunk'})}\n\ndata: [DONE]\n\n"


def event(body: Json) -> str:
    return f"event: {body['type']}\ndata: {json.dumps(body)}\n\n"


def _usage(parts: list[Json]) -> Json:
    return {k: v for part in parts for k, v in (part.get("usage") or {}).items() if v}


def _all_parts(text: str) -> list[Json]:
    lines = (line[5:] for line in text.split("\n") if line.startswith("data:"))
    events = [body] if isinstance(body := as_data(text), dict) else map(as_data, lines)
    return [part for each in events if isinstance(each, dict) for part in _parts(each)]


def _parts(body: Json) -> list[Json]:
    """The body, and each object inside it that may hold its usage or its ending."""
    inner = (body.get(key) for key in ("response", "message", "delta", "incomplete_details"))
    found = [part for each in inner if isinstance(each, dict) for part in _parts(each)]
    return [body, *found, *(each for each in body.get("choices") or [] if isinstance(each, dict))]
