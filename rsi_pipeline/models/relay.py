"""Passes a request of the user's agent on to the provider, and the answer back, as they are."""

import asyncio
import json
import os
from collections.abc import Mapping
from dataclasses import replace

import httpx

from rsi_pipeline._util.errors import Filtered, ModelDown, TooLong
from rsi_pipeline._util.text import pick
from rsi_pipeline.config import Model
from rsi_pipeline.models import forms, provider, requests, routes
from rsi_pipeline.models.forms import Json
from rsi_pipeline.models.library import litellm
from rsi_pipeline.models.profiles import Profile, profile_of
from rsi_pipeline.models.refusals import NO_COMPLETION, Adjusted, Refused, meaning_of
from rsi_pipeline.models.replies import Reply

# For each provider: the variables for its address, its usual address, and its keys' variables.
PLACES = {
    "openai": ("OPENAI_BASE_URL OPENAI_API_BASE", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "azure": ("AZURE_API_BASE", "", "AZURE_API_KEY AZURE_OPENAI_API_KEY"),
    "anthropic": (
        "ANTHROPIC_API_BASE ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
    ),
    "gemini": (
        "GEMINI_API_BASE",
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY GOOGLE_API_KEY",
    ),
    "openrouter": ("OPENROUTER_API_BASE", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama_chat": ("OLLAMA_API_BASE", "http://localhost:11434", "OLLAMA_API_KEY"),
    "hosted_vllm": ("HOSTED_VLLM_API_BASE", "", "HOSTED_VLLM_API_KEY"),
}
API_PATHS = {"azure": "/openai/v1", "anthropic": "/v1", "gemini": "/openai", "ollama_chat": "/v1"}
KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key"}
KEYLESS = ("ollama_chat", "hosted_vllm")


class Rejected(Refused):
    """The provider found fault with the request, as it would in production."""

    def __init__(self, failure: Exception, status: int, body: str) -> None:
        super().__init__(str(failure), status)
        self.body, self.is_too_long = body, isinstance(failure, TooLong)


def send(route: str, headers: Mapping[str, str], model: Model, body: Json) -> Reply:
    """The reply's text is the response's whole body."""
    profile = profile_of(model)
    name = profile.name
    try:
        text = _forwarded(profile, route, headers, body)
        text = text or _translated(profile, route, headers, body)
    except TooLong as error:
        said = {"error": {"message": str(error), "code": "context_length_exceeded"}}
        raise Rejected(error, 400, json.dumps(said)) from None
    except Refused as error:
        requests.learn(profile, {}, error.status or 0, "")
        raise error if profile.name == name else Adjusted(str(error)) from None
    if not (reply := forms.read(text, route, model)):
        raise Refused(NO_COMPLETION)
    profile.served = profile.served or model.name
    if _hides_its_usage(route, body):
        text = forms.without_usage(text)
    return replace(reply, text=forms.as_stream(text) if body.get("stream") else text)


def _hides_its_usage(route: str, body: Json) -> bool:
    is_streamed = route == forms.CHAT and bool(body.get("stream"))
    return is_streamed and not pick(body, "stream_options.include_usage")


def _forwarded(profile: Profile, route: str, headers: Mapping[str, str], body: Json) -> str | None:
    """None if the provider does not serve this route."""
    lacking = f"/{route} as {profile.name}"
    if lacking in profile.refused or not (
        _may_have(profile, route) and (place := _destination(profile))
    ):
        return None
    (base, signed, timeout), body = place, _fitted(profile, route, body)
    client, headers = litellm().client_session, {**headers, **signed}
    try:
        response = client.post(f"{base}/{route}", json=body, headers=headers, timeout=timeout)
    except httpx.TimeoutException:
        raise Refused("it did not answer in time") from None
    except httpx.HTTPError:
        raise Refused("no connection could be made") from None
    if response.is_success:
        return response.text or "null"
    status, said = response.status_code, response.text
    if status in (404, 405) and route != forms.CHAT and "model" not in said.lower():
        profile.refused.add(lacking)
        return None
    failure = meaning_of(status, said, response.headers)
    is_lasting = isinstance(failure, Filtered) or (isinstance(failure, Refused) and failure.fix)
    if status not in (400, 413, 422) or is_lasting:
        raise failure
    if "stream_options" in said and "stream_options" not in profile.refused:
        profile.refused.add("stream_options")
        raise Adjusted(str(failure))
    if unfit := requests.named_in(said) & body.keys() & {"temperature", "max_tokens"}:
        profile.refused |= {f"{key} {body[key]}" for key in unfit}
        raise Adjusted(str(failure))
    raise Rejected(failure, status, said)


def _fitted(profile: Profile, route: str, body: Json) -> Json:
    """Drops values that this model has refused, since the agent was written for another one."""
    body = dict(body)
    if route not in forms.OF_OTHER_MODELS:
        body["model"] = profile.bare_name
    if f"temperature {body.get('temperature')}" in profile.refused:
        body.pop("temperature", None)
    if f"max_tokens {body.get('max_tokens')}" in profile.refused:
        body["max_completion_tokens"] = body.pop("max_tokens", None)
    if _hides_its_usage(route, body) and "stream_options" not in profile.refused:
        # Without usage, the budget would miss the thinking, which no chunk shows.
        body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
    if profile.model.is_local:  # its server does not stream
        return {key: value for key, value in body.items() if not key.startswith("stream")}
    return body


def _may_have(profile: Profile, route: str) -> bool:
    if profile.model.is_local:
        return route == forms.CHAT
    return profile.provider != "anthropic" or route.startswith("messages")


def _destination(profile: Profile) -> tuple[str, dict[str, str], float] | None:
    """The address, key header and timeout. None if only litellm can reach the provider."""
    if profile.provider not in PLACES:
        return None
    addresses, usual, keys = PLACES[profile.provider]
    route = routes.route_to(profile.model, profile.name)
    base = (route["api_base"] or _first_set(addresses) or usual).rstrip("/")
    key = route["api_key"] or _first_set(keys)
    if not base or not (key or profile.provider in KEYLESS):
        return None
    path, header = API_PATHS.get(profile.provider, ""), KEY_HEADERS.get(profile.provider)
    signed = ({header: key} if header else {"Authorization": f"Bearer {key}"}) if key else {}
    return base.removesuffix(path) + path, signed, route["timeout"]


def _translated(profile: Profile, route: str, headers: Mapping[str, str], body: Json) -> str:
    library, model = litellm(), profile.model
    if route not in forms.ANSWERS:
        raise ModelDown(f"The agent calls /{route} at api_base, which {model.name} does not have.")
    # The agent may not set litellm's own arguments, which include addresses and keys.
    own = {*library.utils.all_litellm_params, "base_url", "extra_headers"}
    given = {key: value for key, value in body.items() if key not in own}
    given |= routes.route_to(model, profile.name) | {"max_retries": 0, "drop_params": True}
    given = model.parameters | given
    if "anthropic-beta" in headers and "claude" in profile.name:
        given["extra_headers"] = {"anthropic-beta": headers["anthropic-beta"]}
    if profile.provider in PLACES and profile.provider != "anthropic" and route != forms.CHAT:
        given["use_chat_completions_api"] = True
    try:
        if route == "messages":
            return asyncio.run(_as_messages(given))
        if route == forms.CHAT:
            whole = given | {"stream": False, "stream_options": None}
            return library.completion(**whole).model_dump_json()
        answer = library.responses(**given)
        if not body.get("stream"):
            return answer.model_dump_json(exclude_none=True)
        events = (each.model_dump(mode="json", exclude_none=True) for each in answer)
        return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    except Exception as error:  # litellm lets many kinds of error through
        raise provider.failure_of(error, model) from None


async def _as_messages(given: Json) -> str:
    answer = await litellm().anthropic.acreate(**given)
    if not given.get("stream"):
        return json.dumps(answer)
    return b"".join([chunk async for chunk in answer]).decode()


def _first_set(names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names.split())), None)
