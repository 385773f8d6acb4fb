"""Fixes the order in which held-out subjects meet a candidate, before anything runs."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import islice
from typing import Self

from more_itertools import map_reduce

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Pair, Trace, Trial
from rsi_pipeline.core.subjects import Card, in_turns, is_heldout, lottery
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.validate.gate import ENOUGH_FOR_HARM
from rsi_pipeline.runners.rollout import Reruns, whole

RECENT_WEEKS = 2  # the newest week has often only just begun
MOST_OF_A_SUBJECT = 20  # traces that are searched for one that a dimension applies to


@dataclass(frozen=True)
class Pool:
    """The held-out traces. Their text is read only as it is needed."""

    cards: list[Card]
    read: Callable[[Iterable[Card]], Iterable[Trace]]
    late: Collection[str] = ()  # the ids of those that are here only for coming after the candidate
    reruns: Reruns = whole

    @classmethod
    def of(cls, traces: Iterable[Trace]) -> Self:
        by_id = {trace.id: trace for trace in traces if is_heldout(trace.subject)}
        cards = list(map(Card.of, by_id.values()))
        return cls(cards, lambda wanted: [by_id[card.id] for card in wanted])

    @property
    def recent_since(self) -> date:
        return min(sorted({card.week for card in self.cards})[-RECENT_WEEKS:], default=date.min)

    def reruns_of_subject(self, trace: Trace) -> Iterator[Trace]:
        """If each message made a trace, this adds the turns of the subject's others that week.

        Otherwise a subject might be tested on its goodbye alone. They count as this trace's turns.
        """
        own = iter(self.reruns(trace))
        yield from (first := list(islice(own, 1)))
        if trace.is_conversation or not (first and first[0].turn):
            yield from own
            return
        cards = self._by_subject[trace.subject]
        weeks = {card.week for card in cards if card.id == trace.id}
        near = [card for card in cards if card.week in weeks and card.id != trace.id]
        others = [
            each.but(turn=each.turn.but(trace_id=trace.id, number=_number_for(each)))
            for other in self.read(in_turns(near, trace.id, MOST_OF_A_SUBJECT))
            for each in islice(self.reruns(other), MOST_OF_A_SUBJECT)
            if each.turn
        ]
        yield from sorted([*own, *others], key=lambda each: lottery("turn", each.id))

    @cached_property
    def _by_subject(self) -> dict[str, list[Card]]:
        return map_reduce(self.cards, lambda card: card.subject)


@dataclass
class Queue:
    """Subjects, each once, and no two with the same input."""

    room: int
    met: set[str]
    cards: list[Card] = field(default_factory=list)
    has_more: bool = False  # whether a subject was turned away for lack of room

    def offer(self, card: Card) -> None:
        if not self.met & (names := {f"subject {card.subject}", f"input {card.question}"}):
            self.has_more = len(self.cards) >= self.room
            if not self.has_more:
                self.met |= names
                self.cards.append(card)


@dataclass(frozen=True)
class Lineup:
    main: Queue  # the subjects that the edit aims at
    by_dimension: dict[str, Queue]
    shares: dict[str, float]  # the share of the traces that each dimension concerns
    wider: set[str]  # the dimensions that also concern traces which the edit does not aim at
    not_rerun: float  # the share that cannot be rerun, and so is in no queue

    @property
    def due(self) -> list[str]:
        """The dimensions that there are fresh subjects for."""
        return [name for name, queue in self.by_dimension.items() if queue.cards]


def line_up(trial: Trial, rubric: Rubric, pool: Pool, worn: Collection[str], most: int) -> Lineup:
    """The newest subjects go first. `worn` subjects, which other candidates have met, go last."""
    candidate, since = trial.candidate, pool.recent_since
    main = Queue(most, _met(pair for pair in trial.pairs if not pair.only_for))
    room = min(most, ENOUGH_FOR_HARM)
    queues = {
        d.name: Queue(room, _met(p for p in trial.pairs if p.was_for(d.name)))
        for d in rubric.dimensions
    }
    # Only the edit seeds the order, so that changing a setting cannot draw a luckier one.
    order = in_turns(pool.cards, digest(candidate.prompt), MOST_OF_A_SUBJECT)
    # Late subjects are all first-time users, so they stand in only when the others are used up.
    order.sort(key=lambda card: (card.id in pool.late, card.subject in worn, card.week < since))
    cards = {card.id: card for card in order}
    concerned, wider, read, not_rerun = Counter[str](), set(), 0, 0
    for trace in pool.read(order):
        read += 1
        not_rerun += not (can_rerun := any(pool.reruns(trace)))
        if can_rerun and trace.may_run(candidate.component):
            due = (d for d in rubric.dimensions if trace.may_run(d.component) and d.applies(trace))
            due = (d for d in due if any(map(d.applies, pool.reruns(trace))))
            concerned.update(names := [d.name for d in due])
            for name in names:
                queues[name].offer(cards[trace.id])
            if set(names) & set(candidate.aim):
                main.offer(cards[trace.id])
            else:
                wider.update(names)
        if all(queue.has_more for queue in (main, *queues.values())):
            break
    shares = {name: n / read for name, n in concerned.items()}
    return Lineup(main, queues, shares, wider, not_rerun / max(read, 1))


def distinct(
    cards: Iterable[Card], after: Iterable[Pair] = (), most: int = sys.maxsize
) -> list[Card]:
    """One trace of each subject and each input, apart from those that `after` has met."""
    queue = Queue(most, _met(after))
    for card in cards:
        queue.offer(card)
        if queue.has_more:
            break
    return queue.cards


def _met(pairs: Iterable[Pair]) -> set[str]:
    return {name for p in pairs for name in (f"subject {p.subject}", f"input {p.question}")}


def _number_for(turn: Trace) -> int:
    """It clashes with no other turn's, and stays the same as the pool grows."""
    return int(digest(turn.id, length=12), 16)
