"""An agent's folder: `agent.yaml` and the files that it names."""

import json
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import jsonschema

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.words import words
from rsi_pipeline.config import AgentConfig, load_config
from rsi_pipeline.config.settings import FieldName, load_yaml, read_text
from rsi_pipeline.core.records import PATH
from rsi_pipeline.core.tool_schemas import functions_in
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.loop.judge.rubric import Rubric


@dataclass(frozen=True)
class Checkout:
    """One commit of the agent's repository, in a temporary folder."""

    root: Path
    folder: Path  # the agent's
    work_tree: Path  # the user's own, which it must not run code from
    commit: str
    tree: str  # git's digest of its files
    python_path: str
    variables: list[str] | None = None  # if set, its code sees no others of the environment


@dataclass(frozen=True)
class Agent:
    folder: Path
    config: AgentConfig
    rubric: Rubric
    output_schema: dict[str, Any] | None
    checkout: Checkout | None = None

    @property
    def code_folder(self) -> Path:
        """Where its prompts, rubric and code are. Its traces are always in `folder`."""
        return self.checkout.folder if self.checkout else self.folder

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def rubric_file(self) -> Path:
        return self.code_folder / self.config.rubric

    @property
    def prompt_files(self) -> list[Path]:
        return [self.code_folder / prompt.file for prompt in self.config.prompts.values()]

    @cached_property
    def tools(self) -> list[dict[str, Any]]:
        """The schemas in the file that `tools` names."""
        if not self.config.tools:
            return []
        path = self.code_folder / self.config.tools
        try:
            listed = json.loads(read_text(path))
        except ValueError as error:
            raise RsiError(f"{path} is not JSON: {error}.") from None
        if not isinstance(listed, list):
            raise RsiError(f"{path} must hold a list of tools, as a request's `tools` does.")
        found = list(map(functions_in, listed))
        for number, functions in enumerate(found, 1):
            if None in functions or not functions:
                raise RsiError(f"{path}: tool {number} is no function with a name.")
        return [each for functions in found for each in functions if each]

    @property
    def fields(self) -> dict[FieldName, str]:
        return self.rubric.fields | self.config.fields

    @property
    def first_week(self) -> date:
        return week_of(self.config.since)

    def with_components(self, trace: Any) -> Any:
        """Names each part of a trace, or of a rerun's result, after its component."""
        if not (components := self.config.components):
            return trace

        def component(path: str) -> str:
            """The innermost span decides, since a supervisor's lies around the others."""
            for span in reversed(path.split(PATH)):
                for name, each in components.items():
                    if words(span) in map(words, [name, *each.spans]):
                        return name
            return path

        return trace.but(
            parts=[part.but(name=component(part.name)) for part in trace.parts],
            steps=[step.but(part=component(step.part)) for step in trace.steps],
        )


def load_agent(folder: Path, model: str | None = None, api_base: str | None = None) -> Agent:
    """Reads an agent's folder. `model` and `api_base` override those of every role."""
    folder = folder.resolve()
    config = load_config(folder, model, api_base)

    rubric = load_yaml(folder / config.rubric, Rubric)
    for dimension in rubric.dimensions:
        if dimension.component and dimension.component not in config.components:
            raise RsiError(
                f"{folder / config.rubric}: {dimension.name} judges the component "
                f"{dimension.component}, which agent.yaml lacks. Add it under `components`."
            )
    for cause in config.triage.causes.values() if config.triage else ():
        rubric.names(cause.dimension)  # raises for one that the rubric lacks
    return Agent(folder, config, rubric, schema_of(folder, config))


def unloaded_agent(folder: Path, **config: Any) -> Agent:
    """Stands in for an agent whose files cannot be read. It opens the store, but cannot run."""
    return Agent(folder, AgentConfig(**config), Rubric.model_construct(dimensions=[]), None)


def schema_of(folder: Path, config: AgentConfig) -> dict[str, Any] | None:
    if not config.runner.output_schema:
        return None
    path = folder / config.runner.output_schema
    try:
        schema = json.loads(read_text(path))
        jsonschema.Draft202012Validator.check_schema(schema)
    except (ValueError, jsonschema.SchemaError) as error:
        raise RsiError(f"{path} is not a JSON Schema: {str(error).splitlines()[0]}") from error
    return schema
