"""The review queue, people's answers, and the latest studies of the judges."""

from datetime import date
from typing import Any, NamedTuple, TypeVar

from rsi_pipeline.core.records import Cause, Queued, Record, Review, Score
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.findings import SCORED
from rsi_pipeline.store.tables import diagnoses, queue, reviews, scores, studies, traces

Study = TypeVar("Study", bound=Record)


class Scored(NamedTuple):
    score: Score
    cause: Cause | None
    subject: str
    week: date
    heldout: bool


class Reviews(AgentRows):
    def add(self, new: list[Review]) -> None:
        """Nothing updates or deletes a review."""
        if new:
            self.db.write(reviews.insert(), [self.row(review) for review in new])

    def all(self) -> list[Review]:
        """Oldest first."""
        return self.records(Review, self.select(reviews).order_by(reviews.c.id))

    def enqueue(self, items: list[Queued]) -> None:
        self.db.put(queue, [self.row(item, "trace_id", "dimension") for item in items])

    def queue(self) -> dict[tuple[str, str], Queued]:
        items = self.records(Queued, self.select(queue))
        return {item.key: item for item in items}

    def held_out(self) -> set[str]:
        """The queue's traces that nobody may be shown. Their reviews came from elsewhere."""
        return self._in_queue(traces.c.heldout)

    def expired(self) -> set[str]:
        """The queue's traces that had lost their text when their reviews came."""
        return self._in_queue(traces.c.expired)

    def _in_queue(self, condition: Any) -> set[str]:
        queued = traces.c.id.in_(self.select(queue, queue.c.trace_id))
        return set(self.bodies(self.select(traces, traces.c.id).where(queued, condition)))

    def scored(self, first: date, last: date) -> dict[tuple[str, str], Scored]:
        """The random samples' scores."""
        is_drawn = scores.c.week.between(first, last) & ~scores.c.screened
        return self._scored(is_drawn & scores.c.value.is_not(None))

    def scored_in_queue(self) -> dict[tuple[str, str], Scored]:
        queued, ids = self.queue(), self.select(queue, queue.c.trace_id)
        found = self._scored(scores.c.trace_id.in_(ids))
        return {key: row for key, row in found.items() if key in queued}

    def save_study(self, study: Record) -> None:
        self.db.put(studies, [self.row(study, kind=type(study).__name__)])

    def study(self, kind: type[Study]) -> Study | None:
        return self.first(kind, self.select(studies).where(studies.c.kind == kind.__name__))

    def _scored(self, condition: Any) -> dict[tuple[str, str], Scored]:
        about = diagnoses.c.cause, traces.c.subject, scores.c.week, traces.c.heldout
        query = self.select(scores, scores.c.body, *about).select_from(SCORED)
        # In a fixed order, or the last digits of a sum would change from one read to the next.
        query = query.order_by(scores.c.trace_id, scores.c.dimension)
        rows = self.db.read(query.where(scores.c.in_force, condition))
        found = (Scored(Score.model_validate(body), *rest) for body, *rest in rows)
        return {(row.score.trace_id, row.score.dimension): row for row in found}
