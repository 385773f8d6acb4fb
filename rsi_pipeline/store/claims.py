"""Tells an agent that has a new name from a new agent."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.store import agents
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.rename import Renaming
from rsi_pipeline.store.rounds import Rounds


def former_names(database: Database, agent: Agent, on_disk: Callable[[], str]) -> list[str]:
    """Those that ran in its folder, or with its prompt in a folder that is gone."""
    prompt = None
    with suppress(RsiError):
        prompt = on_disk()

    def has_moved_here(name: str, folder: Path) -> bool:
        had = [baseline.prompt for baseline in Rounds(database, name).baselines()]
        return prompt in had and not (folder / "agent.yaml").is_file()

    return [
        name
        for name, folder in agents.folders(database).items()
        if name != agent.name and (folder == agent.folder or has_moved_here(name, folder))
        if Renaming(database, name).tables_in_use()
    ]


def claim_name(database: Database, agent: Agent, on_disk: Callable[[], str]) -> None:
    """Refuses a name that another folder has, and an agent that was renamed by hand.

    A fresh start under a new name would pay for all again, and bring back erased subjects.
    """
    if (other := agents.folders(database).get(agent.name)) == agent.folder:
        return
    if other is None and (former := former_names(database, agent, on_disk)):
        raise RsiError(
            f"{agent.name} is new to the store, and seems to be {' or '.join(former)} under "
            f"another name. Run `rsi rename DIR --agent {former[0]}` to carry its traces, reviews "
            "and proposals over, or `rsi rename DIR --new-agent` to start with none."
        )
    if is_in_use(agent.name, other):
        raise RsiError(
            f"The store at {database.place} has an agent named {agent.name} already, in {other}. "
            "Change `name` in agent.yaml, or set RSI_HOME to another folder."
        )
    agents.register(database, agent.name, agent.folder)


def is_in_use(name: str, folder: Path | None) -> bool:
    return bool(folder and (folder / "agent.yaml").is_file() and load_config(folder).name == name)
