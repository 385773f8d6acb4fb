"""Which agents this store knows, and where their folders are."""

from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.store.database import Database, open_database
from rsi_pipeline.store.tables import agents


def register(database: Database, name: str, folder: Path) -> None:
    database.put(agents, [{"agent": name, "folder": str(folder)}])


def folders(database: Database) -> dict[str, Path]:
    rows = database.read(sa.select(agents.c.agent, agents.c.folder).order_by(agents.c.agent))
    return {name: Path(folder) for name, folder in rows}


def known_folders() -> list[Path]:
    """The agents that have run with this store, and whose folders are still there."""
    with closing(open_database(rsi_home())) as database:
        return [f for f in folders(database).values() if (f / "agent.yaml").is_file()]
