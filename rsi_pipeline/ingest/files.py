"""Finds trace files and reads them, row by row."""

import csv
import glob
import io
import json
import re
from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rsi_pipeline.errors import BadFile
from rsi_pipeline.ingest.rows import to_trace
from rsi_pipeline.records import BadRow, Trace
from rsi_pipeline.settings import explain, read_text
from rsi_pipeline.text import as_data

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
MAX_ROW_CHARACTERS = 32_000_000
MAX_WHOLE_FILE_BYTES = 512_000_000  # JSON and CSV are held in memory; JSON Lines is not
ID_TAKEN = "its id belongs to another trace, with a different input or output"

Rows = Iterator[tuple[int, Any]]  # a row's number, and its value or the error that it gave


def find_files(folder: Path, patterns: list[str]) -> list[Path]:
    found: set[Path] = set()
    for pattern in patterns:
        wanted = str(Path(pattern).expanduser())
        for name in glob.glob(wanted, root_dir=folder, recursive=True):  # noqa: PTH207
            found.update(files_in(folder / name))
    return sorted(path for path in found if path.is_file())


def files_in(path: Path) -> list[Path]:
    inside = (p for p in path.rglob("[!.~]*") if p.suffix.lower() in SUFFIXES and p.is_file())
    return sorted(inside) if path.is_dir() else [path]


def read_file(path: Path, *, need_output: bool = True) -> Iterator[tuple[int, Trace | BadRow]]:
    """Raises BadFile where no row of the file can be told from the next."""
    try:
        is_table = path.suffix.lower() in (".csv", ".tsv")
        for number, row in csv_rows(path, "input") if is_table else _json(path):
            try:
                if isinstance(row, Exception):
                    raise row
                yield number, to_trace(row, need_output=need_output)
            except (ValueError, RecursionError) as error:
                yield number, BadRow(file=str(path), row=number, cause=_cause(error))
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise BadFile(f"{path} is not text. Save it as UTF-8.") from error


def read_files(paths: list[Path]) -> tuple[list[Trace], list[BadRow]]:
    """As an import would read them: a bad file is set aside, and the rest goes on."""
    traces: dict[str, Trace] = {}
    bad = []
    for path in paths:
        try:
            for number, row in read_file(path):
                if isinstance(row, BadRow):
                    bad.append(row)
                    continue
                first = traces.setdefault(row.id, row)
                if (first.input, first.output) != (row.input, row.output):
                    bad.append(BadRow(file=str(path), row=number, cause=ID_TAKEN))
        except BadFile as error:
            bad.append(BadRow(file=str(path), row=None, cause=str(error)))
    return list(traces.values()), bad


def _cause(error: Exception) -> str:
    match error:
        case json.JSONDecodeError():
            return f"invalid JSON at column {error.colno}: {error.msg}"
        case UnicodeError():
            return "it holds text that is not valid UTF-8; save the file as UTF-8"
        case RecursionError():
            return "it is nested too deeply"
        case ValidationError():
            return explain(error)
    return str(error)


def _json(path: Path) -> Rows:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        first = file.read(4096).lstrip().partition("\n")[0].strip()
        file.seek(0)
        named_lines = path.suffix.lower() in (".jsonl", ".ndjson")
        one_a_line = first.startswith("{") and (named_lines or isinstance(as_data(first), dict))
        if one_a_line or (named_lines and not first.startswith("[")):
            yield from _json_lines(file)
            return
        _refuse_if_large(path)
        text = file.read()
    try:
        document = json.loads(text) if text.strip() else []
    except json.JSONDecodeError as error:
        if not (named_lines or error.msg == "Extra data"):
            raise BadFile(f"{path}, line {error.lineno}: {_cause(error)}. Mend it.") from error
        yield from _json_lines(io.StringIO(text))
    except (RecursionError, ValueError) as error:
        raise BadFile(f"{path}: {_cause(error)}.") from error
    else:
        yield from enumerate(document if isinstance(document, list) else [document], 1)


def _json_lines(file: io.TextIOBase) -> Rows:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS:
            while line and not line.endswith("\n"):
                line = file.readline(MAX_ROW_CHARACTERS)
            yield number, ValueError(f"it is longer than {MAX_ROW_CHARACTERS:,} characters")
        elif line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                yield number, error


def csv_rows(path: Path, column: str) -> Rows:
    for number, row in csv_cells(path, column):
        if isinstance(row, dict):
            row = {name: as_data(cell) for name, cell in row.items() if cell is not None}
        yield number, row


def csv_cells(path: Path, column: str, *, by_line: bool = True) -> Rows:
    """The header is found by `column`, which also gives the delimiter away. None pads a row.

    Rows are numbered by their first line, or else as a spreadsheet numbers them.
    """
    _refuse_if_large(path)
    text = read_text(path)
    if not text.strip():
        return
    cell = f'[ "]*{re.escape(column)}[ "]*'
    found = re.search(
        rf"([,;\t|]){cell}(?:\1|\r|$)|(?:^|\r){cell}([,;\t|]|\r|$)",
        text[:100_000],
        re.IGNORECASE | re.MULTILINE,
    )
    if not found:
        raise BadFile(f"{path} has no column named {column}. Name the columns in a first row.")
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    delimiter = (found[1] or found[2]).strip("\r") or ","
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    for position in count(1):
        number = reader.line_num + 1 if by_line else position
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield (
                number,
                ValueError(f"its quotes do not match, up to line {reader.line_num}: {error}"),
            )
            continue
        names = [cell.strip().lower() for cell in cells]
        if not header or names == header:
            header = names if column in names else []
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise BadFile(f"{path}, row {number}: two columns are named {twice[0]}.")
        elif any(names[len(header) :]):
            yield number, ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
        elif any(names):
            yield number, dict(zip_longest(header, cells[: len(header)]))


def _refuse_if_large(path: Path) -> None:
    if path.stat().st_size > MAX_WHOLE_FILE_BYTES:
        limit = MAX_WHOLE_FILE_BYTES // 10**6
        raise BadFile(f"{path} is over {limit} MB. Split it, or save it as JSON Lines.")
