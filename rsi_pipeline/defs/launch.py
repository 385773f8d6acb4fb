"""Runs the jobs from the command line, on the instance that the UI shows."""

from datetime import date

import dagster as dg
from sqlalchemy.exc import DBAPIError

from rsi_pipeline._util.errors import RsiError, StorageFailed
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs.agents import definitions_for
from rsi_pipeline.defs.instance import open_instance
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.defs.resources import BUDGET_TAG

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(
    agent: Agent,
    job: str,
    budget: str,
    weeks: tuple[date, date] | None = None,
    tags: dict[str, str] | None = None,
    assets: list[str] | None = None,
) -> None:
    """Raises RsiError with the failed step's one line."""
    tags = {BUDGET_TAG: budget} | (range_tags(*weeks) if weeks else {}) | (tags or {})
    keys = [dg.AssetKey([agent.name, name]) for name in assets] if assets else None
    try:
        with open_instance() as instance:
            definition = definitions_for([agent]).resolve_job_def(f"{agent.name}_{job}")
            result = definition.execute_in_process(
                QUIET, instance, tags=tags, asset_selection=keys, raise_on_error=False
            )
    except DBAPIError as error:
        raise StorageFailed("Dagster's storage", error.orig) from error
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
