"""Finds the agents, and makes one set of definitions for each."""

import os
import warnings
from pathlib import Path

import dagster as dg

from rsi_pipeline.config import Agent, load_agent
from rsi_pipeline.defs import automation, improve, observe, publish, sessions
from rsi_pipeline.errors import RsiError
from rsi_pipeline.workflow.session import known_folders


def find_agents() -> list[Agent]:
    """The folders in $RSI_AGENTS. Without it, those at hand and those that have run before."""
    folders = [Path(name) for name in os.environ.get("RSI_AGENTS", "").split(os.pathsep) if name]
    if not folders:
        files = [*Path().glob("agent.yaml"), *sorted(Path().glob("agents/*/agent.yaml"))]
        folders = [*known_folders(), *(file.parent for file in files)]
    agents: dict[str, Agent] = {}
    for agent in map(load_agent, folders):
        first = agents.setdefault(agent.name, agent)
        if first.folder != agent.folder and os.environ.get("RSI_AGENTS"):
            raise RsiError(f"{first.folder} and {agent.folder} have the same `name`. Change one.")
    return list(agents.values())


def definitions_for(agents: list[Agent]) -> dg.Definitions:
    warnings.filterwarnings("ignore", category=dg.BetaWarning)  # nothing that a user can act on
    # The steps of a run share one process, and so one local model and one budget.
    shared = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(shared, *map(_definitions, agents))


def _definitions(agent: Agent) -> dg.Definitions:
    observing = observe.assets(agent)
    improving = improve.assets(agent, after=observing[-1])
    observe_job = dg.define_asset_job(
        f"{agent.name}_observe", observing, description="Scores and diagnoses weeks of traces."
    )
    improve_job = dg.define_asset_job(
        f"{agent.name}_improve", improving, description="One round: from issues to a verdict."
    )
    publish_job = publish.job(agent)
    return dg.Definitions(
        assets=[*observing, *improving],
        jobs=[observe_job, improve_job, publish_job],
        schedules=automation.schedules(agent, observe_job),
        sensors=[
            automation.improve_sensor(agent, observe_job, improve_job),
            automation.publish_sensor(agent, publish_job),
        ],
        resources={sessions.key(agent): sessions.resource(agent)},
    )
