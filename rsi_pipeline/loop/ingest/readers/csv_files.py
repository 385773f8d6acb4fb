"""CSV, however a spreadsheet saved it."""

import csv
import io
import re
from itertools import count, zip_longest
from pathlib import Path

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_data, one_line
from rsi_pipeline.config.settings import UTF_8, decoded
from rsi_pipeline.loop.ingest.readers.text_files import (
    MAX_ROW_CHARACTERS,
    NAME_THE_ENCODING,
    Rows,
    whole,
)


class NoHeader(BadFile):
    def __init__(self, path: Path, column: str, first_row: str) -> None:
        self.found = f"{path} has no column named {column}; it begins '{one_line(first_row, 300)}'."
        super().__init__(f"{self.found} Name the columns in a first row.")


def csv_rows(path: Path, *columns: str, size: int | None = None, encoding: str = UTF_8) -> Rows:
    for number, row in csv_cells(path, *columns, size=size, encoding=encoding):
        if isinstance(row, dict):
            row = {name: as_data(cell) for name, cell in row.items() if cell is not None}
        yield number, row


def _to_a_whole_character(data: bytes) -> bytes:
    """A file that is still being written may end inside a character of UTF-8."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data" and not data[: error.start].isascii():
            return data[: error.start]
    return data


def csv_cells(
    path: Path, *columns: str, by_line: bool = True, size: int | None = None, encoding: str = UTF_8
) -> Rows:
    """The header is the first row with one of `columns`, and the delimiter is what borders it.

    A short row is padded with None. Without `by_line`, rows are numbered as in a spreadsheet.
    """
    data = _to_a_whole_character(whole(path, size)) if encoding == UTF_8 else whole(path, size)
    text = decoded(data, path, encoding, NAME_THE_ENCODING)
    if not text.strip():
        return
    cell = f'[ "]*(?:{"|".join(map(re.escape, columns))})[ "]*'
    found = re.search(
        rf"([,;\t|]){cell}(?:\1|\r|$)|(?:^|\r){cell}([,;\t|]|\r|$)",
        text[:100_000],
        re.IGNORECASE | re.MULTILINE,
    )
    if not found:
        raise NoHeader(path, columns[0], text.lstrip().splitlines()[0])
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
            cause = f"its quotes do not match, up to line {reader.line_num}: {error}"
            yield number, ValueError(cause)
            continue
        names = [cell.strip().lower() for cell in cells]
        if not header or names == header:
            header = names if set(columns) & set(names) else []
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise BadFile(f"{path}, row {number}: two columns are named {twice[0]}.")
        elif any(names[len(header) :]):
            yield number, ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
        elif any(names):
            yield number, dict(zip_longest(header, cells[: len(header)]))
