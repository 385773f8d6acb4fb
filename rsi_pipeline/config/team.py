"""The team's own things: how their agent is run, its prompts, their repository and webhooks."""

import re
from typing import Any, Literal, Self, get_args

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from rsi_pipeline.config.settings import Address, Command, Settings, Shorthand, Variable
from rsi_pipeline.core.tool_calls import Mode

BRANCH_PREFIX = "rsi/"
Event = Literal["run_failed", "run_overdue", "budget_spent", "proposal"]


class Runner(Settings):
    """With none of `python`, `command` and `url`, the prompt is run on `models.agent`."""

    python: str | None = Field(None, pattern=r"^.+:[A-Za-z_][\w.]*$")
    """A function, as `file.py:name` or `module:name`."""
    interpreter: str | None = None
    """The Python that runs it. Default: the one that runs rsi."""
    command: Command | None = None
    """A program that reads a request on stdin and writes its answer to stdout."""
    url: Address | None = None
    """An endpoint that takes a request by POST."""
    token_env: Variable | None = None
    """The environment variable that holds the endpoint's bearer token."""
    tools: Mode | Literal["none"] | dict[str, Mode] | None = None
    """Whether tools give their recorded results, really run, are simulated, or do not exist. A
    mapping gives each tool its own mode. Your own agent is not run until this is set."""
    rerun: Literal["turns", "conversations"] | None = None
    """Whether single turns are sent again as they were logged, or whole conversations are held.
    Default: conversations if your own agent or a mode for the tools is set."""
    workspace: bool = False
    """Lay the input's `files` out in a temporary folder, and read back what the agent changed."""
    timeout_seconds: PositiveFloat = 120
    """For one run of the agent. Time spent waiting for `api_base` does not count."""
    concurrency: PositiveInt = 8
    """Runs of the agent at once."""
    version: str | int | None = None
    """Any label. A new one ends earlier reruns and evidence, as a change to the code does."""
    output_schema: str | None = None
    """A JSON Schema file that the agent's reply must satisfy."""
    temperature: float = Field(0, ge=0)
    """For the prompt on `models.agent`."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.python, self.command, self.url)) > 1:
            raise ValueError("give at most one of python, command and url")
        if self.workspace and not (self.python or self.command):
            raise ValueError("a workspace needs python or command: the folder is on this machine")
        if "live" in self.modes.values() and not self.has_code:
            raise ValueError("a live tool runs in your own code, so give python, command or url")
        return self

    @field_validator("tools", mode="before")
    @classmethod
    def _names_modes(cls, value: Any) -> Any:
        modes = list(value.values()) if isinstance(value, dict) else [value]
        if value not in (None, "none") and any(mode not in get_args(Mode) for mode in modes):
            raise ValueError("give replay, live, simulate or none, or a mode for each tool")
        return value

    @property
    def modes(self) -> dict[str, Mode]:
        """By a tool's name or a pattern. Empty if all tools are live, or all replayed."""
        if isinstance(self.tools, dict):
            return self.tools
        return {"*": "simulate"} if self.tools == "simulate" else {}

    @property
    def replays(self) -> bool:
        """Whether some tools may not run."""
        return self.tools not in (None, "none", "live")

    @property
    def by_turns(self) -> bool:
        return self.rerun == "turns" if self.rerun else not (self.has_code or self.replays)

    @property
    def has_code(self) -> bool:
        return bool(self.python or self.command or self.url)

    @property
    def is_own_agent(self) -> bool:
        return self.has_code and not self.by_turns


class Component(Shorthand):
    prompt: str
    """A text file, or one string of a YAML, JSON or Python file: `prompts.yaml#intake`."""
    spans: list[str] = []
    """The names of the spans or agents that it runs in, beside the component's own name."""
    path: str | None = None
    """The file's path in the repository. Default: its path in your checkout."""

    @property
    def file(self) -> str:
        return self.prompt.partition("#")[0] if self.key else self.prompt

    @property
    def key(self) -> str:
        found = re.fullmatch(r"[^#]+\.(?:ya?ml|json|py)#(.+)", self.prompt, re.IGNORECASE)
        return found[1] if found else ""


class Repository(Settings):
    git: str | None = None
    """A plain git repository: a URL, or a path from the agent's folder."""
    github: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")
    """A GitHub repository, as `owner/name`."""
    gitlab: str | None = Field(None, pattern=r"^[\w.-]+(/[\w.-]+)+$")
    """A GitLab project, as `group/name`."""
    base: str | None = None
    """The branch whose prompt is the baseline. Default: the repository's default branch."""
    branch_prefix: str = Field(BRANCH_PREFIX, pattern=r"^\w[\w/.-]*$")
    """How the name of each proposal's branch starts."""
    path: str | None = None
    """The prompt's path in the repository. Default: its path in your checkout."""
    rubric_path: str | None = None
    """The rubric's path in the repository. Default: its path in your checkout."""
    trace_text: bool = False
    """Whether a pull request shows answers before and after. Otherwise it links to them."""
    api_url: Address | None = None
    """Default: https://api.github.com, or https://gitlab.com/api/v4."""
    token_env: Variable | None = None
    """The environment variable that holds the token. Default: GITHUB_TOKEN, or GITLAB_TOKEN."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if sum(place is not None for place in (self.git, self.github, self.gitlab)) != 1:
            raise ValueError("give exactly one of git, github and gitlab")
        if re.match(r"https?://[^/]*@", self.git or ""):
            raise ValueError("take the credentials out of the URL; use a git credential helper")
        return self

    @property
    def token_variable(self) -> str:
        return self.token_env or ("GITLAB_TOKEN" if self.gitlab else "GITHUB_TOKEN")


class Alerts(Settings):
    webhook_env: Variable
    """The environment variable that holds an address to POST to."""
    events: list[Event] = list(get_args(Event))
    overdue_hours: PositiveFloat = 24
    """How long a run may take, and how late a tick may be."""
