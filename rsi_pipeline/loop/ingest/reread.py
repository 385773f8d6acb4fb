"""One trace for each row, however often and in whatever state the row is read."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from more_itertools import chunked

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Record, Trace
from rsi_pipeline.core.spans import Span, is_pause
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.assembly.exchanges import exchanges
from rsi_pipeline.loop.ingest.assembly.tree import Tree
from rsi_pipeline.loop.ingest.assembly.wrappers import bare_input, bare_output
from rsi_pipeline.loop.ingest.readers.files import Fields, Read, run_of
from rsi_pipeline.loop.ingest.readers.rows import Row, mapped, own_id
from rsi_pipeline.loop.ingest.readers.versions import Version, is_start_of, versions_of
from rsi_pipeline.store import Store
from rsi_pipeline.store.revisions import Revision

BATCH = 500
JUDGED = {"steps", "history", "error", "tokens", "reference", "prompt", "prompt_version"}


class Name(Record):
    id: str


@dataclass(frozen=True)
class Reading:
    """A row, and all that it may have been stored as. The keys are ids as they are stored."""

    trace: Trace
    name: str
    is_hashed: bool
    own: dict[str, Version]  # under each mapping, today's first
    replaced: dict[str, Version]  # of the rows that it completes
    contents: set[str]
    may_have_grown: bool

    @property
    def versions(self) -> dict[str, Version]:
        return self.own | self.replaced | self.own

    def stored_as(self, stored: dict[str, str]) -> list[str]:
        return [
            name
            for name, version in self.versions.items()
            if name in stored and (version.is_hashed or stored[name] in self.contents)
        ]

    def name_among(self, found: list[str]) -> str:
        """A hash is only a name, so the trace keeps the one that it has."""
        return next((name for name in found if self.is_hashed and name in self.own), self.name)


@dataclass
class Rereader:
    """For one reading of one file."""

    agent: Agent
    store: Store
    mappings: list[Fields]
    is_remapped: bool = False
    is_upgraded: bool = False  # an earlier release read it
    set_aside: Collection[int | None] = ()  # the rows that its last reading did not store
    revised: int = 0
    claimed: set[str] = field(default_factory=set)  # of two rows with one id, the first counts

    def reading(self, trace: Trace, row: Row) -> Reading:
        fields: Fields = self.agent.fields
        today = Version(trace, row.grows or not own_id(mapped(row.given, fields)))
        earlier = versions_of(row.given, (each for each in self.mappings if each != fields))
        replaced = [each for given in row.replaces for each in versions_of(given, self.mappings)]
        replaced += [Version(Trace(id=n, subject=n, input=None), True) for n in row.completes]
        own = self._by_name([today, *earlier])
        if today.is_hashed and earlier:  # its first hash, so that the sample stays as it was drawn
            first = versions_of(row.given, self.mappings)
            trace = _named(trace, next((v.trace.id for v in first if v.is_hashed), trace.id))
        contents = {each.trace.content for each in (today, *earlier, *replaced)}
        name = next(name for name, version in own.items() if version.trace.id == trace.id)
        has_grown = row.grows or bool(replaced)
        return Reading(
            trace, name, today.is_hashed, own, self._by_name(replaced), contents, has_grown
        )

    def new_among(self, rows: list[Row]) -> list[tuple[int | None, Read]]:
        """Revises the traces that some of the rows were stored as, and gives the others."""
        new: list[tuple[int | None, Read]] = [
            (row.number, row.item) for row in rows if not isinstance(row.item, Trace)
        ]
        read = [(r.number, self.reading(r.item, r)) for r in rows if isinstance(r.item, Trace)]
        stored = self.store.revisions.contents({name for _, each in read for name in each.versions})
        doubtful = (each for _, each in read if not self._is_settled(each, stored))
        texts = self.store.revisions.with_text(
            {n for each in doubtful for n in each.versions if n in stored}
        )
        erased = self.erased([each for _, each in read])
        revisions = []
        for number, reading in read:
            found = reading.stored_as(stored)
            if reading.name not in found and self._supersedes(number, reading, texts):
                found.insert(0, reading.name)
            name = reading.name_among(found)
            if not found or (name in stored and name not in found):  # that one is reported
                new += [(number, reading.trace)] * (reading.name not in erased)
            elif name not in self.claimed and (name in texts or name not in stored):
                olds = [texts[each] for each in found if each in texts]
                if olds and (revision := self._revision(reading, name, olds, stored)):
                    revisions.append(revision)
                    for old in olds:
                        del stored[old.id], texts[old.id]
                    stored[name] = revision.content
            self.claimed.add(name)
        self._apply(revisions)
        return new

    def stored_ids(self, rows: Iterable[Row]) -> dict[str, str]:
        """By today's id, that of the trace which a row was stored as."""
        names: dict[str, str] = {}
        for batch in chunked(rows, BATCH):
            read = {r.item.id: self.reading(r.item, r) for r in batch if isinstance(r.item, Trace)}
            stored = self.store.revisions.contents(
                {name for each in read.values() for name in each.versions}
            )
            names |= {n: found[0] for n, each in read.items() if (found := each.stored_as(stored))}
        return names

    def erased(self, readings: list[Reading]) -> set[str]:
        """Those that were erased under another id or subject than they have today."""
        redacted = self.store.redactor.record
        stubs = [
            (each.name, redacted(Trace(id=v.trace.id, subject=v.trace.subject, input=None)))
            for each in readings
            if each.replaced or self.mappings[1:]
            for v in each.versions.values()
        ]
        spared = {(t.id, t.subject) for t in self.store.marks.spared([t for _, t in stubs])}
        return {name for name, stub in stubs if (stub.id, stub.subject) not in spared}

    def reassemble(self, runs: Iterable[list[Row]]) -> None:
        """Puts right the runs that an earlier release stored, if all their spans are here."""
        made = [
            (rows, t) for rows in runs if isinstance(t := run_of(_spans(rows), "", None), Trace)
        ]
        apart = {trace.id: self._stored_apart(trace, rows) for rows, trace in made}
        texts = self.store.revisions.with_text(
            {*apart, *(name for each in apart.values() for name in each)}
        )
        revisions = []
        for rows, trace in made:
            if names := [name for name in apart[trace.id] if name in texts]:
                names = [trace.id] * (trace.id in texts) + names
                new = intake.as_stored(self.agent, self.store, trace).but(
                    sample_rate=texts[names[0]].sample_rate
                )
                revisions.append(Revision(names, new, new.content, is_judged_again=True))
            elif old := texts.get(trace.id):
                new = intake.as_stored(self.agent, self.store, trace).but(**_kept(old))
                if (_shape(new), new.input, new.output) != (_shape(old), old.input, old.output):
                    replies = [exchange.text for exchange in exchanges(Tree(_spans(rows)))]
                    if _is_all_there(old, new, self.store.redactor.value(replies)):
                        revisions.append(Revision([old.id], new, new.content, is_judged_again=True))
        self._apply(revisions)

    def _stored_apart(self, trace: Trace, rows: list[Row]) -> list[str]:
        """Before their format was known, its spans may each have been read as a plain row."""
        givens = {id(row.given): row.given for row in rows}.values()
        versions = self._by_name([v for given in givens for v in versions_of(given, self.mappings)])
        stubs = [
            Trace(id=v.trace.id, subject=v.trace.subject, input=None) for v in versions.values()
        ]
        if len(self.store.marks.spared(list(map(self.store.redactor.record, stubs)))) < len(stubs):
            intake.erase_runs(self.store, [trace.id])
        return [name for name in versions if name != trace.id]

    def _by_name(self, versions: list[Version]) -> dict[str, Version]:
        found: dict[str, Version] = {}
        for version in versions:
            found.setdefault(self.store.redactor.record(Name(id=version.trace.id)).id, version)
        return found

    def _is_settled(self, reading: Reading, stored: dict[str, str]) -> bool:
        found = [name for name in reading.versions if name in stored]
        name = reading.name_among(found)
        is_as_stored = found == [name] and stored[name] == reading.trace.content
        return is_as_stored and not (self.is_remapped or self.is_upgraded or reading.may_have_grown)

    def _supersedes(self, number: int, reading: Reading, texts: dict[str, Trace]) -> bool:
        """Whether the trace that has its id, and another content, was made of this row."""
        if reading.name in self.claimed or not (old := texts.get(reading.name)):
            return False
        new = intake.as_stored(self.agent, self.store, reading.trace)
        asked = [new.input, *(turn.result for turn in new.history)]
        is_this_row = old.input in asked or bare_input(old.input) == new.input
        was_misread = self.is_upgraded and number not in self.set_aside and is_this_row
        return was_misread or is_start_of(old, new)

    def _revision(
        self, reading: Reading, name: str, olds: list[Trace], stored: dict[str, str]
    ) -> Revision | None:
        """Only what was mapped anew or read anew counts: redaction may have changed too."""
        old, content = olds[0], reading.trace.content
        new = intake.as_stored(self.agent, self.store, _named(reading.trace, name))
        names = {each for fields in self.mappings for each in fields}
        if reading.may_have_grown or (stored[old.id] != content and not self.is_upgraded):
            names |= {"subject", "time", *JUDGED}
        if self.is_upgraded:  # today's reader may find what the earlier one did not
            names |= {"time", "subject"} if old.subject == old.id else {"time"}
        kept = _kept(old) | {"id": name}
        has_subject = new.subject != new.id or old.subject not in reading.versions
        if "subject" in names and has_subject:
            kept["subject"] = new.subject
        if "time" in names and new.time:
            kept["time"] = new.time
        differs = (
            stored[old.id] != content
            or _shape(new) != _shape(old)
            or any(getattr(new, each) != getattr(old, each) for each in names & JUDGED)
        )
        trace = (new if differs else old).but(**kept)
        if trace == old and not (differs or olds[1:]):
            return None
        return Revision([each.id for each in olds], trace, content, differs)

    def _apply(self, revisions: list[Revision]) -> None:
        self.store.revisions.apply(revisions)
        self.revised += len(revisions)
        marks, traces = self.store.marks, [revision.trace for revision in revisions]
        # Only now is it known whose they are.
        if erased := list({t.id for t in traces} - {t.id for t in marks.spared(traces)}):
            marks.erase_runs(erased)
            self.store.removal.erase(set(), erased)


def _spans(rows: list[Row]) -> list[Span]:
    return [row.item for row in rows if isinstance(row.item, Span)]


def _named(trace: Trace, name: str) -> Trace:
    return trace.but(id=name, subject=name if trace.subject == trace.id else trace.subject)


def _kept(old: Trace) -> dict[str, Any]:
    return old.model_dump(include={"id", "subject", "time", "sample_rate"})


def _shape(trace: Trace) -> tuple[Any, ...]:
    kinds = [step.kind for step in trace.steps]
    return (
        kinds,
        trace.steps_after,
        len(trace.history),
        trace.prompt_version,
        bool(trace.error),
        trace.tokens,
    )


def _is_all_there(old: Trace, new: Trace, replies: list[str]) -> bool:
    """Some of a run's spans may have been in another file."""
    ends = (new.output, *replies, *(part.output for part in new.parts))
    has_its_end = old.output in ends or bare_output(old.output) in (*ends, None)
    has_its_start = new.input in (old.input, bare_input(old.input))
    has_its_calls = (new.tokens or 0) >= (old.tokens or 0) and len(new.tool_calls) >= len(
        old.tool_calls
    )
    return (
        has_its_start
        and has_its_end
        and has_its_calls
        and (new.error == old.error or is_pause(old.error))
    )
