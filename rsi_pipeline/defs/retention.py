"""The daily job of retention, and the removal of text from Dagster's own storage."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from rsi_pipeline._util.text import one_line, strings
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import steps
from rsi_pipeline.defs.instance import dagster_home
from rsi_pipeline.defs.resources import Sessions
from rsi_pipeline.ops.erasure import first_kept, remove_old_text
from rsi_pipeline.store import Store


def definitions(agent: Agent) -> dg.Definitions:
    job, running = steps.job(agent, "retention", prune), dg.DefaultScheduleStatus.RUNNING
    daily = dg.ScheduleDefinition(
        job=job, cron_schedule="0 3 * * *", execution_timezone="UTC", default_status=running
    )
    return dg.Definitions(jobs=[job], schedules=[daily])


def prune(context: dg.OpExecutionContext, sessions: Sessions) -> None:
    """Removes old text, and keeps the counts."""
    with sessions.of(context) as run:
        context.add_output_metadata(forget_old(context.instance, run.agent, run.store))


def forget_old(instance: dg.DagsterInstance, agent: Agent, store: Store) -> dict[str, int]:
    removed = remove_old_text(agent, store)
    first = datetime.combine(first_kept(agent), datetime.min.time(), UTC)

    def is_old(record: dg.EventLogRecord) -> bool:
        shown = record.asset_materialization.metadata if record.asset_materialization else {}
        is_old_week = (record.partition_key or "9") < str(first.date())
        return record.timestamp < first.timestamp() or (is_old_week and "rows" in shown)

    return removed | {"runs": forget_runs(instance, agent.name, is_old)}


def forget_runs(instance: dg.DagsterInstance, agent: str, must_go: Callable[[Any], bool]) -> int:
    """Deletes the log of each run that shows text which must go. Dagster cannot delete less.

    The run itself stays: it may be under way, and the sensors go by its status.
    Each week's latest is reported again with its numbers alone. That keeps the week's status, and
    replaces the copy that Dagster holds of an asset's last event.
    """
    runs, latest = set[str](), dict[Any, dg.EventLogRecord]()
    for key in instance.get_asset_keys(prefix=[agent]):
        page = None
        while page is None or page.has_more:
            page = instance.fetch_materializations(key, 200, page and page.cursor, ascending=True)
            runs |= {each.run_id for each in page.records if each.run_id and must_go(each)}
            latest |= {(key, record.partition_key): record for record in page.records}
    for (key, week), record in latest.items():
        if record.run_id in runs and record.asset_materialization:
            shown = record.asset_materialization.metadata.items()
            numbers = {name: each for name, each in shown if isinstance(each.value, int | float)}
            bare = dg.AssetMaterialization(key, "Its text was removed.", numbers, week)
            instance.report_runless_asset_event(bare)
    for run_id in runs:
        instance.event_log_storage.delete_events(run_id)
        if run := instance.get_run_by_id(run_id):
            instance.report_engine_event("The log was deleted, since it showed users' text.", run)
    return len(runs)


def showing(marks: set[str]) -> Callable[[Any], bool]:
    """Tests whether a record shows any of these texts. A chance match only costs a spare log."""
    starts = {one_line(mark, 400)[:80] for mark in marks} - {""}

    def shows(record: Any) -> bool:
        shown = record.asset_materialization.metadata.values()
        values = [getattr(each, "value", "") for each in shown]
        rows = [row.data for value in values for row in getattr(value, "records", [])]
        text = "\n".join(strings([rows, [value for value in values if isinstance(value, str)]]))
        return any(start in text for start in starts)

    return shows


def compact() -> None:
    """SQLite keeps deleted rows in its files."""
    for path in (dagster_home() / "history").rglob("*.db"):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, 30)) as database:
            if database.execute("PRAGMA freelist_count").fetchone()[0] or path.stem == "index":
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
