"""One stage in a process of its own, which prints its seconds and its peak memory."""

import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import yaml
from more_itertools import chunked

from rsi_pipeline.cli.ingest import inspect
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Diagnosis, Issue
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.ingest.readers.files import rows_of
from rsi_pipeline.loop.ingest.reread import BATCH
from rsi_pipeline.ops import ticks
from rsi_pipeline.reviews.agreement import flag_notes
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.session import Session

WEEKS, ISSUES, REDACTED = 8, 20, 5000
WORDS = "the order parcel late refund card my please account was not since of and help a to".split()  # noqa: SIM905
Work = Callable[[], Any]


def write(folder: Path, size: int) -> None:
    """Traces of about 2 KB, five to a subject, of which a tenth fail their check."""
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=190)) for _ in range(1000)]
    check = {"kind": "equals", "reference": "queue"}
    dimension = {"name": "queue", "description": "It fits.", "output": "queue", "check": check}
    config = {"name": "scale", "traces": "traces.jsonl", "redact": {"enabled": False}}
    config["triage"] = {"causes": {"OUTAGE": "Is it down?"}}
    (folder / "agent.yaml").write_text(yaml.safe_dump(config))
    (folder / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": [dimension]}))
    (folder / "prompt.md").write_text("Choose the queue.")
    with (folder / "traces.jsonl").open("w") as file:
        for n in range(size):
            row = {
                "id": f"{rng.getrandbits(64):016x}",
                "subject": f"user-{rng.randrange(size // 5)}",
                "time": f"{this_week() - (WEEKS - n * WEEKS // size) * WEEK}T12:00:00Z",
                "input": {"message": f"{rng.choice(texts)} Write to user{n}@example.com."},
                "output": {"queue": "b" if n % 10 else "a", "reply": rng.choice(texts)},
                "reference": {"queue": "b"},
            }
            print(json.dumps(row), file=file)


def bare(session: Session) -> Work:
    """The least that any importer does."""
    engine = sa.create_engine(f"sqlite:///{session.store.home}/bare.db")
    columns = [sa.Column("id", sa.Text, primary_key=True), sa.Column("body", sa.JSON)]
    table = sa.Table("traces", sa.MetaData(), *columns)
    table.create(engine)

    def work() -> None:
        with (session.agent.folder / "traces.jsonl").open() as file:
            for rows in chunked(map(json.loads, file), BATCH):
                with engine.begin() as connection:
                    connection.execute(table.insert(), [{"id": r["id"], "body": r} for r in rows])
        (session.store.home / "bare.db").unlink()

    return work


def imported(session: Session) -> Work:
    return lambda: imports.import_traces(session.agent, session.store)


def redacted(session: Session) -> Work:
    read = rows_of(session.agent.folder / "traces.jsonl", {}, session.agent.config.encoding)
    rows = [row.item for row in islice(read, REDACTED)]
    return lambda: list(map(Redactor().record, rows))


def inspected(session: Session) -> Work:
    def work() -> None:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            inspect([session.agent.folder / "traces.jsonl"], as_json=True)

    return work


def scored(session: Session) -> Work:
    from rsi_pipeline.loop.judge.weeks import score_week

    store, judge = session.store, session.judge  # imports are no part of the time
    return lambda: [score_week(store, judge, session.plan(), w) for w in store.traces.per_week()]


def summed(session: Session) -> Work:
    """The first scorecard after a change, with each low score that is not held out in an issue."""
    about: Any = {"dimension": "queue", "cause": "prompt"}
    issues = [Issue(id=str(n), title="An issue", summary="", **about) for n in range(ISSUES)]
    about |= {"judge": session.judge.versions["queue"], "sentence": "It went wrong."}
    for week in session.store.traces.per_week():
        for ids in chunked(session.store.findings.undiagnosed(week), 5000):
            found = [
                Diagnosis(trace_id=name, issue_id=str(n % ISSUES), **about)
                for n, name in enumerate(ids)
            ]
            session.store.findings.save_diagnoses(found, issues)
    return lambda: scorecard_of(session.agent, session.store)


def scorecard(session: Session) -> Work:
    return lambda: (
        scorecard_of(session.agent, session.store),
        flag_notes(session.agent, session.store),
    )


def ticked(session: Session) -> Work:
    """Every sensor, and the schedule."""
    import dagster as dg

    from rsi_pipeline.defs.agents import definitions_for
    from rsi_pipeline.defs.instance import open_instance

    defs, instance = definitions_for([session.agent]), open_instance()
    defs.get_repository_def()

    def work() -> None:
        for sensor in defs.get_repository_def().sensor_defs:
            sensor.evaluate_tick(dg.build_sensor_context(instance=instance, definitions=defs))
        ticks.weeks_to_observe(session.agent, session.store, this_week(), imported=False)

    return work


def measure(stage: str, folder: Path) -> dict[str, float]:
    os.environ["RSI_HOME"] = str(folder / "home")
    with Session(load_agent(folder)) as session:
        work, times = globals()[stage](session), []
        for _ in range(21 if stage == "scorecard" else 1):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return {"seconds": statistics.median(times), "megabytes": peak_megabytes()}


def peak_megabytes() -> float:
    """`getrusage` would give the parent's, where that is more."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
