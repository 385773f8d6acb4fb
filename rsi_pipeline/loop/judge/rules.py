"""Dimensions that code decides from an agent's tool calls, or from a validator's report."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr, model_validator

from rsi_pipeline.config.settings import Command, Regex, Settings, Shorthand


class Call(Shorthand):
    name: str
    """A tool's name. `*` stands for any text."""
    matches: Regex | None = None
    """Only the calls that have an argument in which this regular expression is found."""


class Order(Settings):
    first: str
    then: str
    """Each call of this tool must come after a successful one of `first`."""
    same: str = ""
    """An argument that the two calls must share, such as `path`."""


class Scope(Settings):
    tools: list[str] = Field(min_length=1)
    argument: str
    """The argument that names what the tool acts on."""
    input: str = "violations.*.file"
    """Dotted path to the values that it may have, in the input."""


class Calls(Settings):
    required: list[Call] = []
    """Each must have succeeded at least once."""
    forbidden: list[Call] = []
    """None may have been tried."""
    order: list[Order] = []
    scope: Scope | None = None
    may_change: Literal["anything", "scope", "nothing"] = "anything"
    """The files that may differ afterwards, whichever call changed them."""
    failed: Regex | None = None
    """A call whose result holds this has failed, like one with an error."""

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.model_dump(exclude={"failed"}, exclude_defaults=True):
            raise ValueError("give one or more of required, forbidden, order, scope and may_change")
        if self.may_change == "scope" and not self.scope:
            raise ValueError("may_change names the scope, so give one")
        return self


class Actions(Settings):
    tools: list[str] = Field(["*"], min_length=1)
    """The tools that change state. Calls of others are passed over, on both sides."""
    reference: str = ""
    """Dotted path to the list of expected actions in the trace's reference."""
    failed: Regex | None = None
    """A call whose result holds this changed nothing, like one with an error."""
    in_order: bool = False


class Limits(Settings):
    tokens: PositiveInt | None = None
    turns: PositiveInt | None = None
    """The agent's tool calls and messages, with its answer."""
    repeats: NonNegativeInt | None = None
    """Calls that have the name and the arguments of an earlier one."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("give at least one of tokens, turns and repeats")
        return self


class Validator(Settings):
    command: Command
    """Prints SARIF or JSON. `{files}` is the files to check, and `{here}` this file's folder."""
    include: str = "*"
    """The files that it is given, as a pattern such as `*.md`."""
    results: str = ""
    """For JSON: the dotted path to the list of violations."""
    keys: dict[Literal["file", "code", "line", "message"], str] = {}
    """For JSON: the dotted path to each of these in a violation, if it has no usual name."""
    timeout_seconds: PositiveFloat = 60
    _here: Path = PrivateAttr(Path())

    def model_post_init(self, context: Any) -> None:
        self._here = (context or {}).get("folder", Path())

    def placed(self, command: list[str]) -> list[str]:
        return [word.replace("{here}", str(self._here)) for word in command]
