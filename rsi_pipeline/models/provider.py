"""One request through litellm, and what its failures mean."""

import gc
import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from rsi_pipeline.config import LOCAL, Model, Price
from rsi_pipeline.errors import CallFailed, ModelDown, TooLong
from rsi_pipeline.models import keys
from rsi_pipeline.text import one_line

LONGEST_RETRY_AFTER = 120


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    tokens_in: int = 0
    tokens_out: int = 0
    tool_calls: list[dict[str, Any]] | None = None
    seconds: float = 0
    retried: bool = False  # after a failure that was no rate limit


def unwrap(text: str) -> str:
    """A reply without the thinking or the code fence that some models put around it."""
    text = re.sub(r"\A\s*<think>.*?</think>", "", text, flags=re.DOTALL).strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json")
    return text


class Refused(CallFailed):
    """The endpoint gave no completion."""

    def __init__(self, cause: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status, self.retry_after = status, retry_after
        self.fatal = status in (401, 403, 404)
        self.worth_retrying = status not in (400, 413, 422)


@cache
def _litellm() -> Any:
    """This may be the user's own process, under `watch`, so it is left as it was."""
    # Without the first, importing makes a request.
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "CRITICAL"}
    before = set(os.environ)
    os.environ.update({name: quiet[name] for name in quiet.keys() - before})
    try:
        import litellm
    finally:
        for name in quiet.keys() - before:
            del os.environ[name]
    return litellm


@cache
def _tune() -> None:
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    from rsi_pipeline.models.connections import Lanes

    litellm = _litellm()
    litellm.client_session = litellm.client_session or Lanes(get_ssl_configuration())
    gc.freeze()  # or each full collection walks litellm's objects, and stalls every call in flight


def prepare(model: Model) -> None:
    """Makes many calls at once faster. It changes the whole process, so only ours may do it."""
    _litellm().suppress_debug_info = True
    _tune()
    _introduce(_name(model))


def context_of(model: Model) -> int | None:
    """The most tokens that it reads, if litellm knows."""
    return _listed(model).get("max_input_tokens")


def may_be_too_long(error: Exception) -> bool:
    """Not every server says so in words that litellm knows."""
    return isinstance(error, TooLong) or (isinstance(error, Refused) and error.status == 413)


def price_of(model: Model) -> Price | None:
    if model.price:
        return model.price
    if model.name == LOCAL and not model.api_base:
        return Price(input=0, output=0)
    known = _listed(model)
    if not known.get("input_cost_per_token"):
        return None
    return Price(
        input=known["input_cost_per_token"] * 1e6,
        output=known.get("output_cost_per_token", 0) * 1e6,
    )


def can_see(model: Model) -> bool:
    return bool(_listed(model).get("supports_vision"))


def _listed(model: Model) -> dict[str, Any]:
    known = _litellm().model_cost
    return known.get(model.name) or known.get(model.name.partition("/")[2], {})


def request_for(
    model: Model, messages: list[Any], schema: dict[str, Any] | None, temperature: float = 0
) -> dict[str, Any]:
    request = {"messages": messages, "temperature": temperature, "max_tokens": model.max_tokens}
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return request | ({"response_format": form} if schema else {})


def complete(model: Model, request: dict[str, Any]) -> Reply:
    litellm = _litellm()
    route = _route(model)
    try:
        response = litellm.completion(**route, **request, max_retries=0, drop_params=True)
    except litellm.ContextWindowExceededError as error:
        raise TooLong("the request does not fit the model's context") from error
    except Exception as error:  # litellm lets errors of many families through
        raise _refusal(error) from None
    choice = response.choices[0] if response.choices else None
    if choice is None or (choice.message.content is None and not response.usage.total_tokens):
        raise Refused("its answer is not a chat completion")
    return Reply(
        text=choice.message.content or "",
        cut_off=choice.finish_reason == "length",
        tokens_in=response.usage.prompt_tokens,
        tokens_out=response.usage.completion_tokens,
        tool_calls=[call.model_dump() for call in choice.message.tool_calls or []] or None,
    )


def _name(model: Model) -> str:
    provider, slash, _ = model.name.partition("/")
    is_known = slash and provider in _litellm().provider_list
    return f"openai/{model.name}" if model.api_base and not is_known else model.name


def _route(model: Model) -> dict[str, Any]:
    name = _name(model)
    key = os.environ.get(model.api_key_env or "")
    if model.api_key_env and not key:
        raise ModelDown(f"The model {name} has no key. Set {model.api_key_env}.")
    if model.api_base:
        key = key or keys.key_for(name, model.api_base)
    elif not key:
        found = _litellm().validate_environment(name)
        if found["missing_keys"] and not found["keys_in_environment"]:
            missing = " or ".join(found["missing_keys"])
            raise ModelDown(f"The model {name} has no key. Set {missing}, or pass --model local.")
    timeout = model.timeout_seconds or (3600 if model.name == LOCAL else 120)
    return {"model": name, "api_base": model.api_base, "api_key": key, "timeout": timeout}


@cache
def _introduce(name: str) -> None:
    """litellm searches all its tables, several times a call, for a model that it does not list."""
    prices = _litellm().model_cost
    if name.startswith("openai/") and not {name, name.removeprefix("openai/")} & prices.keys():
        free = {"input_cost_per_token": 0, "output_cost_per_token": 0}
        _litellm().register_model({name: {"litellm_provider": "openai", "mode": "chat"} | free})


def _refusal(error: Exception) -> Refused:
    """Says what went wrong in our own words: a server's may hold a key or a user's text."""
    status, message = getattr(error, "status_code", None), str(error).lower()
    if isinstance(error, _litellm().Timeout):
        return Refused("it did not answer in time")
    if "connection error" in message or "connection refused" in message:
        return Refused("no connection could be made")
    if "provider not provided" in message:
        return Refused("litellm knows no such provider; write it as provider/model", 404)
    headers = getattr(error, "litellm_response_headers", None)
    if headers is None and status in (None, 200, 422, 500):
        return Refused("its answer is not a chat completion")
    wait = str((headers or {}).get("retry-after", ""))
    seconds = float(wait) if wait.replace(".", "", 1).isdecimal() else 0
    details = [str(x) for field in ("code", "param") if (x := getattr(error, field, None))]
    detail = one_line(", ".join(each for each in details if each != str(status)), 60)
    cause = f"it answered HTTP {status}" + (f" ({detail})" if detail else "")
    return Refused(cause, status, min(seconds, LONGEST_RETRY_AFTER))
