"""Looks after the store: retention, erasure, and the move to Postgres."""

import os
from contextlib import closing
from datetime import date
from pathlib import Path

from rsi_pipeline.errors import RsiError
from rsi_pipeline.home import rsi_home
from rsi_pipeline.records import Record
from rsi_pipeline.store import agents, moving
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.forgetting import Forgetting
from rsi_pipeline.weeks import WEEK, this_week
from rsi_pipeline.workflow import arriving, intake
from rsi_pipeline.workflow.session import Session, open_database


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


def erase(session: Session, subject: str) -> Erased:
    """Waits for a round and for L2, which would write of the subject again."""
    intake.require_same_key(session)  # or the subject's stand-in would be another
    names = {subject, session.redactor.text(subject)}
    with session.working_on("round"), session.working_on("L2"), session.working_on("import"):
        for name in names:
            session.marks.erase(name)
        arriving.collect(session)
        intake.settle(session, hurry=True)
        traces, failures, said = Forgetting(session.database, session.agent.name).erase(names)
    return Erased(marks={*names, *traces, *said}, traces=traces, failures=failures)


def every_folder() -> list[Path]:
    with closing(open_database(rsi_home())) as database:
        folders = agents.folders(database)
    if not folders:
        raise RsiError(
            f"The store at {database.place} is empty. Check RSI_HOME and RSI_DATABASE_URL."
        )
    if lost := [name for name, folder in folders.items() if not (folder / "agent.yaml").is_file()]:
        raise RsiError(
            f"The folder of {lost[0]} is gone. Name each agent's folder after the subject."
        )
    return list(folders.values())


def move() -> dict[str, int]:
    home = rsi_home()
    if not (home / "rsi.db").is_file():
        raise RsiError(f"{home} holds no SQLite store. Set RSI_HOME to the folder with rsi.db.")
    if not os.environ.get("RSI_DATABASE_URL", "").startswith("postgres"):
        raise RsiError("There is nowhere to move to. Set RSI_DATABASE_URL to a Postgres URL.")
    return moving.copy(Database(home), open_database(home))
