"""Copies a SQLite store to Postgres."""

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.store import move
from rsi_pipeline.store.database import Database, open_database, postgres_url


def move_to_postgres() -> dict[str, int]:
    home = rsi_home()
    if not (home / "rsi.db").is_file():
        raise RsiError(f"{home} holds no SQLite store. Set RSI_HOME to the folder with rsi.db.")
    if not postgres_url():
        raise RsiError("There is nowhere to move to. Set RSI_DATABASE_URL to a Postgres URL.")
    return move.copy(Database(home), open_database(home))
