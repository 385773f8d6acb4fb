"""Which agents this store knows, where their folders are, and whether one was renamed."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.store.database import Database, open_database
from rsi_pipeline.store.rename import Renaming
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.store.tables import agents


def register(database: Database, name: str, folder: Path) -> None:
    database.put(agents, [{"agent": name, "folder": str(folder)}])


def folders(database: Database) -> dict[str, Path]:
    rows = database.read(sa.select(agents.c.agent, agents.c.folder).order_by(agents.c.agent))
    return {name: Path(folder) for name, folder in rows}


def known_folders() -> list[Path]:
    """The agents that have run with this store, and whose folders are still there."""
    with open_database() as database:
        return [f for f in folders(database).values() if (f / "agent.yaml").is_file()]


def former_names(database: Database, agent: Agent, on_disk: Callable[[], str]) -> list[str]:
    """The names that ran in this agent's folder, or with its prompt in a folder that is gone."""
    prompt = None
    with suppress(RsiError):
        prompt = on_disk()

    def has_moved_here(name: str, folder: Path) -> bool:
        had = [baseline.prompt for baseline in Rounds(database, name).baselines()]
        return prompt in had and not (folder / "agent.yaml").is_file()

    return [
        name
        for name, folder in folders(database).items()
        if name != agent.name and (folder == agent.folder or has_moved_here(name, folder))
        if Renaming(database, name).tables_in_use()
    ]


def claim_name(database: Database, agent: Agent, on_disk: Callable[[], str]) -> None:
    """Refuses a name that another folder has, and an agent that was renamed by hand.

    Starting afresh under a new name would repeat every paid call, and import erased subjects.
    """
    if (other := folders(database).get(agent.name)) == agent.folder:
        return
    if other and agent.checkout and _is_a_clone(agent, other):
        return  # a job in CI must not move the pipeline's agent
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
    register(database, agent.name, agent.folder)


def _is_a_clone(agent: Agent, other: Path) -> bool:
    """Whether the other folder may be this one in another clone, here or on another machine."""

    def place(folder: Path) -> list[str | None]:
        asked = ("rev-list", "--max-parents=0", "HEAD"), ("rev-parse", "--show-prefix")
        return [git(folder, *each, check=False) for each in asked]

    return not is_in_use(agent.name, other) or place(other) == place(agent.folder)


def is_in_use(name: str, folder: Path | None) -> bool:
    return bool(folder and (folder / "agent.yaml").is_file() and load_config(folder).name == name)
