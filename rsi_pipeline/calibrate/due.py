"""Says which judge has enough new reviews for a calibration that nobody asked for."""

from collections import Counter
from datetime import datetime

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.reviews.answers import fits
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.store import Store

TRIED, LOOKED = "judges calibrated", "judges looked at"


def new_reviews(agent: Agent, store: Store) -> dict[str, int]:
    """By judge, the rows reviewed since its last edit was sought. The longest waiting is first.

    A judge is left out if no review has come since a run last looked at it.
    """
    tried, looked = (store.marks.get(name) or {} for name in (TRIED, LOOKED))
    rows = {
        (target, review.key, review.time.timestamp())
        for review in store.reviews.all()
        if fits(agent.rubric, review)
        for target in [review.dimension, *[L2] * bool(review.cause)]
        if target == L2 or not agent.rubric.dimension(target).is_coded
    }
    new = {(target, key) for target, key, time in rows if time > tried.get(target, 0)}
    sizes = Counter(target for target, _ in new)
    waiting = {target for target, _, time in rows if time > looked.get(target, 0)}
    return {t: sizes[t] for t in sorted(waiting, key=lambda t: (looked.get(t, 0), -sizes[t], t))}


def note_run(store: Store, target: str, began: datetime, *, has_tried: bool) -> None:
    """A run that could seek no edit uses up no reviews, so the next may follow after a few more."""
    for name in (LOOKED, TRIED) if has_tried else (LOOKED,):
        store.marks.set(name, (store.marks.get(name) or {}) | {target: began.timestamp()})
