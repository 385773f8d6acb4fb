"""Says which judge has enough new reviews for a calibration that nobody asked for."""

from collections import Counter
from datetime import datetime

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.reviews.answers import fits
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.store import Store

TRIED = "judges calibrated"


def new_reviews(agent: Agent, store: Store) -> Counter[str]:
    """For each judge, the rows that were reviewed since it was last tried."""
    tried, rubric = store.marks.get(TRIED) or {}, agent.rubric
    rows = {
        (target, review.key)
        for review in store.reviews.all()
        if fits(rubric, review)
        for target in [review.dimension, *[L2] * bool(review.cause)]
        if target == L2 or not rubric.dimension(target).is_coded
        if review.time.timestamp() > tried.get(target, 0)
    }
    return Counter(sorted(target for target, _ in rows))


def note_tried(store: Store, target: str, began: datetime) -> None:
    store.marks.set(TRIED, (store.marks.get(TRIED) or {}) | {target: began.timestamp()})
