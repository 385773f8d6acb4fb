"""The files under `traces`. A file is read when its stamp differs from that of its last import."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from more_itertools import constrained_batches, map_reduce
from pydantic_core import to_json

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import BadRow
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest import intake, mappings
from rsi_pipeline.loop.ingest.readers.feedback import with_feedback
from rsi_pipeline.loop.ingest.readers.files import find_files, is_query, read_files, rows_of
from rsi_pipeline.loop.ingest.readers.loops import Ends
from rsi_pipeline.loop.ingest.readers.rows import Row
from rsi_pipeline.loop.ingest.readers.text_files import is_table, live_name, whole
from rsi_pipeline.loop.ingest.reread import BATCH, Rereader
from rsi_pipeline.loop.ingest.sources.protocol import Preview
from rsi_pipeline.store import Store
from rsi_pipeline.store.traces import PAGE_SIZE

READER = "6"  # raise it when a row or a run is read in another way, to have all files read again
LAST_METHOD, ENDS = "files read with", "tool loops"  # names of marks
MOST_OPEN_RUNS = 2000


def fetch(agent: Agent, store: Store) -> list[str]:
    paths = find_files(agent.folder, agent.config.traces)
    with store.working_on("import"):
        intake.require_same_key(store)
        known, stamps, method = mappings.known(agent, store), store.traces.stamps(), _method(agent)
        if store.marks.get(mappings.MARK) != known:
            store.marks.set(mappings.MARK, known)
        # Traces without this mark are from the first release, whose method named no reader.
        last = store.marks.get(LAST_METHOD) or (method[:1] if store.traces.per_week() else method)
        ends, revised = Ends(**store.marks.get(ENDS) or {}), 0
        by_log = map_reduce(stamps, lambda name: live_name(Path(name)), stamps.__getitem__)
        for path, stamp in _changed(agent, paths, stamps):
            # A rotated file has no stamp under its new name, so the last import's method counts.
            earlier = [last, stamps.get(str(path), stamp).split()[2:]]
            reader = Rereader(agent, store, known)
            reader.is_remapped = any(each[0] != method[0] for each in earlier)
            reader.is_upgraded = any(each[1:] != method[1:] for each in earlier)
            if reader.is_upgraded:
                reader.set_aside = {bad.row for bad in store.traces.bad_rows([str(path)])}
            rows = _rows(agent, path, stamp, by_log.get(live_name(path), []))
            rows = with_feedback(ends.linked(rows), str(path), agent.fields, not reader.is_upgraded)
            bad_rows = _import(reader, path, rows)
            if ends.open or ends.continued:
                store.marks.set(ENDS, vars(ends))
            store.traces.note_file(str(path), stamp, bad_rows)
            revised += reader.revised
        if last[1:] != method[1:]:
            store.spans.unsettle()  # so that today's reader assembles the stored spans again
        if store.marks.get(LAST_METHOD) != method:
            store.marks.set(LAST_METHOD, method)
    if revised:
        say(f"Read {count(revised, 'stored trace')} anew. Any whose text changed is judged again.")
    return list(map(str, paths))


def preview(agent: Agent, store: Store) -> Preview:
    """Reads the changed files, and returns their traces as `fetch` would store them."""
    paths = find_files(agent.folder, agent.config.traces)
    changed = [path for path, _ in _changed(agent, paths, store.traces.stamps())]
    read, bad_rows = read_files(changed, agent.fields, agent.config.encoding)
    sampled = (trace for trace in read if intake.is_sampled(agent.config, trace.id))
    kept = [intake.as_stored(agent, store, trace) for trace in sampled]
    reader, ids = Rereader(agent, store, mappings.known(agent, store)), dict[str, str]()
    for path in paths if reader.mappings[1:] else ():  # a row may be stored under an earlier id
        with suppress(BadFile):
            ids |= reader.stored_ids(rows_of(path, agent.fields, agent.config.encoding))
    traces = [trace.but(id=ids.get(trace.id, trace.id)) for trace in store.marks.spared(kept)]
    return Preview([str(path) for path in paths if path not in changed], traces, bad_rows)


def _method(agent: Agent) -> list[str]:
    """How files are read: a digest of the settings, and the reader's version."""
    encoding = [] if agent.config.encoding == UTF_8 else [agent.config.encoding]
    return [digest(agent.fields, *encoding), READER]


def _changed(agent: Agent, paths: list[Path], stamps: dict[str, str]) -> Iterator[tuple[Path, str]]:
    """The files to read, each with its new stamp: its size, its time and the method."""
    for path in paths:
        with suppress(FileNotFoundError):  # rotated just now; the next import finds it
            status = path.stat()
            stamp = " ".join([str(status.st_size), str(status.st_mtime_ns), *_method(agent)])
            if is_query(path) or stamps.get(str(path)) != stamp:
                yield path, stamp


def _rows(agent: Agent, path: Path, stamp: str, earlier: list[str]) -> Iterator[Row]:
    """A row replaces its first half, if the log was read at an `earlier` stamp inside the row."""
    halves: dict[int, list[Any]] = defaultdict(list)
    for read_until in {int(each.split()[0]) for each in earlier if each}:
        if half := _half_row(agent, path, read_until):
            halves[half.number].append(half.given)
    # No further than the stamp says, so that the next import can tell where this one stopped.
    size = None if path.suffix.lower() == ".gz" else int(stamp.split()[0])
    for row in rows_of(path, agent.fields, agent.config.encoding, size):
        yield row._replace(replaces=(*row.replaces, *halves.get(row.number, ())))


def _half_row(agent: Agent, path: Path, size: int) -> Row | None:
    """The row that this size cuts short. Only in a table does half a row pass for a row."""
    with suppress(BadFile):
        data = whole(path, size + 1) if is_table(path) else b""
        if len(data) > size and not data[:size].endswith((b"\n", b"\n\0")):
            rows = [r for r in rows_of(path, agent.fields, agent.config.encoding, size) if r.trace]
            ids = [row.trace.id for row in rows if row.trace]
            if ids and ids[-1] not in ids[:-1]:  # t12, cut to t1, is not the row t1
                return rows[-1]
    return None


def _import(reader: Rereader, path: Path, rows: Iterator[Row]) -> list[BadRow]:
    agent, store, bad = reader.agent, reader.store, []
    runs: dict[str, list[Row]] = defaultdict(list)
    batches = constrained_batches(
        rows, PAGE_SIZE, BATCH, lambda row: len(to_json(row.item, fallback=str)), strict=False
    )
    try:
        for batch in batches:
            bad += intake.keep(agent, store, str(path), reader.new_among(batch))
            for row in batch if reader.is_upgraded else ():
                if isinstance(row.item, Span):
                    runs[row.item.trace_id].append(row)
            reader.reassemble([runs.pop(name) for name in list(runs)[:-MOST_OPEN_RUNS]])
    except BadFile as error:
        bad.append(BadRow(file=str(path), row=None, cause=store.redactor.text(str(error))))
    reader.reassemble(runs.values())
    return sorted(bad, key=lambda row: row.row or 0)
