"""Finds trace files and reads them, row by row."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from more_itertools import spy

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import BadRow, Feedback, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.assembly.trace import assemble
from rsi_pipeline.loop.ingest.chats.logs import Chat
from rsi_pipeline.loop.ingest.formats import SESSIONS, bedrock, claude_code, spans_in, unwrapped
from rsi_pipeline.loop.ingest.formats.feedback import alone
from rsi_pipeline.loop.ingest.formats.turns import as_chats
from rsi_pipeline.loop.ingest.readers.chains import with_earlier_items
from rsi_pipeline.loop.ingest.readers.csv_files import NoHeader, csv_rows
from rsi_pipeline.loop.ingest.readers.feedback import with_feedback
from rsi_pipeline.loop.ingest.readers.gateways import without_failed_tries, without_side_calls
from rsi_pipeline.loop.ingest.readers.json_files import json_rows
from rsi_pipeline.loop.ingest.readers.loops import Ends, folded
from rsi_pipeline.loop.ingest.readers.rows import FILLED_IN, HOW_TO_MAP, Row, mapped, trace_and_chat
from rsi_pipeline.loop.ingest.readers.tables import parquet_rows, query_rows
from rsi_pipeline.loop.ingest.readers.text_files import Rows, is_table, live_name, suffix_of
from rsi_pipeline.loop.ingest.readers.threads import threaded
from rsi_pipeline.loop.ingest.values import MISSHAPEN, cause_of

# Not .sql: a query is run only where a person names its file.
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
COLUMNS = ["input", "inputs", "messages", "attributes", "trace_id", "traceid", "context.trace_id"]
COLUMNS += ["feedback", "run_id"]
ID_TAKEN = "its id belongs to another trace, with a different input or output"
NO_RUN = "holds spans, and none of a model call, a tool call or an input. Export the agent's spans."
MOST_NAMED = 5
FIRST_LINES = 10  # a coding agent's log is recognised by one of these

Fields = Mapping[Any, str]
Read = Trace | Span | Feedback | BadRow


def find_files(folder: Path, patterns: list[str]) -> list[Path]:
    """Includes the rotated copies of each file, such as log.jsonl.1."""
    return sorted({path for named in _named(folder, patterns) for path in files_in(named)})


def files_in(path: Path) -> list[Path]:
    return [p for p in _inside(path) if suffix_of(p) in SUFFIXES] if path.is_dir() else [path]


def passed_over(folder: Path, patterns: list[str]) -> list[str]:
    """A note on the files in these folders that are not read, if there are any."""
    inside = {path for named in _named(folder, patterns) for path in _inside(named)}
    if not (left := sorted(inside.difference(find_files(folder, patterns)))):
        return []
    names = ", ".join(one_line(path.name, 60) for path in left[:MOST_NAMED])
    return [
        f"Passed over {count(len(left), 'file')} whose ending is none of {', '.join(SUFFIXES)}: "
        f"{names}{' and more' * bool(left[MOST_NAMED:])}. A file that you name is read whatever "
        "its ending."
    ]


def _named(folder: Path, patterns: list[str]) -> Iterator[Path]:
    for pattern in patterns:
        wanted = str(Path(pattern).expanduser())
        find = partial(glob.glob, root_dir=folder, recursive=True)
        rotated = (
            name
            for name in find(f"{wanted}[._-]*")
            if fnmatch(live_name(Path(name)).name, Path(wanted).name)
        )
        for path in (folder / name for name in (*find(wanted), *rotated)):
            is_unasked_query = is_query(path) and not is_query(Path(pattern))
            if (path.is_dir() or path.is_file()) and not is_unasked_query:
                yield path


def _inside(folder: Path) -> list[Path]:
    found = filter(Path.is_file, folder.rglob("[!.~]*"))
    return sorted(p for p in found if not (claude_code.is_part(p) or bedrock.is_part(p)))


def is_query(path: Path) -> bool:
    return path.suffix.lower() == ".sql"


def rows_of(
    path: Path, fields: Fields, encoding: str, size: int | None = None, *, need_output: bool = True
) -> Iterator[Row]:
    """A table is read as far as `size` bytes. Raises BadFile if rows cannot be told apart."""
    rows = without_failed_tries(_each_row(path, fields, encoding, size, need_output))
    return threaded(without_side_calls(path, folded(rows)))


def _each_row(
    path: Path, fields: Fields, encoding: str, size: int | None, need_output: bool
) -> Iterator[Row]:
    try:
        rows, own, grows = _parsed(path, fields, encoding, size), fields, False
        first, rows = spy(rows, 0 if fields.keys() & {"input", "messages"} else FIRST_LINES)
        lines = [line for _, line in first if isinstance(line, dict)]
        # A coding agent's log becomes a row for each turn.
        if log := next((each for each in SESSIONS if any(map(each.recognises, lines))), None):
            turns = log.turns(rows, path, partial(json_rows, encoding=encoding))
            rows, own, grows = as_chats(turns), {}, True
        for number, given in with_earlier_items(_unwrapped(rows, own)):
            if bodies := bedrock.bodies_beside(given, path):
                given = given | {FILLED_IN: bodies}
            for item, chat in _read_row(str(path), number, given, own, need_output):
                yield Row(number, item, given, chat=chat, grows=grows)
    except MemoryError:
        raise BadFile(f"{path} does not fit in memory. Save it as JSON Lines.") from None
    except NoHeader as error:
        raise BadFile(f"{error.found} {HOW_TO_MAP}.") from error
    except MISSHAPEN as error:
        raise BadFile(f"{path}: {cause_of(error)}.") from error


def _parsed(path: Path, fields: Fields, encoding: str, size: int | None) -> Rows:
    if is_table(path):
        own = [name.lower() for place in fields.values() for name in (place, place.split(".")[0])]
        return csv_rows(path, *own, *COLUMNS, size=size, encoding=encoding)
    if suffix_of(path) == ".parquet":
        return parquet_rows(path)
    return query_rows(path) if is_query(path) else json_rows(path, encoding)


def _unwrapped(rows: Rows, fields: Fields) -> Rows:
    for number, given in rows:
        try:
            is_row = alone(given, fields) is not None or mapped(given, fields) is not given
            inside = [given] if is_row else list(unwrapped(given))
        except MISSHAPEN as error:
            inside = [error]
        yield from ((number, row) for row in inside)


def read_rows(source: str, rows: Iterable[Any]) -> Iterator[Read]:
    """For JSON rows that come from no file."""
    for number, given in _unwrapped(enumerate(rows), {}):
        items = _read_row(source, number, given, {}, need_output=True)
        own = with_feedback((Row(number, item, given) for item, _ in items), source, {})
        yield from (row.item for row in own)


def _read_row(
    source: str, number: int, given: Any, fields: Fields, need_output: bool
) -> list[tuple[Read, Chat | None]]:
    try:
        if isinstance(given, Exception):
            raise given
        if (feedback := alone(given, fields)) is not None:
            return [(each, None) for each in feedback]
        if spans := spans_in(given):
            return [(span, None) for span in spans]
        return [trace_and_chat(mapped(given, fields), need_output=need_output)]
    except MISSHAPEN as error:
        return [(BadRow(file=source, row=number, cause=cause_of(error)), None)]


def read_files(
    paths: list[Path], fields: Fields | None = None, encoding: str = UTF_8
) -> tuple[list[Trace], list[BadRow]]:
    bad: list[BadRow] = []
    return list(each_trace(paths, fields, bad, encoding)), bad


def each_trace(
    paths: list[Path],
    fields: Fields | None,
    bad: list[BadRow],
    encoding: str = UTF_8,
    feedback: list[Feedback] | None = None,
) -> Iterator[Trace]:
    """Yields the traces that an import would read, and adds the rows set aside to `bad`.

    A run's spans may lie anywhere, so every trace after the first span is held until the end.
    """
    contents: dict[str, str] = {}
    held: dict[str, Trace | None] = {}
    runs: dict[str, list[Span]] = defaultdict(list)
    starts: dict[str, tuple[str, int]] = {}
    for file, number, row in _whole_rows(paths, fields or {}, encoding):
        if isinstance(row, BadRow):
            bad.append(row)
        elif isinstance(row, Feedback):
            if feedback is not None:
                feedback.append(row)
        elif isinstance(row, Span):
            runs[row.trace_id].append(row)
            held.setdefault(row.trace_id)
            starts.setdefault(row.trace_id, (file, number))
        elif row.id not in contents:
            contents[row.id] = row.content
            if runs:
                held[row.id] = row
            else:
                yield row
        elif contents[row.id] != row.content:
            bad.append(BadRow(file=file, row=number, cause=ID_TAKEN))
    for trace_id, spans in runs.items():
        if isinstance(made := run_of(spans, *starts[trace_id]), BadRow):
            bad.append(made)
        elif trace_id not in contents:
            held[trace_id] = made
    if runs and not (contents or any(held.values()) or bad):
        file, _ = next(iter(starts.values()))
        bad.append(BadRow(file=file, row=None, cause=f"{file} {NO_RUN}"))
    yield from filter(None, held.values())


def _whole_rows(
    paths: list[Path], fields: Fields, encoding: str
) -> Iterator[tuple[str, int, Read]]:
    """A row that ends on a tool call comes last, and only if no other file continues it."""
    ends, waiting = Ends(), list[tuple[Path, Row]]()
    for path in paths:
        try:
            for row in with_feedback(
                ends.linked(rows_of(path, fields, encoding)), str(path), fields
            ):
                if row.ends_on:
                    waiting.append((path, row._replace(given=None, chat=None, replaces=())))
                else:
                    yield str(path), row.number, row.item
        except BadFile as error:
            yield str(path), 0, BadRow(file=str(path), row=None, cause=str(error))
    yield from ((str(p), row.number, row.item) for p, row in waiting if not ends.is_continued(row))


def require_some(traces: Sized, bad_rows: list[BadRow]) -> None:
    if bad_rows and not traces:
        first = str(bad_rows[0]).rstrip(".")
        raise BadFile(f"No row could be read. The first fault of {len(bad_rows):,}: {first}.")


def run_of(spans: list[Span], source: str, row: int | None) -> Trace | BadRow | None:
    try:
        return assemble(spans)
    except MISSHAPEN as error:
        cause = f"trace {spans[0].trace_id}: {cause_of(error)}"
        return BadRow(file=source, row=row, cause=cause if row else f"{source}, {cause}")
