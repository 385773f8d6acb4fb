"""Dagster's own storage: beside the store, on SQLite or on Postgres."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from rsi_pipeline import shipped
from rsi_pipeline.home import rsi_home
from rsi_pipeline.locks import exclusively
from rsi_pipeline.settings import database_url
from rsi_pipeline.text import one_line, strings
from rsi_pipeline.workflow.session import postgres_url, store_lock

URL = "RSI_DAGSTER_URL"  # the store's, with its driver named. No file may hold its password
# Dagster would pipe the terminal through a file, and the progress bars would lose it.
NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager"}
NO_CAPTURE["class"] = "NoOpComputeLogManager"


def dagster_home() -> Path:
    if url := postgres_url():
        os.environ[URL] = database_url(url)
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser()
    home = rsi_home() / ("dagster-postgres" if url else "dagster")
    with exclusively(rsi_home() / "locks/dagster-home", "Dagster's settings"):
        if not (home / "dagster.yaml").exists():
            settings = yaml.safe_load((shipped.ROOT / "dagster.yaml").read_text())
            del settings["storage"]  # it is a relative path to this same folder
            if url:
                settings["storage"] = {"postgres": {"postgres_url": {"env": URL}}}
                settings["compute_logs"] = NO_CAPTURE  # they would lie on each worker's own disk
            home.mkdir(exist_ok=True)
            (home / "dagster.yaml").write_text(yaml.safe_dump(settings))
    return home


def open_instance() -> dg.DagsterInstance:
    home = dagster_home()
    with store_lock("dagster", "Dagster's storage"):  # the first to open it makes its tables
        return dg.DagsterInstance.local_temp(str(home), overrides={"compute_logs": NO_CAPTURE})


def forget_runs(instance: dg.DagsterInstance, agent: str, is_doomed: Callable[[Any], bool]) -> int:
    """A materialisation shows some rows of text, and only its whole run can be deleted.

    Each week's latest is reported again with its numbers alone. That keeps the week's status, and
    replaces the copy that Dagster holds of an asset's last event.
    """
    runs, latest = set[str](), dict[Any, dg.EventLogRecord]()
    for key in instance.get_asset_keys(prefix=[agent]):
        page = None
        while page is None or page.has_more:
            page = instance.fetch_materializations(key, 200, page and page.cursor, ascending=True)
            runs |= {each.run_id for each in page.records if each.run_id and is_doomed(each)}
            latest |= {(key, record.partition_key): record for record in page.records}
    for (key, week), record in latest.items():
        if record.run_id in runs and record.asset_materialization:
            shown = record.asset_materialization.metadata.items()
            numbers = {name: each for name, each in shown if isinstance(each.value, int | float)}
            bare = dg.AssetMaterialization(key, "Its text was removed.", numbers, week)
            instance.report_runless_asset_event(bare)
    for run_id in runs:
        instance.delete_run(run_id)
    return len(runs)


def showing(marks: set[str]) -> Callable[[Any], bool]:
    """A short mark also matches by chance, which deletes a run too many and misses none."""
    starts = {one_line(mark, 400)[:80] for mark in marks} - {""}

    def shows(record: Any) -> bool:
        values = [
            getattr(each, "value", "") for each in record.asset_materialization.metadata.values()
        ]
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
