"""Opens the store, brings its schema up to date, and writes rows idempotently."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from more_itertools import chunked
from sqlalchemy.dialects import postgresql, sqlite

from rsi_pipeline._util.errors import RsiError, StorageFailed
from rsi_pipeline._util.locks import exclusively, wait_for
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.home import make_private, rsi_home
from rsi_pipeline.config.settings import database_url
from rsi_pipeline.core.records import Record

Row = Mapping[str, Any]
R = TypeVar("R", bound=Record)
MOST_PARAMETERS = 10_000  # SQLite takes 32,766 in a query
NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals, whatever the store


def _without_nul(value: Any) -> str:
    """JSON without NUL. Postgres would store it, and then fail to read any key of the document."""
    text = json.dumps(value)
    return NUL.sub(r"\1\\ufffd", text) if "\\u0000" in text else text


ENGINES: dict[str, dict[str, Any]] = {
    "sqlite": {"connect_args": {"timeout": 120}, "pool_timeout": 600},
    "postgresql": {
        # Keep-alives free the locks of a machine that has vanished, within minutes.
        "connect_args": {"connect_timeout": 20, "options": "-c tcp_keepalives_idle=60"},
        "json_serializer": _without_nul,
        "max_overflow": 0,
        "pool_timeout": 600,
    },
}


def migrations(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rsi_pipeline.store:migrations")
    return config


def _for_large_stores(connection: Any, _: object) -> None:
    """Enlarges SQLite's cache: ids are random, so each batch touches pages all over an index."""
    connection.executescript("PRAGMA cache_size = -128000; PRAGMA wal_autocheckpoint = 50000")


class Database(AbstractContextManager["Database"]):
    def __init__(self, home: Path, url: str | None = None) -> None:
        self._home, default = home, sa.URL.create("sqlite", database=str(home / "rsi.db"))
        try:
            address = sa.make_url(database_url(url)) if url else default
            backend = address.get_backend_name()
            # No pre-ping: a server that restarted has dropped this run's locks, so it must stop.
            self.engine = sa.create_engine(address, hide_parameters=True, **ENGINES[backend])
        except (sa.exc.ArgumentError, ValueError, KeyError):
            raise RsiError("RSI_DATABASE_URL is not a SQLite or Postgres URL.") from None
        except ImportError:
            advice = "Start it with postgresql://."
            raise RsiError(f"RSI_DATABASE_URL names a driver. {advice}") from None
        self.is_sqlite = backend == "sqlite"
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _for_large_stores)
        self.insert = sqlite.insert if self.is_sqlite else postgresql.insert
        with _MIGRATING, self.lock("migrate", "the store"), self.transaction() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # readers never block
                connection.exec_driver_sql("BEGIN")  # the driver leaves DDL out of transactions
            try:
                command.upgrade(migrations(connection), "head")
            except CommandError as error:
                raise RsiError(
                    f"A newer rsi-pipeline wrote the store at {self.place}, and this one leaves it "
                    "as it is. Upgrade rsi-pipeline here."
                ) from error
        make_private(home)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @property
    def place(self) -> str:
        return str(self.engine.url.set(query={}))  # with no password

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self._explained(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def lock(self, name: str, what: str) -> Iterator[None]:
        """A lock across processes and machines. It is freed if its holder dies."""
        if self.is_sqlite:
            with exclusively(self._home / "locks" / name, what):
                yield
            return
        attempt = sa.select(sa.func.pg_try_advisory_lock(int(digest("rsi", name, length=15), 16)))
        with self._explained(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.detach()  # so that closing it ends the session, and the lock
            wait_for(lambda: bool(connection.scalar(attempt)), what)
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise StorageFailed(f"The store at {self.place}", error.orig) from error

    def compact(self) -> None:
        """Rewrites the database's files, which hold deleted rows until then."""
        sweeps = ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"]
        sweeps = sweeps if self.is_sqlite else ["VACUUM (FULL, ANALYZE)"]
        with self._explained(), self.engine.connect() as connection:
            for sweep in sweeps:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(sweep)
                connection.commit()

    def read(self, query: sa.Executable) -> Sequence[Any]:
        with self.transaction() as connection:
            return connection.execute(query).all()

    def write(self, statement: sa.Executable, rows: Sequence[Row] | None = None) -> None:
        with self.transaction() as connection:
            connection.execute(statement, rows)

    def add(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Inserts the rows, and skips any whose key exists."""
        if rows:
            self.write(self.adding(table), rows)

    def adding(self, table: sa.Table) -> sa.Executable:
        return self.insert(table).on_conflict_do_nothing()

    def put(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Inserts the rows, and updates the given columns of any whose key exists."""
        if rows:
            self.write(self.putting(table, rows[0]), rows)

    def putting(self, table: sa.Table, columns: Iterable[str]) -> sa.Executable:
        insert, keys = self.insert(table), table.primary_key.columns
        changes = {name: insert.excluded[name] for name in columns if name not in keys}
        return insert.on_conflict_do_update(index_elements=keys, set_=changes)


class AgentRows:
    """The part of the store that belongs to one agent."""

    def __init__(self, database: Database, agent: str) -> None:
        self.db, self.agent = database, agent

    def owned(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Selects the agent's rows, with those under `NAME/judge` and `NAME/test`."""
        return table.c.agent.in_([self.agent, f"{self.agent}/judge", f"{self.agent}/test"])

    def select(self, table: sa.Table, *columns: Any) -> sa.Select:
        return sa.select(*columns or [table.c.body]).where(table.c.agent == self.agent)

    def update(self, table: sa.Table, *conditions: Any) -> sa.Update:
        return table.update().where(table.c.agent == self.agent, *conditions)

    def delete(self, table: sa.Table, *conditions: Any) -> sa.Delete:
        return table.delete().where(table.c.agent == self.agent, *conditions)

    def bodies(self, query: sa.Select) -> list[Any]:
        return [row[0] for row in self.db.read(query)]

    def records(self, kind: type[R], query: sa.Select) -> list[R]:
        return list(map(kind.model_validate, self.bodies(query)))

    def first(self, kind: type[R], query: sa.Select) -> R | None:
        return next(iter(self.records(kind, query.limit(1))), None)

    def among(self, query: sa.Select, column: Any, values: Iterable[Any]) -> list[Any]:
        parts = chunked(values, MOST_PARAMETERS)
        return [row for part in parts for row in self.db.read(query.where(column.in_(part)))]

    def rewrite(
        self, db: sa.Connection, table: sa.Table, change: Callable[[Any], Any], *conditions: Any
    ) -> int:
        """Applies `change` to the bodies of these rows. Returns how many it changed."""
        query = table.select().where(self.owned(table), *conditions)
        found = db.execute(query).mappings().all()
        if rows := [{**r, "body": new} for r in found if (new := change(r["body"])) != r["body"]]:
            db.execute(self.db.putting(table, ["body"]), rows)
        return len(rows)

    def row(self, record: Any, *columns: str, **more: Any) -> Row:
        named = {column: getattr(record, column) for column in columns}
        return {"agent": self.agent, "body": record.model_dump(mode="json"), **named, **more}


def postgres_url() -> str | None:
    url = os.environ.get("RSI_DATABASE_URL", "")
    return url if url.startswith("postgres") else None


def open_database(home: Path | None = None) -> Database:
    return Database(home or rsi_home(), os.environ.get("RSI_DATABASE_URL"))
