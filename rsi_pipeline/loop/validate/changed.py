"""The agent as a change would leave it, and what differs from the baseline."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.validate.checkouts import Branch
from rsi_pipeline.runners.program import Program


@dataclass(frozen=True)
class Changed:
    """The agent as it would be."""

    prompt: str
    program: Program
    start: Callable[[Agent], Program]  # runs an agent in new processes
    branch: Branch | None = None

    def has_other_model(self, program: Program) -> bool:
        return self.program.agent.config.models.agent != program.agent.config.models.agent

    def files(self, program: Program) -> list[str]:
        """The changed files, less those that are tested otherwise or that do not count."""
        if not self.branch:
            return []
        agent, known = program.agent, set[Path]()
        for each in (*agent.config.prompts.values(), *self.program.agent.config.prompts.values()):
            if not (each.file.endswith(".py") and agent.config.runner.is_own_agent):
                known.add(agent.code_folder / each.file)
        settings = "agent.yaml", agent.config.rubric, agent.config.runner.output_schema
        known |= {agent.code_folder / name for name in settings if name}
        names = {os.path.relpath(file, self.branch.before.root) for file in known}
        return [name for name in self.branch.files if name not in names]

    def has_other_settings(self, program: Program) -> bool:
        """Another model, runner or output schema."""
        old, new = program.agent, self.program.agent
        differs = (old.config.runner, old.output_schema) != (new.config.runner, new.output_schema)
        return differs or self.has_other_model(program)


def marking_files(agent: Agent, branch: Branch) -> list[str]:
    """The changed files that are the rubric or a grader, or that set the judge or the gate."""
    places = (g.function.rpartition(":")[0] for g in agent.rubric.graders if isinstance(g, Python))
    code = (place if place.endswith(".py") else f"{place.replace('.', '/')}.py" for place in places)
    rubric = branch.before.folder / agent.config.rubric
    files = [rubric, *(rubric.parent / name for name in code)]
    with suppress(RsiError):
        sides = (load_config(side.folder) for side in (branch.before, branch.after))
        old, new = ((c.rubric, c.fields, c.judge, c.gate, c.models.l1) for c in sides)
        files += [branch.before.folder / "agent.yaml"] * (old != new)
    names = {os.path.relpath(file, branch.before.root) for file in files}
    return [name for name in branch.files if name in names]
