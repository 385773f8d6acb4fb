"""The models, by role."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from rsi_pipeline.settings import Settings, Variable

Role = Literal["agent", "l1", "l2", "proposer"]
ROLES: tuple[Role, ...] = ("agent", "l1", "l2", "proposer")
LOCAL = "local"


class Price(Settings):
    input: float = Field(ge=0)
    """Dollars per million tokens read."""
    output: float = Field(ge=0)
    """Dollars per million tokens written."""


class Model(Settings):
    name: str = LOCAL
    """A litellm model name such as `openai/gpt-4o-mini`, or `local`."""
    api_base: str | None = None
    """The address of an OpenAI-compatible endpoint."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key, if not the provider's usual one."""
    max_tokens: PositiveInt = 1024
    """The longest reply."""
    timeout_seconds: PositiveFloat | None = None
    """Default: 120, or an hour for the local model."""
    calls_per_minute: PositiveFloat | None = None
    """Over all workers and agents that use this name and address."""
    price: Price | None = None
    """For a model whose price litellm does not know."""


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
