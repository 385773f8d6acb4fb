"""Labels a failure in the watched process, with one call to a Chat Completions server.

Any other provider, and any reply that is not plainly an answer, is left to the pipeline.
"""

import os
import re
from typing import Any

from rsi_pipeline._util.errors import CallFailed, ModelDown
from rsi_pipeline._util.text import as_data, pick
from rsi_pipeline.config import Model
from rsi_pipeline.config.providers import SERVERS, TIMEOUT_SECONDS, is_own_host
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import Failure, Label
from rsi_pipeline.sdk.failures import http, labels

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_MODEL = re.compile(r"openai/|(ft:)?(gpt-\d|chatgpt-|o\d\b)")
REASONS = re.compile(r"(ft:)?(gpt-[5-9]|o\d\b)")
SEES = re.compile(r"gpt-(4o|4\.\d|[5-9])")
CHAT_SERVERS = ("hosted_vllm", "litellm_proxy", "lm_studio")
ANSWER_TOKENS, THINKING_TOKENS = 1024, 8192


def route_to(model: Model) -> tuple[str, str, str] | None:
    """The address, the name and the key, by the rules of `models/routes.py`. None if not ours."""
    url, name, (prefix, slash, rest) = model.api_base, model.name, model.name.partition("/")
    is_openai = is_own_host("openai", url) if url else bool(OPENAI_MODEL.match(name))
    if url and slash and prefix in CHAT_SERVERS:
        name, is_openai = rest, False
    elif url and slash and prefix.startswith(SERVERS):
        return None
    elif is_openai:
        name = name.removeprefix("openai/")
        url = url or os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_BASE") or OPENAI_URL
    elif not url or (slash and is_own_host(name, url)):
        return None
    variable = model.api_key_env or ("OPENAI_API_KEY" if is_openai else None)
    if not (key := os.getenv(variable) if variable else "none"):
        raise ModelDown(f"The model {model.name} has no key. Set {variable}.")
    return url, name, key


def label(failure: Failure, shown: Failure, settings: Triage, model: Model) -> Label | None:
    """`shown` is the failure as the model may see it."""
    if not (route := route_to(model)):
        return None
    url, name, key = route
    body = _request(name, model, *labels.question(shown, settings, bool(SEES.search(name))))
    headers, seconds = body.pop("extra_headers", {}), model.timeout_seconds or TIMEOUT_SECONDS
    if is_own_host("openai", url) and (organization := os.getenv("OPENAI_ORGANIZATION")):
        headers = {"OpenAI-Organization": organization} | headers
    data = http.post(f"{url.rstrip('/')}/chat/completions", body, key, seconds, headers)
    reply = as_data(data.decode(errors="replace"))
    message, ending = pick(reply, "choices.0.message"), pick(reply, "choices.0.finish_reason")
    answers = labels.answers_in(str(pick(message, "content") or ""), ending == "length")
    if not answers or ending == "content_filter" or pick(message, "refusal"):
        raise CallFailed("gave no label")
    return labels.label_from(answers, failure, settings, pick(reply, "usage.total_tokens") or 0)


def _request(name: str, model: Model, messages: list[Any], schema: Any) -> dict[str, Any]:
    form = {
        "type": "json_schema",
        "json_schema": {"name": "reply", "schema": schema, "strict": True},
    }
    body: dict[str, Any] = {"model": name, "messages": messages, "response_format": form}
    limit = model.max_tokens or ANSWER_TOKENS
    if REASONS.match(name.removeprefix("openai/")):  # these refuse `temperature` and `max_tokens`
        body["max_completion_tokens"] = limit + THINKING_TOKENS
    else:
        body |= {"temperature": 0, "max_tokens": limit}
    body |= model.parameters
    extra = body.pop("extra_body", {})
    return body | extra
