"""Brings traces into the store."""

from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path

from rsi_pipeline.errors import BadFile, RsiError
from rsi_pipeline.ingest.files import ID_TAKEN, find_files, read_file
from rsi_pipeline.progress import as_finished
from rsi_pipeline.records import BadRow, Trace
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.weeks import this_week, week_of
from rsi_pipeline.workflow.session import Session

BATCH = 500


def import_files(session: Session) -> list[BadRow]:
    """Reads the files that are new or changed. Gives the rows set aside, from all files."""
    paths = find_files(session.agent.folder, session.config.traces)
    with session.working_on("import"):
        stamps = session.traces.stamps()
        for path in paths:
            status = path.stat()
            if stamps.get(str(path)) != (stamp := f"{status.st_size} {status.st_mtime_ns}"):
                session.traces.note_file(str(path), stamp, _import(session, path))
    return session.traces.bad_rows([str(path) for path in paths])


def _import(session: Session, path: Path) -> list[BadRow]:
    bad, rows = [], read_file(path)
    try:
        while batch := list(islice(rows, BATCH)):
            bad += [row for _, row in batch if isinstance(row, BadRow)]
            good = [(number, row) for number, row in batch if isinstance(row, Trace)]
            for n in session.traces.add([trace for _, trace in good]):
                bad.append(BadRow(file=str(path), row=good[n][0], cause=ID_TAKEN))
    except BadFile as error:
        bad.append(BadRow(file=str(path), row=None, cause=str(error)))
    return sorted(bad, key=lambda row: row.row or 0)


def waiting_inputs(session: Session) -> list[Trace]:
    """The rows of the `inputs` file that the agent has not been run on."""
    if not session.config.inputs:
        return []
    done, waiting = session.traces.ids(), []
    for _, row in read_file(session.agent.folder / session.config.inputs, need_output=False):
        if isinstance(row, BadRow):
            raise RsiError(f"{row}. Mend the row.")
        if row.id not in done:
            waiting.append(row)
    return waiting


def week_due(trace: Trace) -> date:
    return week_of(trace.time) if trace.time else this_week()


def run_inputs(session: Session, weeks: list[date]) -> None:
    """Makes traces by running the agent, under today's prompt, on those weeks' inputs."""
    with session.working_on("traces"):
        waiting, workers = waiting_inputs(session), session.gateway.workers
        for week in weeks:
            if due := [trace for trace in waiting if week_due(trace) == week]:
                session.ledger.work = f"traces {week}"
                run = partial(roll_out, session.runner, session.baseline)
                made = as_finished(run, due, f"Running the agent, week of {week}", workers)
                for trace in filter(None, made):
                    session.traces.add([trace])
