"""The models, by role."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from rsi_pipeline.config.settings import Settings, Variable

Role = Literal["agent", "l1", "l2", "proposer"]
ROLES: tuple[Role, ...] = ("agent", "l1", "l2", "proposer")
LOCAL = "local"
# As parameters, these would get past the budget, or past the rule on where a key may go.
OWN_KEYS = {
    **dict.fromkeys(["api_base", "base_url"], "use `api_base`"),
    **dict.fromkeys(["model", "custom_llm_provider", "fallbacks"], "use `name`"),
    **dict.fromkeys(["max_tokens", "max_completion_tokens"], "use `max_tokens`"),
    **dict.fromkeys(["messages", "n", "stream", "max_retries", "num_retries"], "remove it"),
    "api_key": "put the key in a variable, and name that in `api_key_env`",
    "timeout": "use `timeout_seconds`",
}


class Price(Settings):
    input: float = Field(ge=0)
    """Dollars per million tokens read."""
    output: float = Field(ge=0)
    """Dollars per million tokens written."""
    cached: float | None = Field(None, ge=0)
    """Dollars per million tokens read from the provider's cache. Default: as `input`."""


class Model(Settings):
    name: str = LOCAL
    """A litellm model name, written as `provider/model`, or `local`."""
    api_base: str | None = None
    """The address of an OpenAI-compatible endpoint."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key, if not the provider's usual one."""
    max_tokens: PositiveInt | None = None
    """The longest answer. A model that reasons gets room to think on top of it."""
    parameters: dict[str, Any] = {}
    """Passed to litellm with every call, such as `reasoning_effort` or `api_version`."""
    timeout_seconds: PositiveFloat | None = None
    """Default: ten minutes, or an hour for the local model."""
    calls_per_minute: PositiveFloat | None = None
    """A limit shared by all workers and agents that use this name and address."""
    price: Price | None = None
    """For a model whose price litellm does not know."""

    @field_validator("parameters")
    @classmethod
    def _leaves_the_call_to_us(cls, value: dict[str, Any]) -> dict[str, Any]:
        for name in value.keys() & OWN_KEYS.keys():
            raise ValueError(f"`{name}` cannot be set here; {OWN_KEYS[name]}")
        return value

    @property
    def is_local(self) -> bool:
        """The local model is small and slow, so it is shown less and writes less."""
        return self.name == LOCAL

    def __hash__(self) -> int:
        return hash((self.name, self.api_base))


class Models(Settings):
    agent: Model = Model()
    l1: Model = Model()
    l2: Model = Model()
    proposer: Model = Model()
    embeddings: str | None = None
    """A sentence-transformers model, by name or folder. Default: one that suits the language."""
    concurrency: PositiveInt = 16
    """Calls in flight at once."""

    @field_validator(*ROLES, mode="before", json_schema_input_type=Model | str)
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def of(self, role: Role) -> Model:
        return getattr(self, role)
