"""Finds trace files and reads them, row by row."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from rsi_pipeline.errors import BadFile
from rsi_pipeline.ingest.assembly.trace import assemble
from rsi_pipeline.ingest.csv_files import NoHeader, csv_rows
from rsi_pipeline.ingest.formats import spans_in, unwrapped
from rsi_pipeline.ingest.json_files import json_rows
from rsi_pipeline.ingest.opening import Rows, suffix_of
from rsi_pipeline.ingest.rows import HOW_TO_MAP, mapped, to_trace
from rsi_pipeline.ingest.span import Span
from rsi_pipeline.ingest.tables import parquet_rows, query_rows
from rsi_pipeline.ingest.values import MISSHAPEN, cause_of
from rsi_pipeline.records import BadRow, Trace

# Not .sql: a query is run only where a person names its file.
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
COLUMNS = ("input", "inputs", "messages", "attributes", "trace_id", "traceid", "context.trace_id")
ID_TAKEN = "its id belongs to another trace, with a different input or output"
NO_RUN = "holds spans, and none of a model call, a tool call or an input. Export the agent's spans."

Fields = Mapping[Any, str]
Read = Trace | Span | BadRow


def find_files(folder: Path, patterns: list[str]) -> list[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        wanted = str(Path(pattern).expanduser())
        for name in glob.glob(wanted, root_dir=folder, recursive=True):  # noqa: PTH207
            if not is_query(Path(name)) or is_query(Path(pattern)):
                found.update(files_in(folder / name))
    return sorted(path for path in found if path.is_file())


def files_in(path: Path) -> list[Path]:
    inside = (p for p in path.rglob("[!.~]*") if suffix_of(p) in SUFFIXES and p.is_file())
    return sorted(inside) if path.is_dir() else [path]


def is_query(path: Path) -> bool:
    return path.suffix.lower() == ".sql"


def read_file(
    path: Path, fields: Fields | None = None, *, need_output: bool = True
) -> Iterator[tuple[int, Read]]:
    """Raises BadFile where no row of the file can be told from the next."""
    try:
        for number, row in _rows(path, fields or {}):
            for item in _read_row(row, fields, need_output=need_output):
                if isinstance(item, Exception):
                    yield number, BadRow(file=str(path), row=number, cause=cause_of(item))
                else:
                    yield number, item
    except MemoryError:
        raise BadFile(f"{path} does not fit in memory. Save it as JSON Lines.") from None
    except NoHeader as error:
        raise BadFile(f"{error.found} {HOW_TO_MAP}.") from error
    except MISSHAPEN as error:
        raise BadFile(f"{path}: {cause_of(error)}.") from error


def read_rows(source: str, rows: Iterable[Any]) -> Iterator[tuple[None, Read]]:
    """For those that come from no file, and have no number."""
    for item in (item for row in rows for item in _read_row(row)):
        if isinstance(item, Exception):
            yield None, BadRow(file=source, row=None, cause=f"{source}: {cause_of(item)}")
        else:
            yield None, item


def _read_row(
    given: Any, fields: Fields | None = None, *, need_output: bool = True
) -> Iterator[Trace | Span | Exception]:
    try:
        if isinstance(given, Exception):
            raise given
        rows = list(unwrapped(given)) if mapped(given, fields or {}) is given else [given]
    except MISSHAPEN as error:
        yield error
        return
    for row in rows:
        try:
            if spans := spans_in(row):
                yield from spans
            else:
                yield to_trace(mapped(row, fields or {}), need_output=need_output)
        except MISSHAPEN as error:
            yield error


def read_files(paths: list[Path], fields: Fields | None = None) -> tuple[list[Trace], list[BadRow]]:
    bad: list[BadRow] = []
    return list(each_trace(paths, fields, bad)), bad


def each_trace(paths: list[Path], fields: Fields | None, bad: list[BadRow]) -> Iterator[Trace]:
    """As an import would read them: what is bad is added to `bad`, and the rest goes on.

    A run's spans may lie anywhere, so from the first span on, all is held until the end.
    """
    contents: dict[str, str] = {}
    held: dict[str, Trace | None] = {}
    runs: dict[str, list[Span]] = defaultdict(list)
    starts: dict[str, tuple[str, int]] = {}
    for path in paths:
        try:
            for number, row in read_file(path, fields):
                if isinstance(row, BadRow):
                    bad.append(row)
                elif isinstance(row, Span):
                    runs[row.trace_id].append(row)
                    held.setdefault(row.trace_id)
                    starts.setdefault(row.trace_id, (str(path), number))
                elif row.id not in contents:
                    contents[row.id] = row.content
                    if runs:
                        held[row.id] = row
                    else:
                        yield row
                elif contents[row.id] != row.content:
                    bad.append(BadRow(file=str(path), row=number, cause=ID_TAKEN))
        except BadFile as error:
            bad.append(BadRow(file=str(path), row=None, cause=str(error)))
    for trace_id, spans in runs.items():
        if isinstance(made := run_of(spans, *starts[trace_id]), BadRow):
            bad.append(made)
        elif trace_id not in contents:
            held[trace_id] = made
    if runs and not (contents or any(held.values()) or bad):
        file, _ = next(iter(starts.values()))
        bad.append(BadRow(file=file, row=None, cause=f"{file} {NO_RUN}"))
    yield from filter(None, held.values())


def require_some(traces: Sized, bad_rows: list[BadRow]) -> None:
    if bad_rows and not traces:
        first = str(bad_rows[0]).rstrip(".")
        raise BadFile(f"No row could be read. The first fault of {len(bad_rows):,}: {first}.")


def run_of(spans: Iterable[Span], source: str, row: int | None) -> Trace | BadRow | None:
    spans = list(spans)
    try:
        return assemble(spans)
    except MISSHAPEN as error:
        cause = f"trace {spans[0].trace_id}: {cause_of(error)}"
        return BadRow(file=source, row=row, cause=cause if row else f"{source}, {cause}")


def _rows(path: Path, fields: Fields) -> Rows:
    if suffix_of(path) in (".csv", ".tsv"):
        own = [name.lower() for place in fields.values() for name in (place, place.split(".")[0])]
        return csv_rows(path, *own, *COLUMNS)
    if suffix_of(path) == ".parquet":
        return parquet_rows(path)
    return query_rows(path) if is_query(path) else json_rows(path)
