"""Traces, and the files that they came from."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa
from more_itertools import constrained_batches
from pydantic_core import to_json

from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.core.subjects import Card, in_turns, is_heldout, question_of, split_of
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.store.database import Database, Row
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.pieces import Pieces
from rsi_pipeline.store.tables import agents, diagnoses, files, scores, traces
from rsi_pipeline.store.weekly import WeeklyRows

# The most traces and characters to load.
# A character of a run with many steps takes six bytes once it is read.
MOST_IN_MEMORY, MEMORY = 20_000, 20_000_000
UNSWEPT = "traces were replaced"
PAGE, PAGE_SIZE = 1000, 4_000_000

UNIT = sa.case((traces.c.subject == traces.c.id, traces.c.question), else_=traces.c.subject)
_shown = traces.alias("shown")


def _never_shown(*conditions: sa.ColumnElement[bool]) -> list[sa.ColumnElement[bool]]:
    """No visible trace that meets the conditions has its subject or its input."""
    visible = _shown.c.agent == traces.c.agent, ~_shown.c.heldout, *conditions
    keys = "subject", "question"
    return [~sa.exists().where(*visible, _shown.c[key] == traces.c[key]) for key in keys]


class Counts(NamedTuple):
    traces: int = 0
    unobserved: int = 0
    heldout: int = 0
    subjects: int = 0
    runs: float = 0  # an estimate: a sampled trace stands for those that were left out


class Traces(WeeklyRows):
    def __init__(
        self, database: Database, agent: str, on_read: Callable[[Trace], Trace] = lambda t: t
    ) -> None:
        """`on_read` applies today's settings to each trace that is read."""
        super().__init__(database, agent)
        self._on_read, self._pieces = on_read, Pieces(database, agent)

    def add(self, new: list[Trace], contents: list[str] | None = None) -> set[int]:
        """Gives the positions of those whose id belongs to a different trace already."""
        if not new:
            return set()
        contents = contents or [trace.content for trace in new]
        stored = self.contents(trace.id for trace in new)
        erased, fresh = Marks(self.db, self.agent).erased((t.subject, t.id) for t in new), []
        for trace, content in zip(new, contents, strict=True):
            if trace.id not in stored and (trace.subject, trace.id) not in erased:
                stored[trace.id] = content
                fresh.append(trace)
        if rows := self._rows(fresh, [stored[trace.id] for trace in fresh]):
            with self.changing(row["week"] for row in rows) as connection:
                connection.execute(self.db.adding(traces), self._pieces.packed(connection, rows))
        return {n for n, t in enumerate(new) if stored.get(t.id, contents[n]) != contents[n]}

    def contents(self, ids: Iterable[str]) -> dict[str, str]:
        query = self.select(traces, traces.c.id, traces.c.content)
        return dict(self.among(query, traces.c.id, ids))

    def replace(self, new: list[Trace]) -> None:
        """Stores traces made of spans. One that a late span has changed is judged again."""
        query = self.select(traces, traces).where(~traces.c.expired)
        found = self.among(query, traces.c.id, [trace.id for trace in new])
        old = {trace.id: trace for trace in self._pieces.traces([row.body for row in found])}
        changed = [
            t for t in new if t.id in old and t.but(time=t.time or old[t.id].time) != old[t.id]
        ]
        # One that only gains its requests is the same run, and keeps its scores.
        judged = [
            t.id
            for t in changed
            if t.but(time=t.time or old[t.id].time, transcript=None) != old[t.id]
            or t.is_conversation
        ]
        seen = {row.id for row in found if row.observed and not row.heldout}
        if rows := self._rows(changed, [trace.content for trace in changed]):
            weeks = [*(row.week for row in found), *(row["week"] for row in rows)]
            Marks(self.db, self.agent).set(UNSWEPT, True)
            with self.changing(weeks) as connection:
                for table in (scores, diagnoses):
                    connection.execute(self.delete(table, table.c.trace_id.in_(judged)))
                rows = self._pieces.packed(connection, rows)
                connection.execute(self.db.putting(traces, rows[0].keys() - {"arrived"}), rows)
        # A late root may name another subject, for text that L2 has read already.
        self.move_to_train({trace.subject for trace in changed if trace.id in seen})
        self.add([trace for trace in new if trace.id not in old])

    def sweep(self) -> None:
        """Deletes what replaced traces left behind. It reads every trace, so it waits till last."""
        if (marks := Marks(self.db, self.agent)).get(UNSWEPT):
            with self.changing([]) as connection:
                self._pieces.sweep(connection)
            marks.set(UNSWEPT, False)

    def _rows(self, new: list[Trace], contents: list[str]) -> list[Row]:
        now, inputs = datetime.now(UTC), list(map(question_of, new))
        sides = self._sides(new, inputs)
        return [
            self.row(
                trace if trace.time else trace.but(time=now),
                "id",
                "subject",
                "sample_rate",
                week=week_of(trace.time or now),
                heldout=heldout,
                content=content,
                observed=False,
                arrived=now.timestamp(),
                question=question,
                size=len(to_json(trace, fallback=str)),
            )
            for trace, content, question, heldout in zip(new, contents, inputs, sides, strict=True)
        ]

    def move_to_train(self, subjects: set[str]) -> None:
        """Stops holding out subjects whose text a person has seen. Their later traces follow."""
        query = self.select(traces, traces.c.subject).where(traces.c.heldout).distinct()
        if moved := len(self.among(query, traces.c.subject, subjects)):
            say(f"Moved to train, as their text was shown: {count(moved, 'held-out subject')}.")
        change = self.update(traces, traces.c.subject == sa.bindparam("shown"))
        if weeks := self.weeks_of(traces.c.subject, subjects):
            rows = [{"shown": subject} for subject in subjects]
            with self.changing(weeks) as connection:
                connection.execute(change.values(heldout=False, arrived=0), rows)

    def ids(self) -> set[str]:
        return set(self.bodies(self.select(traces, traces.c.id)))

    def by_id(self, ids: list[str], *, heldout: bool = True) -> dict[str, Trace]:
        """`heldout` says whether held-out traces are included."""
        query = self.select(traces).where(sa.true() if heldout else ~traces.c.heldout)
        found = self._pieces.traces([body for (body,) in self.among(query, traces.c.id, ids)])
        return {trace.id: self._on_read(trace) for trace in found}

    def cards(self, first: date, last: date, *conditions: sa.ColumnElement[bool]) -> list[Card]:
        """A card for each trace of these weeks that still has its text."""
        return [Card(*row) for row in self.db.read(self._cards(first, last).where(*conditions))]

    def _cards(self, first: date, last: date) -> sa.Select:
        query = self.select(traces, *(traces.c[name] for name in Card._fields))
        return query.where(traces.c.week.between(first, last), ~traces.c.expired)

    def some(self, first: date, last: date, most: int, *, heldout: bool = True) -> Iterator[Trace]:
        """A quick sample for estimates. It is ordered by a digest, which is as good as random."""
        query = self._cards(first, last).order_by(traces.c.question, traces.c.id)
        query = query if heldout else query.where(~traces.c.heldout)
        rows = self.db.read(query.limit(most))
        return self.each(_fitting((Card(*row) for row in rows), most))

    def beside(self, trace: Trace, most: int) -> list[Trace]:
        """Other traces of its subject and its week, on its own side of the split."""
        own = self.select(traces, traces.c.week, traces.c.heldout).where(traces.c.id == trace.id)
        cards = [
            Card(*row)
            for week, heldout in self.db.read(own)
            for row in self.db.read(
                self._cards(week, week)
                .where(traces.c.subject == trace.subject, traces.c.heldout == heldout)
                .order_by(traces.c.id)
                .limit(most)
            )
        ]
        return list(self.each(card for card in cards if card.id != trace.id))

    def visible(self, first: date, last: date) -> list[Card]:
        return self.cards(first, last, ~traces.c.heldout)

    def training(self, first: date, last: date) -> list[Card]:
        return [card for card in self.visible(first, last) if split_of(card.subject) == "train"]

    def unseen(self, first: date, last: date) -> list[Card]:
        """The cards that the gate may use: nobody was shown their subject or their input."""
        cards = self.cards(first, last, traces.c.heldout, *_never_shown())
        return [card for card in cards if card.may_be_tested]

    def first_seen_after(self, moment: datetime, first: date, last: date) -> list[Card]:
        """The cards, of any split, whose subject and input nobody can have seen by then."""
        since = moment.timestamp()
        unknown = _never_shown(_shown.c.arrived <= since)
        return self.cards(first, last, traces.c.arrived > since, *unknown)

    def sides_of(self, new: list[Trace]) -> list[bool]:
        """Whether each would be held out."""
        return self._sides(new, list(map(question_of, new)))

    def _sides(self, new: list[Trace], questions: list[str]) -> list[bool]:
        """Whether each trace is held out, either by its subject or because an equal input is."""
        drawn = {name for name in {trace.subject for trace in new} if is_heldout(name)}
        query = self.select(traces, traces.c.subject).where(~traces.c.heldout).distinct()
        subjects = drawn - {name for (name,) in self.among(query, traces.c.subject, drawn)}

        ids = {trace.id for trace in new}
        about = traces.c.question, sa.func.min(sa.cast(traces.c.heldout, sa.Integer))
        query = self.select(traces, *about, sa.func.min(traces.c.id), sa.func.count())
        stored = self.among(query.group_by(traces.c.question), traces.c.question, {*questions})
        # A trace that is being stored again does not count as an earlier one with its input.
        known = {asked: bool(held) for asked, held, name, n in stored if n > 1 or name not in ids}
        found = []
        for trace, question in zip(new, questions, strict=True):
            own = trace.subject in subjects
            by_input = known.setdefault(question, own)
            found.append(by_input or (own and trace.subject != trace.id))
        return found

    def pages(self, cards: Iterable[Card]) -> Iterator[list[Trace]]:
        """In the order given, and never more at once than fits in memory."""
        for page in constrained_batches(cards, PAGE_SIZE, PAGE, lambda card: card.size, False):
            found = self.by_id([card.id for card in page])
            yield [found[card.id] for card in page if card.id in found]

    def each(self, cards: Iterable[Card]) -> Iterator[Trace]:
        return chain.from_iterable(self.pages(cards))

    def load(self, cards: Iterable[Card], most: int = MOST_IN_MEMORY) -> list[Trace]:
        """The first of them, as many as fit in memory."""
        return list(self.each(_fitting(cards, most)))

    def between(
        self, first: date, last: date, *, heldout: bool | None = None, most: int = MOST_IN_MEMORY
    ) -> list[Trace]:
        """The traces of these weeks, or a random sample if they exceed `most` or the memory."""
        side = sa.true() if heldout is None else traces.c.heldout == heldout
        found = self.load(in_turns(self.cards(first, last, side), "sample"), most)
        return sorted(found, key=lambda trace: trace.id)

    def counts(self) -> dict[date, Counts]:
        def make(week: date) -> tuple[Any, ...]:
            count = sa.func.count
            query = self.select(
                traces,
                count(),
                count().filter(~traces.c.observed & ~traces.c.expired),
                count().filter(traces.c.heldout),
                count(UNIT.distinct()),
                sa.func.sum(1 / traces.c.sample_rate),
            )
            return tuple(self.db.read(query.where(traces.c.week == week))[0])

        return {week: Counts(*n) for week, n in self.by_week("traces", make).items() if n[0]}

    def per_week(self) -> dict[date, int]:
        return {week: counts.traces for week, counts in self.counts().items()}

    def mark_observed(self, week: date) -> None:
        if self.counts().get(week, Counts()).unobserved:
            change = self.update(traces, traces.c.week == week, ~traces.c.observed)
            with self.changing([week]) as connection:
                connection.execute(change.values(observed=True))
        until = agents.c.observed_until
        behind = until.is_(None) | (until < week)
        self.db.write(self.update(agents, behind).values(observed_until=week))

    def observed_until(self) -> date | None:
        return next(iter(self.bodies(self.select(agents, agents.c.observed_until))), None)

    def stamps(self) -> dict[str, str]:
        return dict(self.db.read(self.select(files, files.c.path, files.c.stamp)))

    def note_file(self, path: str, stamp: str, bad_rows: list[BadRow]) -> None:
        rows = [bad.model_dump() for bad in bad_rows]
        self.db.put(files, [{"agent": self.agent, "path": path, "stamp": stamp, "bad_rows": rows}])

    def bad_rows(self, paths: list[str]) -> list[BadRow]:
        noted = dict(self.db.read(self.select(files, files.c.path, files.c.bad_rows)))
        return [BadRow(**row) for path in paths for row in noted.get(path, [])]


def _fitting(cards: Iterable[Card], most: int) -> Iterable[Card]:
    return next(iter(constrained_batches(cards, MEMORY, most, lambda card: card.size, False)), ())
