"""What is known of a model: from litellm's table, and from how its server has answered."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rsi_pipeline.config import Model, Price
from rsi_pipeline.models import routes
from rsi_pipeline.models.library import litellm

OLLAMA_CONTEXT = 32_768  # tokens. Its own default may be 4,096, and more takes much memory
# Gemini's newer models refuse `n`, and OpenRouter ignores it.
SEVERAL_SAMPLES = ("openai", "azure", "hosted_vllm")


@dataclass
class Profile:
    """Filled in from the server's answers, since a deployment's name says little about it."""

    model: Model
    is_plain: bool  # an OpenAI-compatible server, which gets the name as it is written
    served: str = ""  # the model behind the name
    refused: set[str] = field(default_factory=set)  # parameters, and the digests of schemas
    told_context: int | None = None
    told_most_written: int | None = None
    room_to_think: int = 0  # extra tokens, after a reply was cut off while thinking

    @property
    def name(self) -> str:
        """The name that is passed to litellm."""
        if self.is_plain:
            return f"openai/{self.model.name}"
        # litellm's `ollama/` writes the conversation out itself, past the model's chat template.
        return re.sub("^ollama/", "ollama_chat/", self.model.name)

    @property
    def provider(self) -> str:
        prefix, slash, _ = self.name.partition("/")
        return prefix if slash else self.listed.get("litellm_provider", "")

    @property
    def bare_name(self) -> str:
        return self.name.removeprefix(f"{self.provider}/")

    @property
    def listed(self) -> dict[str, Any]:
        """Its row in litellm's table of models."""
        known, name = litellm().model_cost, self.model.name
        rows = (known.get(each, {}) for each in (name, name.partition("/")[2], self.served))
        return next((row for row in rows if row.get("max_input_tokens")), {})

    @property
    def context(self) -> int | None:
        """The most tokens that it reads."""
        if self.provider == "ollama_chat":
            return self.model.parameters.get("num_ctx", OLLAMA_CONTEXT)
        return self.told_context or self.listed.get("max_input_tokens")

    @property
    def most_written(self) -> int | None:
        return self.told_most_written or self.listed.get("max_output_tokens")

    @property
    def reasons(self) -> bool:
        return bool(self.listed.get("supports_reasoning"))

    @property
    def can_see(self) -> bool:
        return bool(self.listed.get("supports_vision"))

    @property
    def price(self) -> Price | None:
        if self.model.price:
            return self.model.price
        if self.model.is_local and not self.model.api_base:
            return Price(input=0, output=0)
        if not (read := self.listed.get("input_cost_per_token")):
            return None
        return Price(
            input=read * 1e6,
            output=self.listed.get("output_cost_per_token", 0) * 1e6,
            cached=self.listed.get("cache_read_input_token_cost", read) * 1e6,
        )

    @property
    def cache_mark(self) -> str | None:
        """The key that marks the end of shared text. Other providers find that by themselves."""
        if "cache mark" in self.refused:
            return None
        if self.listed.get("supports_prompt_cache_breakpoint") and "gpt" in self.name + self.served:
            return "prompt_cache_breakpoint"
        return "cache_control" if "claude" in self.name + self.served else None

    @property
    def has_cache(self) -> bool:
        return bool(self.cache_mark or self.listed.get("cache_read_input_token_cost"))

    @property
    def takes_several_samples(self) -> bool:
        return self.provider in SEVERAL_SAMPLES and "n" not in self.refused

    @property
    def takes_temperature(self) -> bool:
        if "temperature" in self.refused or "temperature" in self.model.parameters:
            return False
        return not self.reasons or _keeps_temperature(self.bare_name, self.provider)


@cache
def profile_of(model: Model) -> Profile:
    return Profile(model, routes.may_be_plain(model))


@cache
def _keeps_temperature(name: str, provider: str) -> bool:
    about = {"model": name, "custom_llm_provider": provider}
    return "temperature" in litellm().get_optional_params(**about, temperature=0, drop_params=True)


def renamed(model: Model, name: str) -> Model:
    """Keeps the settings only if the calls go to the same place, since they may name a key."""
    old, new = (Profile(Model(name=each), is_plain=False).provider for each in (model.name, name))
    if model.api_base or (old and old == new):
        return model.model_copy(update={"name": name, "price": None})
    return Model(name=name)
