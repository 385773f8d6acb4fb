"""What an agent's automation has done, and what it does next. The store holds this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.weeks import LATE_WEEKS, WEEK, week_due, week_of
from rsi_pipeline.loop.ingest.inputs import waiting_inputs
from rsi_pipeline.store import Store

MARK = "tick"
Job = Literal["observe", "improve"]


class Tick(BaseModel):
    """The newest tick: weeks are observed, and then a round runs."""

    looked_until: AwareDatetime | None = None  # no tick from before this is made up
    due: AwareDatetime | None = None  # of the newest one that was made up
    schedule_asked: float = 0  # when the schedule last asked for a run
    began: float = 0
    budget: str = ""  # all its runs share this
    first_week: date | None = None
    job: Job | None = None  # what is left to run
    last_run: str = ""  # the newest whose end has been noted
    failures: int = 0  # of `job`, in a row
    not_before: float = 0

    def is_begun(self, due: datetime) -> bool:
        return self.due is not None and due <= self.due

    def note_end(self, job: Job, end: Literal["done", "failed", "stopped"]) -> None:
        """A run is `stopped` by a person or by its budget, and is then not tried again."""
        if end == "failed":
            self.job, self.failures = job, self.failures + 1
        else:
            self.job, self.failures = "improve" if (job, end) == ("observe", "done") else None, 0


@contextmanager
def held(store: Store) -> Iterator[Tick]:
    """Saves what the caller changes. A schedule and a sensor may come at the same moment."""
    with store.working_on(MARK):
        stored = store.marks.get(MARK)
        yield (tick := Tick.model_validate(stored or {}))
        if (changed := tick.model_dump(mode="json")) != stored:
            store.marks.set(MARK, changed)


def budget_of(agent: str, due: datetime) -> str:
    return f"{agent} tick {due}"


def begin(agent: Agent, store: Store, tick: Tick, due: datetime) -> None:
    """Begins a tick, which takes over whatever the last one left undone."""
    tick.due, tick.began, tick.budget = due, time.time(), budget_of(agent.name, due)
    tick.first_week = weeks_to_observe(agent, store, week_of(due), imported=False)[0]
    tick.job, tick.failures, tick.not_before = "observe", 0, 0


def weeks_to_observe(agent: Agent, store: Store, now: date, *, imported: bool) -> tuple[date, date]:
    """From the oldest week with work left, to this one. `imported` says that the files are in."""
    unobserved = (week for week, counts in store.traces.counts().items() if counts.unobserved)
    starts = [*unobserved, *map(week_due, waiting_inputs(agent, store))]
    starts = [week for week in starts if week >= agent.first_week]
    starts.append(store.window()[0])  # free, unless the judge has changed
    if until := store.traces.observed_until():
        starts.append(max(until - LATE_WEEKS * WEEK, min(store.traces.per_week(), default=until)))
    elif not imported:
        starts.append(agent.first_week)
    return max(min([*starts, now]), agent.first_week), now
