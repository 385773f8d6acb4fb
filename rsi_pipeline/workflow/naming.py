"""Tells an agent that has a new name from a new agent."""

from contextlib import suppress
from pathlib import Path

from rsi_pipeline.config import Agent, load_config
from rsi_pipeline.errors import RsiError
from rsi_pipeline.store import agents
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.renaming import Renaming
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.workflow import hosts


def former_names(database: Database, agent: Agent, home: Path) -> list[str]:
    """Those that ran in its folder, or with its prompt in a folder that is gone."""
    prompt = None
    with suppress(RsiError):
        prompt = hosts.of_prompts(agent, home, on_disk=True).baseline()

    def has_moved_here(name: str, folder: Path) -> bool:
        had = [baseline.prompt for baseline in Rounds(database, name).baselines()]
        return prompt in had and not (folder / "agent.yaml").is_file()

    return [
        name
        for name, folder in agents.folders(database).items()
        if name != agent.name and (folder == agent.folder or has_moved_here(name, folder))
        if Renaming(database, name).tables_in_use()
    ]


def require_new(database: Database, agent: Agent, home: Path) -> None:
    """A fresh start would pay for all again, propose twice, and bring back erased subjects."""
    if former := former_names(database, agent, home):
        raise RsiError(
            f"{agent.name} is new to the store, and seems to be {' or '.join(former)} under "
            f"another name. Run `rsi rename DIR --agent {former[0]}` to carry its traces, reviews "
            "and proposals over, or `rsi rename DIR --new-agent` to start with none."
        )


def is_in_use(name: str, folder: Path | None) -> bool:
    return bool(folder and (folder / "agent.yaml").is_file() and load_config(folder).name == name)
