"""Brings failures into the store: from the spool, the receiver, and saved files."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_text, digest, one_line
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import UNKNOWN, Evidence, Failure, Parcel
from rsi_pipeline.core.records import BadRow, Step, Trace
from rsi_pipeline.loop.ingest.readers.files import files_in, read_files
from rsi_pipeline.sdk.failures.evidence import cleaned
from rsi_pipeline.sdk.failures.spool import Spool
from rsi_pipeline.store import Store
from rsi_pipeline.store.database import open_database
from rsi_pipeline.store.failures import Failures
from rsi_pipeline.store.names import redactor_of
from rsi_pipeline.triage.recordings import read_recording

SAVED = "a saved file"  # all files count as one process, so that reading them starts no burst
STEPS_BEFORE = 3


def into_store(spool: Spool, config: AgentConfig) -> int:
    """Empties a watched process's spool. It opens no session, as it may lack the rubric."""
    with open_database() as database:
        redactor, failures = redactor_of(database, config), Failures(database, config.name)
        return spool.drain(lambda parcel: failures.add(redactor.record(parcel)))


def collect(store: Store, most: int | None = None) -> int:
    """Empties the spool into the store, and seals its stand-ins with the store's key."""
    spool = Spool(store.home, store.name)
    return spool.drain(lambda parcel: store.failures.add(store.redactor.record(parcel)), most)


def receive(settings: Triage, store: Store, parcel: Parcel) -> None:
    """Stores a sender's failures, without trusting its causes, its clock or its corrections."""
    now = datetime.now(UTC)

    def admitted(failure: Failure) -> Failure:
        is_listed = failure.label and failure.label.cause in (*settings.causes, UNKNOWN)
        own = {"corrected": None, "cluster": None, "time": min(failure.time, now)}
        failure = failure.but(**own, label=failure.label if is_listed else None)
        return cleaned(failure, settings, store.redactor)

    parcel = parcel.but(failures=list(map(admitted, parcel.failures)))
    store.failures.add(store.redactor.record(parcel))


def read_saved(
    agent: Agent,
    store: Store,
    given: list[Path],
    failed: re.Pattern[str] | None,
    site: str | None,
    encoding: str | None,
) -> tuple[int, list[BadRow]]:
    """Takes each trace.zip, and each failed run or tool call in trace files. Gives their number."""
    settings, bad = agent.config.require_triage(), []
    archives = [p for path in given for p in (sorted(path.rglob("*.zip")) or [path]) if _is_zip(p)]
    found: list[tuple[Failure, set[str]]] = []
    for path in archives:
        try:
            seen, error, time = read_recording(path, settings.screenshots == "all")
        except BadFile as fault:
            bad.append(BadRow(file=str(path), row=None, cause=str(fault)))
            continue
        about = {"time": time, "error": error, "site": seen.site, "key": one_line(path.stem)}
        name = digest(time, seen.url, error)
        failure = Failure(id=name, process=SAVED, evidence=seen.evidence(), **about)
        found.append((failure, seen.private))
    files = [file for path in given if not _is_zip(path) for file in files_in(path)]
    traces, bad_rows = read_files(files, agent.fields, encoding or agent.config.encoding)
    found += [(failure, set()) for trace in traces for failure in _failures_in(trace, failed)]
    failures = [
        cleaned(failure.but(site=site or failure.site), settings, store.redactor, typed)
        for failure, typed in found
    ]
    store.failures.add(store.redactor.record(Parcel(failures=failures)))
    return len(failures), bad + bad_rows


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _failures_in(trace: Trace, failed: re.Pattern[str] | None) -> Iterator[Failure]:
    def failure(number: int, error: str, **evidence: list[str]) -> Failure:
        earlier = trace.steps[max(number - STEPS_BEFORE, 0) : number]
        return Failure(
            id=digest(trace.id, number),
            time=trace.time or datetime.now(UTC),
            process=SAVED,
            error=error,
            evidence=Evidence.model_validate(evidence | {"logs": list(map(_log_line, earlier))}),
            key=one_line(trace.id, 200),
            subject=one_line(trace.subject, 200),
            trace_id=one_line(trace.id, 200),
            input=trace.input,
        )

    for number, step in enumerate(trace.steps):
        result = as_text(step.result)
        if step.kind == "tool" and (step.error or (failed and failed.search(result))):
            call = f"{step.name}({as_text(step.arguments)})"
            yield failure(number, step.error or result, state=[f"call: {call}"])
    if trace.error and not any(step.error == trace.error for step in trace.steps):
        yield failure(len(trace.steps), trace.error)


def _log_line(step: Step) -> str:
    return f"{step.name or step.kind}: {step.error or as_text(step.result)}"
