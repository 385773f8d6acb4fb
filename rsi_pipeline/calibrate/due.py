"""Says when enough new reviews have come for a calibration that nobody asked for."""

import time

from rsi_pipeline._util.text import count
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.store import Store

USED_UNTIL = "reviews calibrated on"


def why_not_due(config: AgentConfig, store: Store) -> str | None:
    if not (least := config.calibration.new_reviews):
        return "calibration.new_reviews is null, so only a person starts a calibration."
    if pending := proposals.pending(store.rounds) or proposals.pending(store.judge_rounds):
        return f"An edit awaits a person: {pending}."
    since = store.marks.get(USED_UNTIL) or 0
    new = {review.key for review in store.reviews.all() if review.time.timestamp() > since}
    if len(new) < least:
        return f"Newly reviewed: {count(len(new), 'row')}. Calibration starts at {least}."
    return None


def note_used(store: Store) -> None:
    """The reviews so far have nothing more to give."""
    store.marks.set(USED_UNTIL, time.time())
