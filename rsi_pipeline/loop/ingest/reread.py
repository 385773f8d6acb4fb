"""Keeps one trace for each row of a file, however often the row is read.

A row may read differently than when it was stored: `fields` has changed, the reader is newer, or
the row was not complete. Its stored trace is then revised, and keeps its reviews and its side.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from more_itertools import chunked

from rsi_pipeline._util.text import as_text, is_blank
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Feedback, Trace
from rsi_pipeline.core.spans import Span, is_pause
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.assembly.exchanges import exchanges
from rsi_pipeline.loop.ingest.assembly.tree import Tree
from rsi_pipeline.loop.ingest.assembly.wrappers import bare_input, bare_output
from rsi_pipeline.loop.ingest.mappings import Version, versions_of
from rsi_pipeline.loop.ingest.readers.files import Fields, Read, run_of
from rsi_pipeline.loop.ingest.readers.rows import Row, mapped, own_id
from rsi_pipeline.store import Store
from rsi_pipeline.store.revisions import Revision

BATCH = 500
# Besides the input and the output, a change to any of these has a trace judged again.
JUDGED = {"steps", "history", "error", "tokens", "reference", "prompt", "prompt_version"}


@dataclass(frozen=True)
class Reading:
    """A row as it reads today, and what it may have been stored as. Its ids are redacted."""

    number: int
    trace: Trace
    id: str
    is_hashed: bool
    may_have_grown: bool
    own: Collection[str]  # its ids under each mapping
    by_id: dict[str, Version]  # those, today's first, and then those of the rows that it replaces
    versions: list[Version]  # several may share an id

    def stored_as(self, contents: dict[str, str]) -> list[str]:
        """Another row may have the same id, unless that is a hash, so the content must match."""
        return [
            name
            for name, version in self.by_id.items()
            if name in contents
            and (version.is_hashed or contents[name] in (v.trace.content for v in self.versions))
        ]

    def id_among(self, found: list[str]) -> str:
        """A row with no id of its own keeps the hash that it is stored under."""
        return next((name for name in found if self.is_hashed and name in self.own), self.id)


@dataclass
class Rereader:
    """For one pass over one file."""

    agent: Agent
    store: Store
    mappings: list[Fields]
    is_remapped: bool = False  # it was last read with other settings
    is_upgraded: bool = False  # it was last read by an earlier reader
    set_aside: Collection[int | None] = ()  # the rows that the earlier reader did not store
    revised: int = 0
    claimed: set[str] = field(default_factory=set)  # of two rows with one id, the first counts

    def reading(self, trace: Trace, row: Row) -> Reading:
        fields: Fields = self.agent.fields
        is_hashed = row.grows or not own_id(mapped(row.given, fields))
        earlier = list(versions_of(row.given, (each for each in self.mappings if each != fields)))
        replaced = [each for given in row.replaces for each in versions_of(given, self.mappings)]
        replaced += [Version(Trace(id=n, subject=n, input=None), True) for n in row.completes]
        versions = [Version(trace, is_hashed), *earlier]
        own = self._by_id(versions)
        if is_hashed and earlier:  # it keeps its oldest hash, by which the sample was drawn
            hashes = (v.trace.id for v in versions_of(row.given, self.mappings) if v.is_hashed)
            trace = _with_id(trace, next(hashes, trace.id))
        name = next(name for name, version in own.items() if version.trace.id == trace.id)
        by_id, grows = own | self._by_id(replaced) | own, row.grows or bool(replaced)
        return Reading(row.number, trace, name, is_hashed, grows, own, by_id, versions + replaced)

    def new_among(self, rows: Collection[Row]) -> list[tuple[int | None, Read]]:
        """Revises the traces of the rows that are stored already, and returns the other rows."""
        new: list[tuple[int | None, Read]] = []
        readings = [self.reading(row.trace, row) for row in rows if row.trace]
        contents = self.store.traces.contents({n for each in readings for n in each.by_id})
        changed = {n for each in readings if self._may_differ(each, contents) for n in each.by_id}
        stored = self.store.revisions.with_text(changed & contents.keys())
        erased, revisions = self.erased(readings), []
        for reading in readings:
            found = reading.stored_as(contents)
            if reading.id not in found and self._supersedes(reading, stored.get(reading.id)):
                found.insert(0, reading.id)
            name, olds = reading.id_among(found), [stored[n] for n in found if n in stored]
            is_taken = name in contents and name not in found  # `intake.keep` reports that
            is_open = name not in self.claimed and (name in stored or name not in contents)
            if not found or is_taken:
                if reading.id not in erased:
                    new.append((reading.number, reading.trace))
            elif is_open and olds and (revision := self._revision(reading, name, olds, contents)):
                revisions.append(revision)
                for old in olds:
                    del contents[old.id], stored[old.id]
                contents[name] = revision.content
            self.claimed.add(name)
        self._apply(revisions)
        return [(row.number, self._addressed(row)) for row in rows if not row.trace] + new

    def _addressed(self, row: Row) -> Read:
        """Feedback goes to the id that its row is stored under, which may be an earlier hash."""
        if isinstance(item := row.item, Feedback) and self.mappings[1:]:
            for trace, is_hashed in versions_of(row.given, [self.agent.fields]):
                if is_hashed and trace.id == item.trace_id:
                    reading = self.reading(trace, row)
                    found = reading.stored_as(self.store.traces.contents(reading.by_id))
                    return item.but(trace_id=reading.id_among(found))
        return item

    def stored_ids(self, rows: Iterable[Row]) -> dict[str, str]:
        """By each row's id today, the id that it is stored under."""
        ids: dict[str, str] = {}
        for batch in chunked(rows, BATCH):
            read = {row.trace.id: self.reading(row.trace, row) for row in batch if row.trace}
            contents = self.store.traces.contents({n for r in read.values() for n in r.by_id})
            ids |= {n: found[0] for n, each in read.items() if (found := each.stored_as(contents))}
        return ids

    def erased(self, readings: list[Reading]) -> set[str]:
        """The ids of those that were erased under another id or subject than they have today."""
        renamed = (each for each in readings if len(each.by_id) > 1)
        return self._erased((each.id, v) for each in renamed for v in each.by_id.values())

    def reassemble(self, runs: Iterable[list[Row]]) -> None:
        """Revises the traces that an earlier reader made of these runs' spans."""
        revisions = []
        for rows in runs:
            spans = [row.item for row in rows if isinstance(row.item, Span)]
            if not isinstance(trace := run_of(spans, "", None), Trace):
                continue
            pieces = self._as_plain_rows(trace, rows)
            stored = self.store.revisions.with_text({trace.id, *pieces})
            if not (olds := [stored[name] for name in (trace.id, *pieces) if name in stored]):
                continue
            old, new = olds[0], intake.as_stored(self.agent, self.store, trace)
            is_in_pieces = not stored.keys().isdisjoint(pieces)
            new = new.but(**({"sample_rate": old.sample_rate} if is_in_pieces else _identity(old)))
            if is_in_pieces or self._corrects(new, old, spans):
                ids = [each.id for each in olds]
                revisions.append(Revision(ids, new, new.content, is_judged_again=True))
            elif new.transcript and not old.transcript and _shape(new) == _shape(old):
                filled = old.but(transcript=new.transcript)
                revisions.append(Revision([old.id], filled, old.content, old.is_conversation))
        self._apply(revisions)

    def _as_plain_rows(self, run: Trace, rows: list[Row]) -> list[str]:
        """The ids that its spans got from a reader that did not know their format."""
        givens = {id(row.given): row.given for row in rows}.values()
        by_id = self._by_id([v for given in givens for v in versions_of(given, self.mappings)])
        if self._erased(by_id.items()):
            intake.erase_runs(self.store, [run.id])
        return [name for name in by_id if name != run.id]

    def _corrects(self, new: Trace, old: Trace, spans: list[Span]) -> bool:
        """Whether it differs and lacks nothing. Some of the run's spans may be in another file."""
        if (_shape(new), new.input, new.output) == (_shape(old), old.input, old.output):
            return False
        replies = self.store.redactor.value([each.text for each in exchanges(Tree(spans))])
        ends = (new.output, *replies, *(part.output for part in new.parts))
        return (
            new.input in (old.input, bare_input(old.input))
            and (old.output in ends or bare_output(old.output) in (*ends, None))
            and (new.tokens or 0) >= (old.tokens or 0)
            and len(new.tool_calls) >= len(old.tool_calls)
            and (new.error == old.error or is_pause(old.error))
        )

    def _by_id(self, versions: list[Version]) -> dict[str, Version]:
        found: dict[str, Version] = {}
        for version in versions:
            found.setdefault(self.store.redactor.id(version.trace.id), version)
        return found

    def _erased(self, versions: Iterable[tuple[str, Version]]) -> set[str]:
        """The keys of the versions whose subject or id was erased."""
        redactor, traces = self.store.redactor, ((key, each.trace) for key, each in versions)
        runs = [(key, (redactor.subject(t.subject), redactor.id(t.id))) for key, t in traces]
        erased = self.store.marks.erased(run for _, run in runs)
        return {key for key, run in runs if run in erased}

    def _may_differ(self, reading: Reading, contents: dict[str, str]) -> bool:
        """False for most rows of a log that has grown, so that their traces are not loaded."""
        found = [name for name in reading.by_id if name in contents]
        if found != [reading.id_among(found)] or contents[found[0]] != reading.trace.content:
            return True
        return self.is_remapped or self.is_upgraded or reading.may_have_grown

    def _supersedes(self, reading: Reading, old: Trace | None) -> bool:
        """Whether `old`, which has the row's id and another content, was made of this row."""
        if not old or reading.id in self.claimed:
            return False
        new = intake.as_stored(self.agent, self.store, reading.trace)
        asked = [new.input, *(turn.result for turn in new.history)]
        is_this_row = old.input in asked or bare_input(old.input) == new.input
        was_misread = self.is_upgraded and reading.number not in self.set_aside and is_this_row
        return was_misread or _is_start_of(old, new)

    def _revision(
        self, reading: Reading, name: str, olds: list[Trace], contents: dict[str, str]
    ) -> Revision | None:
        """Compares only the fields that may read differently, since redaction may have changed."""
        old, content = olds[0], reading.trace.content
        new = intake.as_stored(self.agent, self.store, _with_id(reading.trace, name))
        compared = {each for fields in self.mappings for each in fields}
        if reading.may_have_grown or (contents[old.id] != content and not self.is_upgraded):
            compared |= {"subject", "time", *JUDGED}
        if self.is_upgraded:  # today's reader may find what the earlier one did not
            compared |= {"time", "subject"} if old.subject == old.id else {"time"}
        identity = _identity(old) | {"id": name}
        if "subject" in compared and (new.subject != new.id or old.subject not in reading.by_id):
            identity["subject"] = new.subject
        if "time" in compared and new.time:
            identity["time"] = new.time
        differs = (
            contents[old.id] != content
            or _shape(new) != _shape(old)
            or any(getattr(new, each) != getattr(old, each) for each in compared & JUDGED)
        )
        if new.transcript and not old.transcript:
            differs |= new.is_conversation  # its scores name no turn
            old = old.but(transcript=new.transcript)
        trace = (new if differs else old).but(**identity)
        if trace == olds[0] and not (differs or olds[1:]):
            return None
        return Revision([each.id for each in olds], trace, content, differs)

    def _apply(self, revisions: list[Revision]) -> None:
        self.store.revisions.apply(revisions)
        self.revised += len(revisions)
        # A revised trace may turn out to belong to a subject who was erased.
        intake.drop_erased(self.store, [(each.trace.subject, each.trace.id) for each in revisions])


def _with_id(trace: Trace, name: str) -> Trace:
    return trace.but(id=name, subject=name if trace.subject == trace.id else trace.subject)


def _identity(old: Trace) -> dict[str, Any]:
    return old.model_dump(include={"id", "subject", "time", "sample_rate"})


def _shape(trace: Trace) -> tuple[Any, ...]:
    """What can be compared of two traces that were redacted with other patterns."""
    steps = [step.kind for step in trace.steps], trace.steps_after, len(trace.history)
    return steps, trace.prompt_version, bool(trace.error), trace.tokens


def _is_start_of(cut: Trace, trace: Trace) -> bool:
    """Whether `cut` is `trace` as it read before all of its output was written."""
    if cut.input != trace.input or cut.error or is_blank(trace.output):
        return False
    start, output = "" if is_blank(cut.output) else as_text(cut.output), as_text(trace.output)
    return start != output and output.startswith(start)
