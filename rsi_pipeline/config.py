"""An agent's folder: `agent.yaml` and the files that it names."""

import json
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

import jsonschema
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from rsi_pipeline.errors import RsiError
from rsi_pipeline.rubric import Rubric
from rsi_pipeline.settings import Settings, load_yaml, read_text
from rsi_pipeline.weeks import Cadence, week_of

Role = Literal["agent", "l1", "l2", "proposer"]
ROLES: tuple[Role, ...] = ("agent", "l1", "l2", "proposer")
LOCAL = "local"
MIN_KAPPA = 0.4  # where "moderate" agreement starts, by custom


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
    api_key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the key, if not the provider's usual one."""
    max_tokens: PositiveInt = 1024
    """The longest reply."""
    timeout_seconds: PositiveFloat | None = None
    """Default: 120, or an hour for the local model."""
    price: Price | None = None
    """For a model whose price litellm does not know."""


class Models(Settings):
    agent: Model = Model()
    l1: Model = Model()
    l2: Model = Model()
    proposer: Model = Model()
    embeddings: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model, by name or folder."""
    concurrency: PositiveInt = 16
    """Calls in flight at once."""

    @field_validator(*ROLES, mode="before", json_schema_input_type=Model | str)
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def of(self, role: Role) -> Model:
        return getattr(self, role)


class Budget(Settings):
    calls: PositiveInt | None = 5000
    """Hard cap on model calls in one run, retries included."""
    tokens: PositiveInt | None = None
    """Hard cap on tokens in one run."""
    dollars: PositiveFloat | None = None
    """Hard cap on dollars in one run."""
    rollouts: PositiveInt = 400
    """Runs of the agent that the search for a candidate may use."""
    search_tokens: PositiveInt | None = None
    """Tokens within which the search plans to end."""
    traces_per_week: PositiveInt | None = None
    """Judge a random sample of this size where a week has more."""


class Runner(Settings):
    output_schema: str | None = None
    """A JSON Schema file that the agent's reply must satisfy."""
    temperature: float = Field(0, ge=0)


class Judging(Settings):
    votes: PositiveInt = 3
    """Judgments for each score that a model gives."""
    max_characters: int = Field(24_000, ge=1000)
    """How much of a trace a judge is shown."""


class Search(Settings):
    window_weeks: PositiveInt = 8
    """A round reads this many weeks, ending with the newest trace."""
    issues: PositiveInt = 3
    """How many of the top issues get a rule."""
    wordings: PositiveInt = 4
    """Wordings tried for each rule. Of two or more, one is the rubric's own sentence."""
    train_rows: PositiveInt = 16
    """Training rows on which the edits start to race. The better half go on to twice as many."""
    dev_rows: PositiveInt = 60
    """The most dev subjects on which a winning wording is checked."""
    max_growth: PositiveFloat = 0.5
    """The share by which a prompt may grow. Any prompt may grow by 2,000 characters."""


class Gate(Settings):
    min_pairs: int = Field(32, ge=2)
    """No verdict on fewer held-out subjects."""
    max_pairs: PositiveInt = 400
    """The most held-out subjects in one round."""
    harm_margin: float = Field(0.05, ge=0, lt=1)
    """Nothing is accepted while a dimension is down by more than this."""
    max_rounds: PositiveInt = 3
    """Rounds after which an undecided candidate expires."""


class Calibration(Settings):
    min_kappa: float = Field(MIN_KAPPA, ge=-1, le=1)
    """A dimension whose agreement with people is lower cannot be the aim of an edit."""
    variance_subjects: int = Field(20, ge=2)
    """Subjects that the study of variance runs again."""


class Repository(Settings):
    git: str | None = None
    """A plain git repository: a URL, or a path from the agent's folder."""
    github: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")
    """A GitHub repository, as `owner/name`."""
    base: str = "main"
    """The branch whose prompt is the baseline."""
    path: str | None = None
    """The prompt's path in the repository. Default: its path in your checkout."""
    rubric_path: str | None = None
    """The rubric's path in the repository. Default: its path in your checkout."""
    api_url: str = "https://api.github.com"
    token_env: str = Field("GITHUB_TOKEN", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the GitHub token."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if (self.git is None) == (self.github is None):
            raise ValueError("give exactly one of git and github")
        if re.match(r"https?://[^/]*@", self.git or ""):
            raise ValueError("take the credentials out of the URL; use a git credential helper")
        return self


class AgentConfig(Settings):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=64)
    """Names the agent's assets, jobs and stored rows."""
    prompt: str = "prompt.md"
    rubric: str = "rubric.yaml"
    traces: list[str] = ["traces"]
    """Files, folders or glob patterns that hold traces."""
    inputs: str | None = None
    """For an agent with no logs yet: a file of inputs, which the agent is run on to make traces."""
    since: date = date(2024, 1, 1)
    """The first week that is observed. A biweekly cadence counts weeks from it."""
    cadence: Cadence = "weekly"
    cron: str | None = None
    """When to tick, in UTC. Default: 06:00 on Mondays, or on the first of the month."""
    models: Models = Models()
    runner: Runner = Runner()
    judge: Judging = Judging()
    budget: Budget = Budget()
    search: Search = Search()
    gate: Gate = Gate()
    calibration: Calibration = Calibration()
    repository: Repository | None = None
    """Where proposals go. With none, they are written as files."""

    @field_validator("traces", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _one_alone(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


@dataclass(frozen=True)
class Agent:
    folder: Path
    config: AgentConfig
    rubric: Rubric
    output_schema: dict[str, Any] | None

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def prompt_file(self) -> Path:
        return self.folder / self.config.prompt

    @property
    def rubric_file(self) -> Path:
        return self.folder / self.config.rubric

    @property
    def first_week(self) -> date:
        return week_of(self.config.since)


def load_agent(folder: Path, model: str | None = None, api_base: str | None = None) -> Agent:
    """Reads an agent's folder. `model` and `api_base` override those of every role."""
    folder = folder.resolve()
    if not (folder / "agent.yaml").is_file():
        raise RsiError(f"{folder} has no agent.yaml. Start one with `rsi init {folder}`.")
    config = load_yaml(folder / "agent.yaml", AgentConfig)
    roles = {str(role): _overridden(config.models.of(role), model, api_base) for role in ROLES}
    config = config.model_copy(update={"models": config.models.model_copy(update=roles)})
    schema = config.runner.output_schema
    rubric = load_yaml(folder / config.rubric, Rubric)
    return Agent(folder, config, rubric, _load_schema(folder / schema) if schema else None)


def _overridden(model: Model, name: str | None, api_base: str | None) -> Model:
    if name and name != model.name:
        # The address, key and price belonged to the other model.
        model = Model(name=name, max_tokens=model.max_tokens, timeout_seconds=model.timeout_seconds)
    return model.model_copy(update={"api_base": api_base}) if api_base else model


def _load_schema(path: Path) -> dict[str, Any]:
    try:
        schema = json.loads(read_text(path))
        jsonschema.Draft202012Validator.check_schema(schema)
    except (ValueError, jsonschema.SchemaError) as error:
        raise RsiError(f"{path} is not a JSON Schema: {str(error).splitlines()[0]}") from error
    return schema
