"""Which agents this store knows, and where their folders are."""

from pathlib import Path

import sqlalchemy as sa

from rsi_pipeline.store.database import Database
from rsi_pipeline.store.tables import agents


def register(database: Database, name: str, folder: Path) -> None:
    database.put(agents, [{"agent": name, "folder": str(folder)}])


def folders(database: Database) -> dict[str, Path]:
    rows = database.read(sa.select(agents.c.agent, agents.c.folder).order_by(agents.c.agent))
    return {name: Path(folder) for name, folder in rows}
