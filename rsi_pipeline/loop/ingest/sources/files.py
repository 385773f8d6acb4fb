"""Reads the trace files that have changed, or that would be read in another way today."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from os import stat_result
from pathlib import Path

from more_itertools import constrained_batches
from pydantic_core import to_json

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest import intake, mappings
from rsi_pipeline.loop.ingest.readers.files import find_files, is_query, passed_over, rows_of
from rsi_pipeline.loop.ingest.readers.loops import Ends
from rsi_pipeline.loop.ingest.readers.rows import Row
from rsi_pipeline.loop.ingest.readers.text_files import live_name
from rsi_pipeline.loop.ingest.readers.versions import cut_rows
from rsi_pipeline.loop.ingest.reread import BATCH, Rereader
from rsi_pipeline.store import Store
from rsi_pipeline.store.traces import PAGE_SIZE

READER = "4"  # raise it when a row or a run is read in another way, to have all files read again
MARK, ENDS = "files read with", "tool loops"
MOST_OPEN_RUNS = 2000


def import_files(agent: Agent, store: Store) -> list[Path]:
    paths = find_files(agent.folder, agent.config.traces)
    with store.working_on("import"):
        intake.require_same_key(store)
        known, stamps = mappings.note(agent, store, paths), store.traces.stamps()
        # A stamp is a size, a time and a way of reading. An earlier release's names no reader.
        today = [_settings(agent), READER]
        last = store.marks.get(MARK) or (today[:1] if store.traces.per_week() else today)
        sizes, revised = _sizes(stamps), 0
        ends = Ends(**store.marks.get(ENDS) or {})
        for path in paths:
            try:
                status = path.stat()
            except FileNotFoundError:  # rotated just now; the next import finds it
                continue
            stamp = _stamp(agent, status)
            if stamps.get(str(path)) == stamp and not is_query(path):
                continue
            ways = [last, stamps.get(str(path), stamp).split()[2:]]
            reader = Rereader(
                agent,
                store,
                known,
                is_remapped=any(way[0] != today[0] for way in ways),
                is_upgraded=any(way[1:] != today[1:] for way in ways),
            )
            if reader.is_upgraded:
                reader.set_aside = {bad.row for bad in store.traces.bad_rows([str(path)])}
            rows = _rows(agent, path, status.st_size, sizes[live_name(path)])
            bad_rows = _import(agent, store, reader, path, filter(None, map(ends.tied, rows)))
            if ends.open or ends.continued:
                store.marks.set(ENDS, vars(ends))
            store.traces.note_file(str(path), stamp, bad_rows)
            revised += reader.revised
        if last[1:] != today[1:]:
            store.spans.unsettle()
        if store.marks.get(MARK) != today:
            store.marks.set(MARK, today)
    if revised:
        say(f"Read {count(revised, 'stored trace')} anew. Any whose text changed is judged again.")
    return paths


def changed(agent: Agent, store: Store, paths: list[Path]) -> list[Path]:
    """Those that the next import will read."""
    stamps = store.traces.stamps()
    return [p for p in paths if is_query(p) or stamps.get(str(p)) != _stamp(agent, p.stat())]


def _stamp(agent: Agent, status: stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {_settings(agent)} {READER}"


def _settings(agent: Agent) -> str:
    named = [name for name in [agent.config.encoding] if name != UTF_8]
    return digest(agent.fields, *named)


def under_stored_ids(agent: Agent, store: Store, read: list[Trace]) -> list[Trace]:
    """The traces of the agent's files, each under the id that the store knows its row by."""
    paths = find_files(agent.folder, agent.config.traces)
    reader, names = Rereader(agent, store, mappings.known(agent, store, paths)), dict[str, str]()
    for path in paths if reader.mappings[1:] else ():
        with suppress(BadFile):
            names |= reader.stored_ids(rows_of(path, agent.fields, agent.config.encoding))
    return [trace.but(id=names.get(trace.id, trace.id)) for trace in read]


def files_passed_over(agent: Agent) -> list[str]:
    return passed_over(agent.folder, agent.config.traces)


def _sizes(stamps: dict[str, str]) -> dict[Path, set[int]]:
    """Of each log, the sizes that it had when it was read, under whichever name."""
    sizes: dict[Path, set[int]] = defaultdict(set)
    for name, stamp in stamps.items():
        if stamp:
            sizes[live_name(Path(name))].add(int(stamp.split()[0]))
    return sizes


def _rows(agent: Agent, path: Path, size: int, earlier: set[int]) -> Iterator[Row]:
    fields, encoding = agent.fields, agent.config.encoding
    cut = cut_rows(path, fields, encoding, earlier)
    # No further than the stamp says, so that a cut row can be made again from the stamp.
    for row in rows_of(path, fields, encoding, None if path.suffix.lower() == ".gz" else size):
        yield row._replace(replaces=(*row.replaces, *cut.get(row.number, ())))


def _import(
    agent: Agent, store: Store, reader: Rereader, path: Path, rows: Iterator[Row]
) -> list[BadRow]:
    bad = []
    runs: dict[str, list[Row]] = defaultdict(list)
    try:
        for page in constrained_batches(rows, PAGE_SIZE, BATCH, _size, strict=False):
            batch = list(page)
            bad += intake.keep(agent, store, str(path), reader.new_among(batch))
            for row in batch if reader.is_upgraded else ():
                if isinstance(row.item, Span):
                    runs[row.item.trace_id].append(row)
            reader.reassemble([runs.pop(name) for name in list(runs)[:-MOST_OPEN_RUNS]])
    except BadFile as error:
        bad.append(BadRow(file=str(path), row=None, cause=store.redactor.text(str(error))))
    reader.reassemble(runs.values())
    return sorted(bad, key=lambda row: row.row or 0)


def _size(row: Row) -> int:
    return len(to_json(row.item, fallback=str))
