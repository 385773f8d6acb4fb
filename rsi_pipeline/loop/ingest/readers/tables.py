"""Typed rows: from a Parquet file, or from the query in a .sql file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_data, one_line
from rsi_pipeline.config.settings import database_url, read_text
from rsi_pipeline.loop.ingest.readers.text_files import MAX_ROW_CHARACTERS, Rows, opened

URL = "RSI_TRACES_URL"
BATCH = 500
READ_ONLY = {"sqlite": "PRAGMA query_only = ON", "postgresql": "SET TRANSACTION READ ONLY"}


def parquet_rows(path: Path) -> Rows:
    import pyarrow
    from pyarrow import parquet

    with opened(path) as file:
        try:
            table = parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            if any(g.total_byte_size > max(g.num_rows, 1) * MAX_ROW_CHARACTERS for g in groups):
                raise BadFile(
                    f"{path} has rows of over {MAX_ROW_CHARACTERS:,} bytes. Shorten them."
                )
            batches = table.iter_batches(BATCH)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            yield from _numbered({key: _unpadded(v) for key, v in row.items()} for row in rows)
        except MemoryError:  # ArrowMemoryError is an ArrowException too, and has another cause
            raise
        except (pyarrow.ArrowException, ValueError) as error:
            raise BadFile(f"{path} is not whole Parquet: {error} Export it again.") from error


def query_rows(path: Path) -> Rows:
    """Nothing is committed, whatever the database."""
    import sqlalchemy as sa

    if not os.environ.get(URL):
        raise BadFile(f"{path} is a query, and has no database. Set {URL} to its SQLAlchemy URL.")
    try:
        engine = sa.create_engine(database_url(os.environ[URL]), poolclass=sa.NullPool)
    except (sa.exc.ArgumentError, ValueError):
        raise BadFile(f"{path}: {URL} is not a SQLAlchemy URL. Mend it.") from None
    except ImportError as error:
        raise BadFile(f"{path}: {URL} needs the driver {error.name}. Install it.") from None
    try:
        with engine.connect() as connection:
            if statement := READ_ONLY.get(engine.name):
                connection.exec_driver_sql(statement)
            connection.execution_options(yield_per=BATCH, no_parameters=True)
            yield from _numbered(connection.exec_driver_sql(read_text(path)).mappings())
    except sa.exc.SQLAlchemyError as error:
        cause = one_line(str(getattr(error, "orig", error)))
        raise BadFile(f"{path} failed: {cause}. Check the query and {URL}.") from None


def _numbered(rows: Iterable[Mapping[Any, Any]]) -> Rows:
    for number, row in enumerate(rows, 1):
        plain = to_jsonable_python(dict(row), bytes_mode="hex", inf_nan_mode="null", fallback=str)
        yield number, {name: as_data(cell) for name, cell in plain.items()}


def _unpadded(value: Any) -> Any:
    """Parquet gives each object every key that any object in its column has."""
    if isinstance(value, dict):
        return {key: _unpadded(item) for key, item in value.items() if item is not None}
    return list(map(_unpadded, value)) if isinstance(value, list) else value
