"""Removes text from the store: one subject's, or all that is older than `retention_weeks`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path

from more_itertools import chunked

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import Agent, load_agent, unloaded_agent
from rsi_pipeline.config.loop import MOST_SHARDS
from rsi_pipeline.core.records import Record
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.sdk.redaction.redactor import KEY, Redactor
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.database import MOST_PARAMETERS, open_database
from rsi_pipeline.store.marks import EVERY_AGENT, Marks
from rsi_pipeline.store.names import Names
from rsi_pipeline.triage import inbox


class Erased(Record):
    marks: set[str]  # names, ids and sentences by which a log can show the subject
    traces: list[str]
    failures: list[str]


def erase(store: Store, subject: str, *, everywhere: bool = False) -> Erased:
    """`everywhere` also keeps them out of the agents that are added later."""
    intake.require_same_key(store)  # or the subject's stand-in would be another
    name, short = store.redactor.names(subject)
    # Its short name counts too, unless another subject has claimed that.
    is_theirs = short != name and Names(store.database, store.name).claim(short, name)
    names = {subject, name, short} if is_theirs else {subject, name}
    # If the redaction key is kept outside the store, a hash of the raw name would weaken it.
    hidden = os.environ.get(KEY) and name != subject
    store.marks.erase(names - {subject} if hidden else names)
    if everywhere:
        default, _ = Redactor(seal=store.marks.key).names(subject)
        Marks(store.database, EVERY_AGENT).erase({default} if hidden else {default, subject})
    # Wait for work under way, which may hold their text and would store it after the erasure.
    weeks = store.removal.weeks_with(names)
    shards = (f"l1_scores {week} {n}" for week in weeks for n in range(MOST_SHARDS))
    for work in ("import", "pull", "spans", "traces", "agreement", "triage", *shards):
        with store.working_on(work):
            pass
    with _rounds_and_tests_waiting(store):
        inbox.collect(store)
        parts = list(chunked(store.spans.runs_of(names), MOST_PARAMETERS)) or [[]]
        found = [store.removal.erase(names, part) for part in parts]
    traces, failures, said = (sorted(set().union(*each)) for each in zip(*found, strict=True))
    store.marks.erase_runs(traces)  # a late span may name no subject
    return Erased(marks={*names, *traces, *said}, traces=traces, failures=failures)


def every_agent() -> list[Agent]:
    """Every agent in the store, even one whose folder is gone or on another machine."""
    with open_database() as database:
        folders = agents.folders(database)
    if not folders:
        place = database.place
        raise RsiError(f"The store at {place} is empty. Check RSI_HOME and RSI_DATABASE_URL.")

    def agent(name: str, folder: Path) -> Agent:
        with suppress(RsiError):
            if (found := load_agent(folder)).name == name:
                return found
        say(f"The folder of {name} cannot be read, so its own redaction patterns are not applied.")
        return unloaded_agent(folder, name=name)

    return [agent(name, folder) for name, folder in folders.items()]


def first_kept(agent: Agent) -> date:
    if not (weeks := agent.config.retention_weeks):
        raise RsiError(f"{agent.name} keeps all text. Set retention_weeks in agent.yaml.")
    return this_week() - weeks * WEEK


def remove_old_text(agent: Agent, store: Store) -> dict[str, int]:
    with _rounds_and_tests_waiting(store):
        return store.removal.expire(first_kept(agent))


@contextmanager
def _rounds_and_tests_waiting(store: Store) -> Iterator[None]:
    with ExitStack() as locks:
        for work in ("round", "L2", "examining", "test"):
            locks.enter_context(store.working_on(work))
        yield
