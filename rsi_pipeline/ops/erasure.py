"""Erases one subject from the store."""

import os
from contextlib import closing, suppress
from pathlib import Path

from more_itertools import chunked

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import Agent, load_agent, unloaded_agent
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.config.loop import MOST_SHARDS
from rsi_pipeline.core.records import Record
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.sdk.redaction.redactor import KEY, Redactor
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.database import MOST_PARAMETERS, open_database
from rsi_pipeline.store.keys import EVERY_AGENT, key_of
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.names import Names
from rsi_pipeline.triage import inbox


class Erased(Record):
    marks: set[str]  # whatever shows one of these, shows the subject
    traces: list[str]
    failures: list[str]


def erase(store: Store, subject: str, *, everywhere: bool = False) -> Erased:
    """`everywhere` also keeps them out of the agents that are added later."""
    intake.require_same_key(store)  # or the subject's stand-in would be another
    names = _names_of(store, subject)
    # With the key outside the store, a mark of the subject as typed would be the weaker hash.
    hidden = os.environ.get(KEY) and store.redactor.names(subject)[0] != subject
    store.marks.erase(names - {subject} if hidden else names)
    if everywhere:
        name, _ = Redactor(seal=key_of(store.database)).names(subject)
        Marks(store.database, EVERY_AGENT).erase({name} if hidden else {name, subject})
    # Work under way may hold their text, and would write of it afterwards.
    weeks = store.removal.weeks_with(names)
    shards = (f"l1_scores {week} {n}" for week in weeks for n in range(MOST_SHARDS))
    for work in ("import", "pull", "spans", "traces", "agreement", "triage", *shards):
        with store.working_on(work):
            pass
    with store.working_on("round"), store.working_on("L2"):
        inbox.collect(store)
        parts = list(chunked(store.spans.runs_of(names), MOST_PARAMETERS)) or [[]]
        found = [store.removal.erase(names, part) for part in parts]
    traces, failures, said = (sorted(set().union(*each)) for each in zip(*found, strict=True))
    store.marks.erase_runs(traces)  # a late span may name no subject
    return Erased(marks={*names, *traces, *said}, traces=traces, failures=failures)


def _names_of(store: Store, subject: str) -> set[str]:
    """A short name goes too, unless it is known to be another's."""
    name, short = store.redactor.names(subject)
    is_theirs = short != name and Names(store.database, store.name).claim(short, name)
    return {subject, name, short} if is_theirs else {subject, name}


def every_agent() -> list[Agent]:
    """One whose folder is gone, or on another machine, still has rows."""
    with closing(open_database(rsi_home())) as database:
        folders = agents.folders(database)
    if not folders:
        raise RsiError(
            f"The store at {database.place} is empty. Check RSI_HOME and RSI_DATABASE_URL."
        )

    def agent(name: str, folder: Path) -> Agent:
        with suppress(RsiError):
            if (found := load_agent(folder)).name == name:
                return found
        say(f"The folder of {name} cannot be read, so its own redaction patterns are not applied.")
        return unloaded_agent(folder, name=name)

    return [agent(name, folder) for name, folder in folders.items()]


def compact() -> None:
    with closing(open_database(rsi_home())) as database:
        database.compact()
