"""Draws the review queue, and keeps people's answers. Nothing here calls a model."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Queued, Record, Review
from rsi_pipeline.core.subjects import review_subject, split_of
from rsi_pipeline.core.weeks import week_of, weeks_between
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews.queue import Key, draw, turn
from rsi_pipeline.store import Store

USUAL_DRAW = 50
LONGEST_NAME, LONGEST_NOTE = 100, 5000


class Progress(Record):
    queued: int
    random: int
    waiting: int
    reviews: int
    reviewers: int
    set_aside: int  # reviews that do not fit today's rubric


def progress(rubric: Rubric, store: Store) -> Progress:
    queued = store.reviews.queue().values()
    counted = [review for reviews in standing(rubric, store).values() for review in reviews]
    return Progress(
        queued=len(queued),
        random=sum(item.probability is not None for item in queued),
        waiting=len(waiting(rubric, store)),
        reviews=len(counted),
        reviewers=len({review.reviewer.casefold() for review in counted}),
        set_aside=sum(not fits(rubric, review) for review in store.reviews.all()),
    )


def draw_queue(
    rubric: Rubric, store: Store, size: int = USUAL_DRAW, dimension: str | None = None
) -> int:
    """Gives the number of new rows. Held-out subjects are never shown to a person."""
    names = rubric.names(dimension)
    with store.working_on("reviews"):
        window, queued = store.window(), store.reviews.queue()
        scored = store.reviews.scored(*window)
        rows = {key: row for key, row in scored.items() if key[1] in names and not row.heldout}
        if not rows:
            raise RsiError("There are no scores to review yet. The command rsi run makes them.")
        doubtful = [
            key
            for key, row in rows.items()
            if len(set(row.score.votes) - {None}) > 1 or row.cause in ("judge", "rubric")
            if split_of(review_subject(row.subject)) == "train"  # tuning uses only these
        ]
        weeks = sorted({row.week for row in rows.values()})
        items = draw(rows, doubtful, queued, weeks, size)
        store.reviews.enqueue(items)
    return sum(item.key not in queued for item in items)


def standing(rubric: Rubric, store: Store) -> dict[Key, list[Review]]:
    """Each person's latest review of a row, where that fits today's rubric."""
    latest = defaultdict[Key, dict[str, Review]](dict)
    for review in store.reviews.all():
        if fits(rubric, review):
            latest[review.key][review.reviewer.casefold()] = review
    return {key: list(by_person.values()) for key, by_person in latest.items()}


def fits(rubric: Rubric, review: Review) -> bool:
    return review.scale == rubric.levels and review.dimension in rubric.names()


def waiting(rubric: Rubric, store: Store, reviewer: str | None = None) -> list[Queued]:
    """The rows with no review, then any that only others have reviewed. None is held out."""
    names, done = rubric.names(), standing(rubric, store)
    hidden = store.reviews.held_out() | store.reviews.expired()

    def is_open(key: Key) -> bool:
        people = [review.reviewer.casefold() for review in done.get(key, [])]
        return reviewer.strip().casefold() not in people if reviewer else not people

    found = [q for key, q in store.reviews.queue().items() if key[1] in names and is_open(key)]
    found = [item for item in found if item.trace_id not in hidden]
    return sorted(found, key=lambda q: (q.key in done, turn(q)))


def review_of(rubric: Rubric, key: Key, reviewer: str, level: float, **more: Any) -> Review:
    """Raises ValueError if the answer is not valid."""
    if level not in rubric.levels:
        raise ValueError(f"level is {level:g}, not one of {', '.join(map(str, rubric.levels))}")
    if not 0 < len(reviewer.strip()) <= LONGEST_NAME:
        raise ValueError(f"the reviewer needs a name of 1 to {LONGEST_NAME} characters")
    if len(more.get("note", "")) > LONGEST_NOTE:
        raise ValueError(f"the note is longer than {LONGEST_NOTE:,} characters")
    return Review(
        trace_id=key[0],
        dimension=key[1],
        reviewer=reviewer.strip(),
        level=int(level),
        scale=rubric.levels,
        rule=rubric.dimension(key[1]).description,
        time=datetime.now(UTC),
        **more,
    )


def _said(review: Review) -> tuple[object, ...]:
    return review.key, review.reviewer.casefold(), review.level, review.note, review.cause


def _said_now(rubric: Rubric, store: Store) -> set[tuple[object, ...]]:
    return {_said(review) for reviews in standing(rubric, store).values() for review in reviews}


def corrected_since(rubric: Rubric, store: Store, given: list[Review]) -> list[Review]:
    """Answers that their reviewer has given before and then changed, as in an old file."""
    ever = {_said(r) for r in store.reviews.all() if fits(rubric, r)}
    old = ever - _said_now(rubric, store)
    return [review for review in given if _said(review) in old]


def add(rubric: Rubric, store: Store, given: list[Review], *, random: bool = False) -> int:
    """Gives the number of new reviews. `random` says that rows not in the queue are a sample."""
    with store.working_on("reviews"):
        known = _said_now(rubric, store)
        latest = {_said(review)[:2]: review for review in given}.values()
        new = [review for review in latest if _said(review) not in known]
        traces = store.traces.by_id([review.trace_id for review in given]).values()
        queued = store.reviews.queue()
        items = {r.key: Queued(trace_id=r.trace_id, dimension=r.dimension) for r in given}
        items = {key: item for key, item in items.items() if key not in queued}
        if random and items:
            weeks = sorted(week_of(trace.time) for trace in traces if trace.time)
            weeks = weeks_between(weeks[0], weeks[-1])
            total = sum(n for week, n in store.traces.per_week().items() if week in weeks)
            sizes = Counter(dimension for _, dimension in items)
            for key, item in items.items():
                items[key] = item.but(probability=sizes[item.dimension] / total, weeks=weeks)
        store.reviews.enqueue(list(items.values()))
        store.reviews.add(new)
    return len(new)
