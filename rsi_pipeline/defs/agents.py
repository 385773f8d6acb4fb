"""Finds the agents, and makes one set of definitions for each."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import dagster as dg

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import code_block, one_line
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import Agent, load_agent, unloaded_agent
from rsi_pipeline.core.weeks import Cadence
from rsi_pipeline.defs import (
    automation,
    calibrate,
    golden,
    improve,
    observe,
    retention,
    steps,
    timetable,
    triage,
    watchdog,
    workers,
)
from rsi_pipeline.defs.resources import Sessions
from rsi_pipeline.ops.alerts import last_known
from rsi_pipeline.store.agents import known_folders


def find_agents() -> tuple[list[Agent], dict[Path, str]]:
    """The agents in $RSI_AGENTS, or else those in this folder and those that have run before.

    Also gives the error of each folder that does not load, so that a typo stops only one agent.
    """
    folders = [Path(name) for name in os.environ.get("RSI_AGENTS", "").split(os.pathsep) if name]
    if not folders:
        files = [*Path().glob("agent.yaml"), *sorted(Path().glob("agents/*/agent.yaml"))]
        folders = [*known_folders(), *(file.parent for file in files)]
    agents: dict[str, Agent] = {}
    faults = {}
    for folder in dict.fromkeys(map(Path.resolve, folders)):
        try:
            agent = load_agent(folder)
            timetable.cron_of(agent)
        except RsiError as error:
            faults[folder] = str(error)
            continue
        first = agents.setdefault(agent.name, agent)
        if first.folder != agent.folder and os.environ.get("RSI_AGENTS"):
            raise RsiError(f"{first.folder} and {agent.folder} have the same `name`. Change one.")
    if faults and not agents:
        raise RsiError(next(iter(faults.values())))
    return list(agents.values()), faults


def agents_to_serve() -> tuple[list[Agent], dict[Path, str]]:
    agents, faults = find_agents()
    for fault in faults.values():
        say(f"Warning: This agent will not run: {one_line(fault, 1000)}")
    if not agents:
        raise RsiError("No agent was found here. Name its folder, or set RSI_AGENTS to it.")
    return agents, faults


def definitions_for(agents: list[Agent], faults: Mapping[Path, str] = {}) -> dg.Definitions:
    warnings.filterwarnings("ignore", category=dg.BetaWarning)  # nothing that a user can act on
    # Dagster loads this once, so an agent that is fixed later needs its sensors from the start.
    stand_ins = {each.name: each for each in map(_stand_in, faults) if each}
    agents = list((stand_ins | {agent.name: agent for agent in agents}).values())
    sessions = Sessions(folders={agent.name: str(agent.folder) for agent in agents})
    shared = {"sessions": sessions, "io_manager": workers.NoFiles()}
    return dg.Definitions.merge(
        dg.Definitions(executor=workers.executor(), resources=shared),
        *([_unloaded(faults)] if faults else []),
        *map(_definitions, agents),
        *(golden.definitions(agent) for agent in agents if agent.config.golden),
        *(triage.definitions(agent) for agent in agents if agent.config.has_triage),
        *(retention.definitions(agent) for agent in agents if agent.config.retention_weeks),
    )


def _stand_in(folder: Path) -> Agent | None:
    """Enough of a broken agent to define its jobs and sensors, which read its folder again."""
    try:
        config = load_config(folder).model_copy(update={"cron": None})
    except RsiError:
        return next(iter(last_known(folder)), None)
    return replace(unloaded_agent(folder, name=config.name), config=config)


def _unloaded(faults: Mapping[Path, str]) -> dg.Definitions:
    name = "agents_that_do_not_load"
    notice = dg.AssetSpec(name, description=code_block("\n".join(faults.values())))
    return dg.Definitions(assets=[notice], sensors=[watchdog.sensor(name, list(faults))])


def _definitions(agent: Agent) -> dg.Definitions:
    observing = observe.assets(agent)
    calibrating = calibrate.assets(agent, after=observing[-1])
    improving = improve.assets(agent, observing[-1], agreement := calibrating[0])
    job = partial(steps.asset_job, agent)
    observe_job = job("observe", observing, "Scores and diagnoses weeks of traces.")
    improve_job = job("improve", [agreement, *improving], "One round: from issues to a verdict.")
    calibrate_job = job("calibrate", calibrating, "Measures and corrects the judges.")
    publish_job = steps.job(agent, "publish", improve.propose)
    return dg.Definitions(
        assets=[*observing, *improving, *calibrating],
        jobs=[observe_job, improve_job, calibrate_job, publish_job],
        schedules=[
            *(automation.schedule(agent, observe_job, each) for each in get_args(Cadence)),
            calibrate.schedule(agent, calibrate_job),
        ],
        sensors=[
            automation.improve_sensor(agent, observe_job, improve_job),
            automation.publish_sensor(agent, publish_job),
            watchdog.sensor(agent.name, [agent.folder]),
            *automation.source_sensors(agent),
        ],
    )
