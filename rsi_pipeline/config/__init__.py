"""The keys of `agent.yaml`."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.loop import MIN_KAPPA, Budget, Calibration, Gate, Judging, Memory, Search
from rsi_pipeline.config.models import LOCAL, ROLES, Model, Models, Price, Role
from rsi_pipeline.config.settings import UTF_8, Encoding, FieldName, load_yaml
from rsi_pipeline.config.sources import PolledSources, Redaction, UsersFeedback
from rsi_pipeline.config.team import Alerts, Component, Repository, Runner
from rsi_pipeline.config.triage import Dispatch, Triage
from rsi_pipeline.core.weeks import Cadence

__all__ = ["LOCAL", "MIN_KAPPA", "ROLES", "Model", "Price", "Role"]


class AgentConfig(PolledSources):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=64)
    """Names the agent's assets, jobs and stored rows."""
    prompt: str = "prompt.md"
    """A text file, or one string of a YAML, JSON or Python file: `prompts.yaml#support.system`."""
    components: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], Component] = {}
    """For an agent with several prompts, in place of `prompt`."""
    tools: str | None = None
    """A JSON file with the tools' schemas. Proposals edit their descriptions there."""
    locked: list[str] = []
    """No edit touches a line that holds one of these texts, or the section under such a heading."""
    rubric: str = "rubric.yaml"
    traces: list[str] = ["traces"]
    """Files, folders or glob patterns that hold traces."""
    fields: dict[FieldName, str] = {}
    """For rows in no known format: the dotted path to each field."""
    encoding: Encoding = UTF_8
    """The encoding of the files under `traces` and `inputs`, such as cp1252 or utf-16."""
    sample_rate: float = Field(1, gt=0, le=1)
    """The share of runs that is stored."""
    redact: Redaction = Redaction()
    feedback: UsersFeedback = UsersFeedback()
    inputs: str | None = None
    """For an agent with no logs yet: a file of inputs, which the agent is run on to make traces."""
    golden: str | None = None
    """A file that says how to make cases from known-good originals. The agent is run on them."""
    since: date = date(2024, 1, 1)
    """The first week that is observed. A biweekly cadence counts weeks from it."""
    cadence: Cadence = "weekly"
    cron: str | None = None
    """When to tick, in UTC. Default: 06:00 on Mondays, or on the first of the month."""
    models: Models = Models()
    runner: Runner = Runner()
    judge: Judging = Judging()
    memory: Memory = Memory()
    budget: Budget = Budget()
    search: Search = Search()
    gate: Gate = Gate()
    calibration: Calibration = Calibration()
    repository: Repository | None = None
    """Where proposals go. With none, they are written as files."""
    triage: Triage | None = None
    """Labels failures as they happen, with `models.l2`, and acts on bursts."""
    alerts: list[Alerts] = []
    """Webhooks, each with the events that it is told of."""
    retention_weeks: PositiveInt | None = None
    """Text is removed after this many whole weeks. Counts stay."""

    @field_validator("traces", "locked", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _one_alone(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("alerts", mode="before", json_schema_input_type=list[Alerts] | Alerts)
    @classmethod
    def _one_webhook_alone(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _has_its_prompts_in_one_place(self) -> Self:
        if self.components and "prompt" in self.model_fields_set:
            raise ValueError("give prompt or components, and not both")
        return self

    @model_validator(mode="after")
    def _keeps_its_token_from_commands(self) -> Self:
        if not (triage := self.triage):
            return self
        if triage.dispatch and triage.dispatch.command and not self.repository:
            raise ValueError("triage.dispatch.command works in a clone, so it needs `repository`")
        shown = [name for each in (triage.dispatch, triage.retry) if each for name in each.env]
        if self.repository and (token := self.repository.token_variable) in shown:
            raise ValueError(f"{token} opens pull requests, so no command of triage may see it")
        return self

    def component_named(self, name: str) -> str:
        """The name may be left out if there is only one prompt."""
        known = list(self.prompts)
        if (name := name if name or known[1:] else known[0]) not in known:
            names = ", ".join(self.components) or "none: leave it out"
            raise RsiError(f"Name the component that the prompt is for. There are {names}.")
        return name

    @property
    def has_triage(self) -> bool:
        return bool(self.triage and self.triage.causes)

    @property
    def coding_agent(self) -> Dispatch | None:
        dispatch = self.triage.dispatch if self.triage else None
        return dispatch if dispatch and dispatch.command else None

    def require_triage(self) -> Triage:
        if not (self.triage and self.has_triage):
            raise RsiError(f"{self.name} lists no causes. Set triage.causes in its agent.yaml.")
        return self.triage

    @property
    def prompts(self) -> dict[str, Component]:
        """A lone prompt is the component with no name."""
        path = self.repository.path if self.repository else None
        return self.components or {"": Component(prompt=self.prompt, path=path)}


def load_config(folder: Path, model: str | None = None, api_base: str | None = None) -> AgentConfig:
    if not (folder / "agent.yaml").is_file():
        raise RsiError(f"{folder} has no agent.yaml. Start one with `rsi init {folder}`.")
    config = load_yaml(folder / "agent.yaml", AgentConfig)
    roles = {str(role): _overridden(config.models.of(role), model, api_base) for role in ROLES}
    return config.model_copy(update={"models": config.models.model_copy(update=roles)})


def _overridden(model: Model, name: str | None, api_base: str | None) -> Model:
    if name and name != model.name:
        model = Model(name=name)  # its other settings belonged to the other model
    return model.model_copy(update={"api_base": api_base}) if api_base else model
