"""Copies a SQLite store to Postgres: all of it, or nothing."""

import sqlalchemy as sa

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import bar
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.store import tables
from rsi_pipeline.store.database import Database, open_database, postgres_url

BATCH = 500
# Merely starting the services writes to these tables, so the target may have rows in them.
INCIDENTAL = (tables.agents, tables.marks, tables.paces, tables.summaries)


def move_to_postgres() -> dict[str, int]:
    """Gives the number of rows copied, by table."""
    home = rsi_home()
    if not (home / "rsi.db").is_file():
        raise RsiError(f"{home} holds no SQLite store. Set RSI_HOME to the folder with rsi.db.")
    if not postgres_url():
        raise RsiError("There is nowhere to move to. Set RSI_DATABASE_URL to a Postgres URL.")
    source, target, copied = Database(home), open_database(home), {}
    with source.transaction() as old, target.transaction() as new:
        old.exec_driver_sql("BEGIN IMMEDIATE")  # so that nothing is written behind the copy
        for table in tables.metadata.sorted_tables:
            size = sa.select(sa.func.count()).select_from(table)
            if table in INCIDENTAL:
                new.execute(table.delete())
            if new.scalar(size):
                raise RsiError(
                    f"The store at {target.place} has {table.name} already, so nothing was moved. "
                    "Set RSI_DATABASE_URL to an empty database."
                )
            copied[table.name] = old.scalar(size) or 0
            with bar(table.name, copied[table.name]) as progress:
                for rows in old.execute(table.select()).mappings().partitions(BATCH):
                    new.execute(table.insert(), list(map(dict, rows)))
                    progress.update(len(rows))
            if (number := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, number.name)
                new.execute(sa.select(sa.func.setval(sequence, sa.func.max(number))))
    return copied
