"""Reads what a response cost and how it ended, in the forms that agents' own clients use."""

import json
from dataclasses import replace
from typing import Any

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_data, first_of, pick, size, strings
from rsi_pipeline.config import Model
from rsi_pipeline.models.budget import STORING, cost_of
from rsi_pipeline.models.profiles import profile_of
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


def read(text: str, route: str, model: Model) -> Reply | None:
    """None if the response is no answer, such as a stream that broke off."""
    is_whole = isinstance(body := as_data(text), dict)
    lines = (line[5:] for line in text.split("\n") if line.startswith("data:"))
    parts = [
        part for each in ([body] if is_whole else map(as_data, lines)) for part in _parts(each)
    ]
    endings = {
        part.get(key) for part in parts for key in ("finish_reason", "stop_reason", "reason")
    } - {None}
    has_ended = endings or any(part.get("status") == "completed" for part in parts)
    has_answer = route not in ANSWERS or (
        body.get(ANSWERS[route][0]) is not None if is_whole else has_ended
    )
    if not (parts and has_answer) or any(part.get("error") for part in parts):
        return None
    usage = {k: v for part in parts for k, v in (part.get("usage") or {}).items() if v}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    cached, stored = (usage.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
    # Anthropic does not count the tokens read from its cache, or written there, as input.
    tokens_in = first_of(usage, "prompt_tokens", "input_tokens") or 0
    tokens_in += 0 if details else cached + stored
    written = first_of(usage, "completion_tokens", "output_tokens") or 0
    written = max(written, usage.get("total_tokens", 0) - tokens_in)  # with Gemini's thinking
    if not usage:
        said = strings([part.get("delta") or part.get("message") or {} for part in parts])
        written = size("".join(said)) // CHARACTERS_PER_TOKEN
    reply = Reply(
        text=text,
        cut_off=bool(endings & CUT),
        refusal=FILTER if "content_filter" in endings else "",
        tokens_in=tokens_in,
        tokens_out=written,
        cached=details.get("cached_tokens") or cached,
        stored=details.get("cache_write_tokens") or stored,
        dollars=0 if route in FREE else usage.get("cost"),
    )
    is_priced = reply.dollars is not None or not tokens_in
    return reply if is_priced else replace(reply, dollars=_price(model, reply, parts, usage))


def without_usage(text: str) -> str:
    """Removes a stream's usage chunk, for a client that did not ask for one."""

    def is_usage(event: str) -> bool:
        chunk = as_data(event.strip().removeprefix("data:"))
        return bool(pick(chunk, "usage")) and not pick(chunk, "choices")

    return "\n\n".join(event for event in text.split("\n\n") if not is_usage(event))


def answer_in(text: str) -> list[Any]:
    """Empty for a stream, because text that is split across chunks cannot be checked."""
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


def _price(model: Model, reply: Reply, parts: list[Json], usage: Json) -> float | None:
    """In dollars, with litellm's surcharges for a service tier, an hour's cache and searches."""
    listed, usual = profile_of(model).listed, cost_of(model, reply).dollars
    if usual is None or not (read := listed.get("input_cost_per_token")):
        return None
    latest = {key: value for part in parts for key, value in part.items() if value}
    rate = listed.get(f"input_cost_per_token_{latest.get('service_tier')}", read) / read
    storing = read * (1 + STORING)
    longer = listed.get("cache_creation_input_token_cost_above_1hr", storing) - storing
    usual += longer * (pick(usage, "cache_creation.ephemeral_1h_input_tokens") or 0)
    searches = sum(pick(item, "type") == "web_search_call" for item in latest.get("output", []))
    searches += pick(usage, "server_tool_use.web_search_requests") or 0
    fee = pick(listed, "search_context_cost_per_query.search_context_size_medium") or 0
    return rate * usual + fee * searches


def _parts(body: Any) -> list[Json]:
    """The body, and each object inside it that may hold its usage or its ending."""
    if not isinstance(body, dict):
        return []
    inner = (body.get(key) for key in ("response", "message", "delta", "incomplete_details"))
    found = [part for each in inner for part in _parts(each)]
    return [body, *found, *(each for each in body.get("choices") or [] if isinstance(each, dict))]
