"""Triage: the causes of failures, and what a burst of them sets off."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rsi_pipeline.config.settings import Command, Settings, Shorthand, Variable


class Cause(Shorthand):
    ask: str = Field(min_length=1)
    """A question about the evidence. The first cause whose answer is yes is the label."""
    action: Literal["dispatch", "retry", "prompt", "none"] = "dispatch"
    """What a burst sets off."""
    dimension: str | None = None
    """For `prompt`: the rubric's dimension that an edit aims at. Default: the first."""


class Burst(Settings):
    failures: int = Field(5, ge=2)
    hours: PositiveFloat = 24
    processes: PositiveInt = 2


class Handler(Settings):
    command: Command | None = None
    """A program, which reads what it is to do on stdin. No shell runs it."""
    webhook_env: Variable | None = None
    """The environment variable that holds an address to POST to."""
    env: list[Variable] = []
    """The environment variables that the command may see, beside PATH and the locale."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.webhook_env):
            raise ValueError("give exactly one of command and webhook_env")
        return self


class Dispatch(Handler):
    test: Command | None = None
    """Must pass, in a fresh checkout of the change, before a pull request is opened."""
    timeout_seconds: PositiveFloat = 1800
    """For the command, and again for the test."""

    @model_validator(mode="after")
    def _is_tested(self) -> Self:
        if self.command and not self.test:
            raise ValueError("a command needs a `test`, which must pass before a pull request")
        return self


class Retry(Handler):
    limit: PositiveInt = 3
    """Retries that run by themselves, for one cluster within `burst.hours`."""
    wait_minutes: NonNegativeFloat = 10
    """The pause between two automatic retries."""
    timeout_seconds: PositiveFloat = 60


class Triage(Settings):
    causes: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,63}$")], Cause] = {}
    """Your own list. UNKNOWN is added to it. With none, only `dispatch` is used."""
    context_tokens: int = Field(1500, ge=200)
    """How much evidence a label is shown, and a failure keeps."""
    vision: bool | None = None
    """Whether the model is shown screenshots. Default: if litellm lists it as able to see."""
    screenshots: Literal["masked", "all", "none"] = "masked"
    """`masked` keeps none that shows what was typed into a form's field."""
    burst: Burst = Burst()
    cooldown_hours: PositiveFloat = 168
    """Hours after which a cluster that keeps failing is dispatched again."""
    deploy_hours: NonNegativeFloat = 1
    """How long after its merge a fix is taken to be live."""
    per_day: PositiveInt = 3
    """The most dispatches in 24 hours."""
    dispatch: Dispatch | None = None
    retry: Retry | None = None

    @model_validator(mode="after")
    def _can_be_acted_on(self) -> Self:
        if not (self.causes or (self.dispatch and self.dispatch.command)):
            raise ValueError("give `causes`, or a coding agent as dispatch.command")
        for name, cause in self.causes.items():
            if name.upper() == "UNKNOWN":
                raise ValueError("UNKNOWN is always a cause: take it out of the list")
            if cause.action == "retry" and not self.retry:
                raise ValueError(f"{name} is to be retried, so `retry` must say how")
        return self
