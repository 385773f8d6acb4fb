"""A tool loop that was logged request by request is one run, which its last row holds in full."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from rsi_pipeline._util.text import digest
from rsi_pipeline.core import transcripts
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.loop.ingest.chats.parts import Call
from rsi_pipeline.loop.ingest.readers.rows import Row, named_subject

MOST_WAITING = 2000  # some agents answer with a call, and nothing ever follows
MOST_AHEAD = 100  # rows. A log that is newest first has a loop's end before its start
MOST_ENDS = 2000
MOST_WORDS = 100_000
HANDOFF = "transfer_to_"
UNIQUE_ID = 16  # characters. A shorter one, such as call_0, may be in any run


def folded(rows: Iterable[Row]) -> Iterator[Row]:
    """Joins the rows of each loop. A row whose call is never answered comes last."""
    waiting: list[Row] = []
    ready: deque[Row] = deque()
    set_aside = SetAside()
    for row in map(_with_its_ends, rows):
        set_aside.note(row)
        # A row that answers no call can only continue a handoff, and only a recent one.
        first = 0 if row.lacks else max(len(waiting) - MOST_AHEAD, 0)
        for n in reversed(range(first, len(waiting))):
            if not waiting[n].ends_on.isdisjoint(row.lacks) or _hands_over(waiting[n], row):
                row = _joined(waiting.pop(n), row)
        if row.chat and not row.chat.is_run:  # a whole conversation awaits no earlier row
            row = row._replace(lacks=())
        if not row.ends_on:
            ready.append(row)
        elif not (_join_to_later(row, ready) or _join_to_later(row, waiting)):
            waiting.append(row)
        while ready and (not ready[0].lacks or len(ready) > MOST_AHEAD):
            yield ready.popleft()
        if len(waiting) > MOST_WAITING:
            yield set_aside.checked(waiting.pop(0))
    yield from (*ready, *map(set_aside.checked, waiting))


class SetAside:
    """A loop whose end cannot be read must not be judged on its start."""

    def __init__(self) -> None:
        self._by_word: dict[str, BadRow] = {}  # each word that may be a call's id

    def note(self, row: Row) -> None:
        if isinstance(row.item, BadRow) and isinstance(row.given, dict):
            if len(self._by_word) > MOST_WORDS:
                self._by_word.clear()
            words = re.findall(rf"[\w-]{{{UNIQUE_ID},}}", str(row.given), re.ASCII)
            self._by_word.update(dict.fromkeys(words, row.item))

    def checked(self, row: Row) -> Row:
        if not (end := self._by_word.get(str(row.call_ids[-1]))):
            return row
        return Row(row.number, end.but(row=row.number), row.given)


@dataclass
class Ends:
    """Tracks the loops that run from one file into another, by the keys of their calls."""

    open: dict[str, tuple[str, int]] = field(default_factory=dict)  # a trace's id and tokens
    continued: dict[str, None] = field(default_factory=dict)

    def linked(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Each row with the traces that it completes, unless another row has completed it."""
        for row in rows:
            if (trace := row.trace) and (row.lacks or row.ends_on):
                earlier = dict(self.open[key] for key in row.lacks if key in self.open)
                trace = trace.but(tokens=(trace.tokens or 0) + sum(earlier.values()) or None)
                row = row._replace(item=trace, completes=(*earlier,))
                self.open |= dict.fromkeys(row.ends_on, (trace.id, trace.tokens or 0))
                self.continued |= dict.fromkeys(row.lacks)
                for known in (self.open, self.continued):
                    while len(known) > MOST_ENDS:
                        del known[next(iter(known))]
            if not self.is_continued(row):
                yield row

    def is_continued(self, row: Row) -> bool:
        return any(key in self.continued for key in row.ends_on)


def _with_its_ends(row: Row) -> Row:
    """Notes which of the row's calls have their results in it, and which still wait for them."""
    chat, trace = row.chat, row.trace
    if row.grows or not (chat and trace and trace.tool_calls):
        return row
    calls = [call for message in chat.asked + chat.said for call in message.calls]
    own = [call for call in calls[-len(trace.tool_calls) :] if not call.is_hosted]
    last = [*takewhile(lambda message: message.role == "assistant", reversed(chat.said))]
    if not chat.is_run:
        if not all(call.id for call in own):  # it may be another conversation that began alike
            return row
        last = chat.asked[-1:]
    keys = [_key(trace, call, position) for position, call in enumerate(own)]
    answered = len(keys) - sum(not call.is_hosted for message in last for call in message.calls)
    ids = [name for name, step in chat.steps if step.kind == "tool"]
    return row._replace(
        lacks=tuple(keys[:answered]),
        ends_on=frozenset(keys[answered:]),
        call_ids=tuple(ids[-len(trace.tool_calls) :]),
    )


def _hands_over(earlier: Row, later: Row) -> bool:
    """After a handoff, the next agent's request may hold the question and none of the calls."""
    old, new = earlier.trace, later.trace
    if later.lacks or later.replaces or not (old and new):
        return False
    is_same = old.input == new.input and named_subject(old) == named_subject(new)
    return is_same and old.prompt != new.prompt and old.tool_calls[-1].name.startswith(HANDOFF)


def _key(trace: Trace, call: Call, position: int) -> str:
    if len(str(call.id)) >= UNIQUE_ID:
        return digest(call.id, call.name, call.arguments)
    return digest(named_subject(trace), trace.input, len(trace.history), position, call)


def _join_to_later(row: Row, others: list[Row] | deque[Row]) -> bool:
    """Whether the next row of its loop was among `others`, and has absorbed it."""
    for n, later in enumerate(others):
        if not row.ends_on.isdisjoint(later.lacks):
            others[n] = _joined(row, later)
            return True
    return False


def _joined(earlier: Row, later: Row) -> Row:
    assert isinstance(earlier.item, Trace) and isinstance(later.item, Trace)
    tokens = (earlier.item.tokens or 0) + (later.item.tokens or 0)
    last = max((n for n, key in enumerate(later.lacks) if key in earlier.ends_on), default=-1)
    # An agent may leave its older calls out of a request, to save context.
    dropped = {
        name: step
        for name, step in zip(earlier.call_ids, earlier.item.tool_calls, strict=False)
        if len(str(name)) >= UNIQUE_ID and name not in later.call_ids
    }
    old, new = earlier.item.transcript, later.item.transcript
    return later._replace(
        item=later.item.but(
            tokens=tokens or None,
            steps=[*dropped.values(), *later.item.steps],
            transcript=old and new and transcripts.joined(old, new, overlaps=True),
        ),
        call_ids=(*dropped, *later.call_ids),
        replaces=(*later.replaces, *earlier.replaces, earlier.given),
        lacks=earlier.lacks + later.lacks[last + 1 :],
    )
