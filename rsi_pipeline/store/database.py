"""Opens the store, brings its schema up to date, and writes rows idempotently."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from rsi_pipeline.errors import RsiError
from rsi_pipeline.locks import exclusively
from rsi_pipeline.settings import database_url

Row = Mapping[str, Any]
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals, whatever the store


def migrations(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rsi_pipeline.store:migrations")
    return config


class Database:
    def __init__(self, home: Path, url: str | None = None) -> None:
        default = sa.URL.create("sqlite", database=str(home / "rsi.db"))
        try:
            address = sa.make_url(database_url(url)) if url else default
            on_sqlite = address.get_backend_name() == "sqlite"
            waits = {"timeout": 120} if on_sqlite else {}
            self.engine = sa.create_engine(address, connect_args=waits, hide_parameters=True)
        except (sa.exc.ArgumentError, ValueError):
            raise RsiError("RSI_DATABASE_URL is not a SQLite or Postgres URL.") from None
        self._insert = sqlite.insert if on_sqlite else postgresql.insert
        one_process = exclusively(home / "locks/migrate", "the store")
        with _MIGRATING, one_process, self.transaction() as connection:
            if on_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # readers never block
                connection.exec_driver_sql("BEGIN")  # the driver leaves DDL out of transactions
            try:
                command.upgrade(migrations(connection), "head")
            except CommandError as error:
                raise RsiError("A newer rsi-pipeline wrote this store. Upgrade it.") from error

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except sa.exc.DatabaseError as error:
            raise RsiError(
                f"The store at {self.engine.url} failed: {error.orig}. "
                "Check the disk, RSI_HOME and RSI_DATABASE_URL."
            ) from error

    def read(self, query: sa.Executable) -> Sequence[Any]:
        with self.transaction() as connection:
            return connection.execute(query).all()

    def write(self, statement: sa.Executable, rows: Sequence[Row] | None = None) -> None:
        with self.transaction() as connection:
            connection.execute(statement, rows)

    def add(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Leaves alone the rows that are there."""
        if rows:
            self.write(self.adding(table), rows)

    def adding(self, table: sa.Table) -> sa.Executable:
        return self._insert(table).on_conflict_do_nothing()

    def put(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Replaces the given columns of the rows that are there."""
        if rows:
            insert, keys = self._insert(table), table.primary_key.columns
            changes = {name: insert.excluded[name] for name in rows[0] if name not in keys}
            self.write(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


class AgentRows:
    """The part of the store that belongs to one agent."""

    def __init__(self, database: Database, agent: str) -> None:
        self.db, self.agent = database, agent

    def select(self, table: sa.Table, *columns: Any) -> sa.Select:
        return sa.select(*columns or [table.c.body]).where(table.c.agent == self.agent)

    def bodies(self, query: sa.Select) -> list[Any]:
        return [row[0] for row in self.db.read(query)]

    def row(self, record: Any, *columns: str, **more: Any) -> Row:
        named = {column: getattr(record, column) for column in columns}
        return {"agent": self.agent, "body": record.model_dump(mode="json"), **named, **more}
