"""Where a call goes, under which name, and with which key."""

import os
from typing import Any
from urllib.parse import urlsplit

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline.config import Model
from rsi_pipeline.config.providers import (
    LOCAL_TIMEOUT_SECONDS,
    SERVERS,
    SIGNED,
    TIMEOUT_SECONDS,
    is_own_host,
)
from rsi_pipeline.models.library import litellm


def may_be_plain(model: Model) -> bool:
    """Whether `api_base` is taken for an OpenAI-compatible server, until it says otherwise."""
    if not model.api_base or not has_prefix(model):
        return bool(model.api_base) or model.is_local
    return not (model.name.startswith(SERVERS) or is_own_host(model.name, model.api_base))


def has_prefix(model: Model) -> bool:
    provider, slash, _ = model.name.partition("/")
    return bool(slash) and provider in litellm().provider_list


def route_to(model: Model, name: str) -> dict[str, Any]:
    """litellm's arguments. With no key, it looks where the provider's own client would."""
    key = os.environ.get(model.api_key_env or "")
    if model.api_key_env and not key:
        raise ModelDown(f"The model {model.name} has no key. Set {model.api_key_env}.")
    if model.api_base and not key:
        key = _key_at(name, model.api_base)
    usual = LOCAL_TIMEOUT_SECONDS if model.is_local else TIMEOUT_SECONDS
    timeout = model.timeout_seconds or usual
    return {"model": name, "api_base": model.api_base, "api_key": key, "timeout": timeout}


def _key_at(name: str, api_base: str) -> str | None:
    """A provider's key goes to that provider only."""
    if is_own_host(name, api_base):
        return None
    if name.startswith(SIGNED):
        raise ModelDown(
            f"{name} would send your cloud's credentials to {urlsplit(api_base).hostname}. "
            "Remove api_base, or set api_key_env to say that this is meant."
        )
    return "none"  # a client wants a key even where the server does not
