"""One request through litellm."""

import os
import re
from contextlib import suppress
from typing import Any

from rsi_pipeline._util.errors import CallFailed, Filtered, ModelDown, TooLong
from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.config import Model
from rsi_pipeline.models import requests, routes
from rsi_pipeline.models.library import litellm
from rsi_pipeline.models.profiles import Profile, profile_of
from rsi_pipeline.models.refusals import (
    FILTER,
    NO_COMPLETION,
    REFUSAL,
    Adjusted,
    Refused,
    meaning_of,
)
from rsi_pipeline.models.replies import Reply, without_thinking
from rsi_pipeline.models.requests import Request

MOST_ADJUSTMENTS = 6
_ABOUT_KEYS = re.compile("api.?key|api.?base|credentials|authenticat")


def complete(model: Model, request: Request) -> Reply:
    profile = profile_of(model)
    before = _known(profile)
    route, sent = routes.route_to(model, profile.name), requests.shaped(request, profile)
    if model.api_base and request.get("tools"):
        # litellm would send some models' requests to /responses, which a gateway may not serve.
        sent["_skip_responses_api_bridge"] = True
    try:
        response = litellm().completion(**route, **sent, max_retries=0, drop_params=True)
    except Exception as error:  # litellm lets many kinds of error through
        failure = failure_of(error, model)
        if not isinstance(failure, Filtered):  # a filter's message may quote the trace
            requests.learn(profile, request, getattr(error, "status_code", 0), _said(error))
        raise (failure if _known(profile) == before else Adjusted(str(failure))) from None
    choices, usage = response.choices, getattr(response, "usage", None)
    is_empty = choices and choices[0].message.content is None and not choices[0].message.tool_calls
    if not choices or (is_empty and not (usage and usage.total_tokens)):
        raise Refused(NO_COMPLETION)
    profile.served = response.model or model.name
    if _was_cut_silently(profile, sent, response):
        raise TooLong("the request does not fit the model's context")
    return _reply(response, "response_format" in request)


def complete_alone(model: Model, request: Request) -> Reply:
    """For a caller that has no gateway to try again."""
    for _ in range(MOST_ADJUSTMENTS):
        with suppress(Adjusted):
            return complete(model, request)
    return complete(model, request)


def failure_of(error: Exception, model: Model) -> CallFailed | ModelDown:
    said, status = _said(error), getattr(error, "status_code", None)
    message, library = said.lower(), litellm()
    if isinstance(error, library.Timeout):
        return Refused("it did not answer in time")
    if isinstance(error, library.ContextWindowExceededError):
        return TooLong("the request does not fit the model's context")
    if "connection error" in message or "connection refused" in message:
        return Refused("no connection could be made")
    if "provider not provided" in message:
        return Refused("litellm knows no such provider; write it as provider/model", 404)
    headers = getattr(error, "litellm_response_headers", None)
    if (not headers or status in (400, 401, 403)) and (missing := _missing_key(model, message)):
        return ModelDown(
            f"The model {model.name} has no key. Set {missing}, or pass --model local."
        )
    if status is None or (headers is None and status in (200, 422, 500)):
        return Refused(NO_COMPLETION)
    return meaning_of(status, said, {name.lower(): text for name, text in (headers or {}).items()})


def _known(profile: Profile) -> Any:
    return profile.name, set(profile.refused), profile.told_context, profile.told_most_written


def _said(error: BaseException) -> str:
    """litellm's own message leaves out the codes in the provider's body."""
    own = f"{error} {getattr(error, 'body', None) or ''}"
    cause = error.__cause__ or error.__context__
    return f"{own} {_said(cause)}" if cause else own


def _missing_key(model: Model, message: str) -> str | None:
    """Checked only after a failure, since litellm finds more credentials than it lists."""
    provider = profile_of(model).provider
    if model.api_base or model.api_key_env or not _ABOUT_KEYS.search(message):
        return None
    if provider == "bedrock":
        return "AWS_BEARER_TOKEN_BEDROCK" if "locate credentials" in message else None
    listed = litellm().validate_environment(model.name)["missing_keys"]
    missing = [name for name in listed if name not in os.environ and "VERSION" not in name]
    return " or ".join(missing) or None


def _reply(response: Any, wants_json: bool) -> Reply:
    choices, usage = response.choices, response.usage
    texts = [without_thinking(choice.message.content or "") for choice in choices]
    endings = {choice.finish_reason for choice in choices}
    has_refused = any(getattr(choice.message, "refusal", None) for choice in choices)
    if "length" in endings and wants_json:  # text before any JSON is unfinished thinking
        texts = [text if text.lstrip().startswith(("{", "`")) else "" for text in texts]
    calls = [
        {"id": call.id, "type": "function"}
        | {"function": {"name": call.function.name, "arguments": call.function.arguments}}
        for call in choices[0].message.tool_calls or []
    ]
    thinking = getattr(usage.completion_tokens_details, "reasoning_tokens", None)
    if not thinking:  # not every provider counts it apart
        written = [*texts, *map(as_text, calls)]
        thinking = max(usage.completion_tokens - sum(size(text) + 2 for text in written), 0)
    return Reply(
        text=texts[0],
        others=texts[1:],
        calls=calls,
        cut_off="length" in endings,
        refusal=FILTER if "content_filter" in endings else REFUSAL if has_refused else "",
        tokens_in=usage.prompt_tokens,
        tokens_out=usage.completion_tokens,
        cached=getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0,
        stored=getattr(usage.prompt_tokens_details, "cache_write_tokens", None) or 0,
        thinking=thinking,
        dollars=response._hidden_params.get("response_cost") or None,
    )


def _was_cut_silently(profile: Profile, sent: Request, response: Any) -> bool:
    """Ollama cuts a long prompt to its context or to half of it, unless it is told not to.

    Its OpenAI-compatible address cannot be told, and neither can a version before 0.12.6.
    """
    if profile.provider != "ollama_chat" and response.system_fingerprint != "fp_ollama":
        return False
    read = response.usage.prompt_tokens
    is_round = read >= 1024 and read % 1024 <= 5
    return is_round and size(as_text(sent["messages"])) > 0.9 * read * CHARACTERS_PER_TOKEN
