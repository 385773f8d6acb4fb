"""Chooses the traces that L1 judges, as far as the budget goes."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from datetime import date

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Draw
from rsi_pipeline.core.subjects import HELDOUT_SHARE, Card, in_turns
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge, votes_of
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.store import Store

STEP = 10  # traces by which a week's sample grows, and so the smallest sample
OLDER = 0.5  # the share of a week's sampling rate that the week before it gets
PICKED = 1 / 3  # the share of L1's traces that the screen picks, while it is on


def draw(store: Store, judge: Judge, plan: Plan, weeks: Sequence[date]) -> None:
    """Divides L1's budget among these weeks, so that the first to be scored cannot take it all.

    A week that has grown is drawn afresh. Scores of its earlier sample are used again.
    """
    cap, versions = plan.config.budget.traces_per_week, list(judge.versions.values())
    basis, is_free = digest(store.ledger.run, versions), judge.rubric.is_coded
    with store.working_on("draw"):
        sizes, drawn = store.traces.per_week(), store.marks.draws()
        weeks = [
            week
            for week in weeks
            if week in sizes
            if not (last := drawn.get(week)) or (last.among, last.basis) != (sizes[week], basis)
        ]
        samples: dict[date, list[str] | None] = dict.fromkeys(weeks)
        if weeks and (cap or not is_free):
            picked = picked_share(store, judge)
            orders = {}
            for week in weeks:
                had = drawn[week].size if week in drawn else 0  # a sample that is paid for stays
                most = _less(capped(cap, sizes, week) or sizes[week], sizes[week], picked, had)
                orders[week] = [card.id for card in order_of(store, week)[:most]]
            if not is_free:
                done = paid_for(store, judge, min(weeks), max(weeks))
                due = sum(name not in done for order in orders.values() for name in order)
                room = _less(plan.left("l1", plan.costs.scoring), due, picked, 2 * STEP)
                orders = allot(orders, done, room, plan.has_round)
            samples |= orders
        counts = store.traces.counts()
        for week, sample in samples.items():
            store.findings.use(week, versions, None if sample is None else set(sample))
            size = sizes[week] if sample is None else len(sample)
            about = {"among": sizes[week], "subjects": counts[week].subjects}
            store.marks.set_draw(week, Draw(size=size, basis=basis, **about))


def picked_share(store: Store, judge: Judge) -> float:
    """The share of L1's traces that the screen picks, where not all can be judged."""
    return PICKED if judge.settings.screen and store.marks.screening().is_on else 0


def picks_in(room: int, due: int, share: float) -> int:
    """The screen's part of the room. It gets no more than it can fill, held-out traces aside."""
    most = max(due - room, 0) * (1 - HELDOUT_SHARE) / HELDOUT_SHARE
    return int(min(room * share, most))


def _less(room: int, due: int, picked: float, least: int) -> int:
    """The room that the screen's picks leave."""
    return max(room - picks_in(room, due, picked), min(least, room))


def judged_in(
    store: Store, judge: Judge, first: date, last: date, *, screened: bool = False
) -> set[str]:
    """The traces that today's judge has tried to score, with or without the screen's picks."""
    versions = list(judge.versions.values())
    return _whole(judge.rubric, store.findings.tried(first, last, versions, screened=screened))


def paid_for(store: Store, judge: Judge, first: date, last: date) -> set[str]:
    """The traces that cost no calls to score: those judged already, under any cutoffs."""
    todays = set(map(votes_of, judge.versions.values()))
    versions = [each for each in store.findings.judges(first, last) if votes_of(each) in todays]
    return _whole(judge.rubric, store.findings.tried(first, last, versions, screened=True))


def _whole(rubric: Rubric, tried: Mapping[str, set[str]]) -> set[str]:
    always = {d.name for d in rubric.dimensions if not (d.when or d.unless)}
    return {name for name, theirs in tried.items() if always <= theirs}


def order_of(store: Store, week: date) -> list[Card]:
    return in_turns(store.traces.cards(week, week), "sample")


def sample_of(rubric: Rubric, store: Store, week: date) -> list[Card]:
    if not (found := store.marks.draws().get(week)):
        return []
    # A slow grader that keeps failing stops the run, so it must meet the traces in random order.
    is_quick = rubric.is_coded and not any(grader.is_slow for grader in rubric.graders)
    if found.size == found.among and is_quick:
        return sorted(store.traces.cards(week, week))  # in order of id, for faster reads
    return order_of(store, week)[: found.size]


def allot(
    orders: Mapping[date, list[str]], done: Collection[str], room: int, favour_newest: bool
) -> dict[date, list[str]]:
    """The first traces of each week's order, of which at most `room` are not yet done."""
    weeks = sorted((week for week in orders if orders[week]), reverse=True)
    taken = dict.fromkeys(orders, 0)

    def turn(age: int) -> tuple[float, int]:
        """The week whose sample is thinnest goes next. The newest always gets a first step."""
        week = weeks[age]
        weight = len(orders[week]) * (OLDER**age if favour_newest else 1)
        return (taken[week] + STEP) / max(weight, 1e-200) if age or taken[week] else 0, age

    turns = sorted(map(turn, range(len(weeks))))
    while turns:
        week = weeks[age := heapq.heappop(turns)[1]]
        step = orders[week][taken[week] : taken[week] + STEP]
        if step and (cost := sum(name not in done for name in step)) <= room:
            room -= cost
            taken[week] += len(step)
            heapq.heappush(turns, turn(age))
    return {week: order[: taken[week]] for week, order in orders.items()}


def capped(cap: int | None, sizes: Mapping[date, int], week: date) -> int | None:
    """A week that has just begun gets only part of the cap, since it will be sampled again."""
    if cap and week == this_week() and sizes[week] < (before := sizes.get(week - WEEK, 0)) / 2:
        return max(cap * sizes[week] // before, min(cap, 2 * STEP))
    return cap
