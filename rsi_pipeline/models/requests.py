"""Puts a request into the form that one model takes, and learns that form from its errors."""

import re
from collections.abc import Iterator
from typing import Any

from rsi_pipeline._util.text import digest
from rsi_pipeline.models import routes
from rsi_pipeline.models.profiles import Profile

Request = dict[str, Any]
_SIGNS = {
    "temperature": r"temperature\b[^{}]{0,80}(support|deprecated|only)|support[^{}]{0,40}temperat",
    "max_tokens": r"use .?max_completion_tokens",
    "n": r"""['"`]n['"`]|\bn (must|>|is|value)""",
    "cache mark": r"cache_control|prompt_cache_|cachepoint",
}
_SCHEMA = r"response_format|json_schema|output_(config\.)?format|structured output"
_CONTEXT = r"(?:maximum context length is|context size \(|n_ctx\W+) ?(\d+)"
_MOST_WRITTEN = (
    r"max_(?:completion_)?tokens.*?(?:at most|maximum(?: value)?(?: is| of)?|<=|\[1,) `?(\d+)"
)


def request_for(
    messages: list[Any], schema: dict[str, Any] | None, limit: int, temperature: float = 0
) -> Request:
    request = {"messages": messages, "temperature": temperature, "max_tokens": limit}
    return request | response_format(schema) if schema else request


def response_format(schema: dict[str, Any]) -> Request:
    form = {"name": "reply", "schema": schema} | ({"strict": True} if _is_strict(schema) else {})
    return {"response_format": {"type": "json_schema", "json_schema": form}}


def shaped(request: Request, profile: Profile) -> Request:
    """`shared` in the request counts the characters at its start that other calls have too."""
    request, refused = dict(request), profile.refused
    shared, mark = request.pop("shared", 0), profile.cache_mark
    if mark and shared:
        request["messages"] = list(_marked(request["messages"], shared, mark))
    if mark == "prompt_cache_breakpoint":
        # Otherwise the whole of each request is written to the cache, at a higher price.
        request["prompt_cache_options"] = {"mode": "explicit"}
    if "max_tokens" in refused and "max_tokens" in request:
        request["max_completion_tokens"] = request.pop("max_tokens")
    if digest(request.get("response_format")) in refused:
        request.pop("response_format", None)
    if profile.provider == "ollama_chat":
        request |= {"num_ctx": profile.context, "extra_body": {"truncate": False, "shift": False}}
    own = profile.model.parameters
    logged = request.keys() & {"reasoning_effort", "verbosity"}
    allowed = [*own, *(() if not logged or profile.listed else sorted(logged))]
    if allowed and profile.provider in ("openai", "azure", "hosted_vllm", "openrouter"):
        request["allowed_openai_params"] = allowed  # litellm drops them for a name that it lacks
    kept = {name: value for name, value in request.items() if name not in refused}
    return kept | own


def learn(profile: Profile, request: Request, status: int, said: str) -> None:
    said = said.lower()
    is_unknown = status in (404, 405) or (status == 400 and re.search(r"invalid model", said))
    if is_unknown and not profile.served and routes.has_prefix(profile.model):
        profile.is_plain = False  # the prefix names a provider, and is not part of the name
    if status not in (400, 422):
        return
    profile.refused |= named_in(said)
    if "response_format" in request and re.search(_SCHEMA, said):
        profile.refused.add(digest(request["response_format"]))
    if found := re.search(_CONTEXT, said):
        profile.told_context = int(found[1])
    elif found := re.search(_MOST_WRITTEN, said):
        profile.told_most_written = int(found[1])


def named_in(said: str) -> set[str]:
    """The parameters that an error finds fault with."""
    return {name for name, sign in _SIGNS.items() if re.search(sign, said.lower())}


def _marked(messages: list[Any], shared: int, mark: str) -> Iterator[Any]:
    setting = {"type": "ephemeral"} if mark == "cache_control" else {"mode": "explicit"}
    for message in messages:
        text = message["content"] if isinstance(message["content"], str) else ""
        if 0 < shared <= len(text):
            parts = [{"type": "text", "text": text[:shared], mark: setting}]
            parts += [{"type": "text", "text": rest} for rest in [text[shared:]] if rest.strip()]
            message = message | {"content": parts}
        shared -= len(text)
        yield message


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if each of its objects has just the keys that it names."""
    if not isinstance(schema, dict):
        return not isinstance(schema, list) or all(map(_is_strict, schema))
    if schema.get("type") == "object":
        has_all = set(schema.get("required", ())) == set(schema.get("properties", ()))
        if not (has_all and schema.get("additionalProperties") is False):
            return False
    return all(map(_is_strict, schema.values()))
