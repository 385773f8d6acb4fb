"""Dagster's own storage: beside the store, on SQLite or on Postgres."""

import os
from pathlib import Path

import dagster as dg
import yaml

from rsi_pipeline._util.locks import exclusively
from rsi_pipeline.config import shipped
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.config.settings import database_url
from rsi_pipeline.store.database import open_database, postgres_url

URL = "RSI_DAGSTER_URL"  # holds the store's URL, so that its password is written to no file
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
                settings["compute_logs"] = NO_CAPTURE  # or each worker's disk would hold some
            home.mkdir(exist_ok=True)
            (home / "dagster.yaml").write_text(yaml.safe_dump(settings))
    return home


def open_instance() -> dg.DagsterInstance:
    home = dagster_home()
    # The first process to open Dagster's storage creates its tables, so others must wait.
    with open_database() as database, database.lock("dagster", "Dagster's storage"):
        return dg.DagsterInstance.local_temp(str(home), overrides={"compute_logs": NO_CAPTURE})
