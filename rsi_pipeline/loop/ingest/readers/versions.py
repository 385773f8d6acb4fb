"""A row is another trace under other `fields`, and while it is half written."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from more_itertools import powerset

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_text, is_blank
from rsi_pipeline.config.settings import FieldName
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.ingest.readers.files import Fields, is_table, rows_of
from rsi_pipeline.loop.ingest.readers.rows import mapped, own_id, paths_in, to_trace
from rsi_pipeline.loop.ingest.readers.text_files import whole
from rsi_pipeline.loop.ingest.values import MISSHAPEN


class Version(NamedTuple):
    trace: Trace
    is_hashed: bool  # its id is a hash of the row, so no other row has it


def versions_of(given: Any, mappings: Iterable[Fields]) -> list[Version]:
    found = []
    for fields in mappings:
        with suppress(*MISSHAPEN):
            row = mapped(given, fields)
            found.append(Version(to_trace(row, need_output=False), not own_id(row)))
    return found


def nearby(fields: Fields, given: dict[str, Any]) -> Iterator[dict[str, str]]:
    """What `fields` may have been before an edit: fewer of them, or one that differs."""
    yield from map(dict, powerset(fields.items()))
    for path in paths_in(given):
        yield from ({**fields, name: path} for name in get_args(FieldName))


def cut_rows(
    path: Path, fields: Fields, encoding: str, sizes: Iterable[int]
) -> dict[int, list[Any]]:
    """By number, the last row of a table as it read when the file had each of these sizes.

    Only in CSV does the start of a row pass for a row.
    """
    found: dict[int, list[Any]] = {}
    for size in sizes if is_table(path) else ():
        with suppress(BadFile):
            data = whole(path, size + 1)
            if len(data) > size and not data[:size].endswith((b"\n", b"\n\0")):
                rows = [
                    row
                    for row in rows_of(path, fields, encoding, size)
                    if isinstance(row.item, Trace)
                ]
                ids = [row.item.id for row in rows if isinstance(row.item, Trace)]
                if ids and ids[-1] not in ids[:-1]:  # t12, cut to t1, is not the row t1
                    found.setdefault(rows[-1].number, []).append(rows[-1].given)
    return found


def is_start_of(cut: Trace, trace: Trace) -> bool:
    """Whether the first is what there was of the second before all of its output was written."""
    if cut.input != trace.input or cut.error or is_blank(trace.output):
        return False
    start, output = "" if is_blank(cut.output) else as_text(cut.output), as_text(trace.output)
    return start != output and output.startswith(start)
