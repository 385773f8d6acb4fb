"""Runs the jobs from the command line, on the instance that the UI shows."""

import os
from datetime import date
from pathlib import Path

import dagster as dg
import yaml

from rsi_pipeline import shipped
from rsi_pipeline.config import Agent
from rsi_pipeline.defs.agents import definitions_for
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.defs.sessions import BUDGET_TAG
from rsi_pipeline.errors import RsiError
from rsi_pipeline.home import rsi_home
from rsi_pipeline.locks import exclusively
from rsi_pipeline.progress import say

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Dagster would pipe the terminal through a file, and the progress bars would lose it.
NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager"}
NO_CAPTURE["class"] = "NoOpComputeLogManager"


def dagster_home() -> Path:
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser()
    home = rsi_home() / "dagster"
    with exclusively(rsi_home() / "locks/dagster", "Dagster's storage"):
        if not (home / "dagster.yaml").exists():
            settings = yaml.safe_load((shipped.ROOT / "dagster.yaml").read_text())
            del settings["storage"]  # it is a relative path to this same folder
            home.mkdir(exist_ok=True)
            (home / "dagster.yaml").write_text(yaml.safe_dump(settings))
    return home


def launch(
    agent: Agent,
    job: str,
    budget: str,
    weeks: tuple[date, date] | None = None,
    tags: dict[str, str] | None = None,
    assets: list[str] | None = None,
) -> None:
    """Raises RsiError with the failed step's one line."""
    home = dagster_home()
    with exclusively(rsi_home() / "locks/dagster", "Dagster's storage"):  # it makes its tables
        instance = dg.DagsterInstance.local_temp(str(home), overrides={"compute_logs": NO_CAPTURE})
    with instance:
        definition = definitions_for([agent]).resolve_job_def(f"{agent.name}_{job}")
        result = definition.execute_in_process(
            run_config=QUIET,
            instance=instance,
            tags={BUDGET_TAG: budget} | (range_tags(*weeks) if weeks else {}) | (tags or {}),
            asset_selection=[dg.AssetKey([agent.name, name]) for name in assets]
            if assets
            else None,
            raise_on_error=False,
        )
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            raise RsiError(failure.user_failure_data.description or "A step failed.")
        if failure.error and "Interrupt" in (failure.error.cls_name or ""):
            say("Stopped. Finished calls are kept: run the same command to go on.")
            raise KeyboardInterrupt
        raise RuntimeError(f"A fault in rsi-pipeline:\n{failure.error}")
    if not result.success:
        raise RsiError(f"The run {result.run_id} did not finish. Its log is in `rsi ui`.")
