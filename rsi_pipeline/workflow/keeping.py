"""Looks after the store: retention, erasure, and the move to Postgres."""

import os
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

from more_itertools import chunked

from rsi_pipeline.config import Agent, load_agent, unloaded_agent
from rsi_pipeline.config.loop import MOST_SHARDS
from rsi_pipeline.errors import RsiError
from rsi_pipeline.home import rsi_home
from rsi_pipeline.ingest.redaction import KEY, Redactor
from rsi_pipeline.progress import say
from rsi_pipeline.records import Record
from rsi_pipeline.store import agents, moving, tables
from rsi_pipeline.store.database import MOST_PARAMETERS, Database
from rsi_pipeline.store.forgetting import Forgetting
from rsi_pipeline.store.keys import EVERY_AGENT, key_of
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.names import Names
from rsi_pipeline.weeks import WEEK, this_week
from rsi_pipeline.workflow import arriving, intake
from rsi_pipeline.workflow.session import Session, open_database, postgres_url


class Erased(Record):
    marks: set[str]  # whatever shows one of these, shows the subject
    traces: list[str]
    failures: list[str]


def first_kept(session: Session) -> date:
    if not (weeks := session.config.retention_weeks):
        raise RsiError(f"{session.agent.name} keeps all text. Set retention_weeks in agent.yaml.")
    return this_week() - weeks * WEEK


def prune(session: Session) -> dict[str, int]:
    with session.working_on("round"), session.working_on("L2"):
        return Forgetting(session.database, session.agent.name).expire(first_kept(session))


def erase(session: Session, subject: str, *, everywhere: bool = False) -> Erased:
    """`everywhere` also keeps them out of the agents that are added later."""
    intake.require_same_key(session)  # or the subject's stand-in would be another
    names = _names_of(session, subject)
    store = Forgetting(session.database, session.agent.name)
    # With the key outside the store, a mark of the subject as typed would be the weaker hash.
    hidden = os.environ.get(KEY) and session.redactor.names(subject)[0] != subject
    session.marks.erase(names - {subject} if hidden else names)
    if everywhere:
        name, _ = Redactor(seal=key_of(session.database)).names(subject)
        Marks(session.database, EVERY_AGENT).erase({name} if hidden else {name, subject})
    # Work under way may hold their text, and would write of it afterwards.
    weeks = store.weeks_of(tables.traces.c.subject, names)
    shards = (f"l1_scores {week} {n}" for week in weeks for n in range(MOST_SHARDS))
    for work in ("import", "spans", "traces", "agreement", "triage", *shards):
        with session.working_on(work):
            pass
    with session.working_on("round"), session.working_on("L2"):
        arriving.collect(session)
        parts = list(chunked(session.spans.runs_of(names), MOST_PARAMETERS)) or [[]]
        found = [store.erase(names, part) for part in parts]
    traces, failures, said = (sorted(set().union(*each)) for each in zip(*found, strict=True))
    session.marks.erase_runs(traces)  # a late span may name no subject
    return Erased(marks={*names, *traces, *said}, traces=traces, failures=failures)


def _names_of(session: Session, subject: str) -> set[str]:
    """A short name goes too, unless it is known to be another's."""
    name, short = session.redactor.names(subject)
    is_theirs = short != name and Names(session.database, session.agent.name).claim(short, name)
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


def move() -> dict[str, int]:
    home = rsi_home()
    if not (home / "rsi.db").is_file():
        raise RsiError(f"{home} holds no SQLite store. Set RSI_HOME to the folder with rsi.db.")
    if not postgres_url():
        raise RsiError("There is nowhere to move to. Set RSI_DATABASE_URL to a Postgres URL.")
    return moving.copy(Database(home), open_database(home))
