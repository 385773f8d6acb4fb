"""A tick observes; a round follows if that succeeded; a proposal follows an accepted verdict."""

import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Any, get_args

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.defs.sessions import BUDGET_TAG, SPENT_TAG, open_session
from rsi_pipeline.weeks import Cadence, is_due, week_of
from rsi_pipeline.workflow import importing
from rsi_pipeline.workflow.overview import weeks_to_observe
from rsi_pipeline.workflow.proposals import awaiting

TICK_TAG, ROUND_TAG, CANDIDATE_TAG = "rsi/tick", "rsi/round", "rsi/candidate"
MOST_TRIES = 10  # which spread over two hours
CRON: dict[Cadence, str] = {"weekly": "0 6 * * 1", "biweekly": "0 6 * * 1", "monthly": "0 6 1 * *"}
SENSING: dict[str, Any] = {
    "minimum_interval_seconds": 10,
    "default_status": dg.DefaultSensorStatus.RUNNING,
}
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 15, 3600
PULL_SECONDS = 30  # Dagster gives a sensor 60
PULL_EVERY = timedelta(minutes=15)  # once it has caught up


def schedules(agent: Agent, observe: Any) -> list[dg.ScheduleDefinition]:
    """One for each cadence. The one that agent.yaml names is running."""
    return [_schedule(agent, observe, cadence) for cadence in get_args(Cadence)]


def _schedule(agent: Agent, observe: Any, cadence: Cadence) -> dg.ScheduleDefinition:
    chosen, status = cadence == agent.config.cadence, dg.DefaultScheduleStatus

    @dg.schedule(
        name=f"{agent.name}_{cadence}",
        job=observe,
        cron_schedule=(chosen and agent.config.cron) or CRON[cadence],
        execution_timezone="UTC",
        default_status=status.RUNNING if chosen else status.STOPPED,
    )
    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Observes every week since the last tick, and the last few again for late traces."""
        now = context.scheduled_execution_time
        if not is_due(cadence, agent.first_week, now):
            return dg.SkipReason("This is the week between two biweekly ticks.")
        with open_session(agent) as session:
            weeks = weeks_to_observe(session, week_of(now), imported=False)
        return dg.RunRequest(
            tags=range_tags(*weeks) | {TICK_TAG: "true", BUDGET_TAG: f"tick {now}"}
        )

    return tick


def improve_sensor(agent: Agent, observe: Any, improve: Any) -> dg.SensorDefinition:
    @dg.sensor(name=f"{agent.name}_after_tick", jobs=[improve, observe], **SENSING)
    def after_tick(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts a round once a tick has been observed, and either again if it has failed.

        All tries share the tick's budget. A backfill starts nothing.
        """
        ticks = dg.RunsFilter(job_name=observe.name, tags={TICK_TAG: "true"})
        for run in context.instance.get_runs(ticks, limit=1):
            budget = run.tags.get(BUDGET_TAG, run.run_id)
            if run.is_success:
                job, tag, work, tags = improve, ROUND_TAG, run.run_id, {BUDGET_TAG: budget}
            else:
                job, tag, work, tags = observe, BUDGET_TAG, budget, _same_tick(run)
            tries = context.instance.get_runs(dg.RunsFilter(tags={tag: work}), limit=MOST_TRIES)
            is_new = run.is_success and run.run_id != context.cursor
            is_wanted = _is_worth_repeating(tries) if tries else is_new
            if is_wanted and (request := next_try(context, tag, work, job.name, tags)):
                context.update_cursor(run.run_id)
                return request
        return dg.SkipReason("No new tick has been observed with success.")

    return after_tick


def _same_tick(run: dg.DagsterRun) -> dict[str, str]:
    return {k: v for k, v in run.tags.items() if k == TICK_TAG or "partition_range" in k}


def _is_worth_repeating(tries: Sequence[dg.DagsterRun]) -> bool:
    """The newest comes first. A cancelled run was a person's choice."""
    has_failed = tries[0].status == dg.DagsterRunStatus.FAILURE
    return has_failed and len(tries) < MOST_TRIES and SPENT_TAG not in tries[0].tags


def langfuse_sensor(agent: Agent) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{agent.name}_from_langfuse",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def from_langfuse() -> dg.SkipReason:
        """Pulls new traces into the store. They are judged at the next tick."""
        with open_session(agent) as session:
            rows = importing.pull_langfuse(session, PULL_SECONDS, PULL_EVERY)
        return dg.SkipReason(f"Pulled {rows:,} rows.")

    return from_langfuse


def publish_sensor(agent: Agent, publish: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(name=f"{agent.name}_on_accepted", job=publish, **SENSING)
    def on_accepted(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Opens a proposal once a verdict is accepted, and tries again until there is one."""
        with open_session(agent) as session:
            waiting = awaiting(session)
        if not waiting:
            return dg.SkipReason("No accepted candidate is waiting for a proposal.")
        request = next_try(context, CANDIDATE_TAG, waiting[0], publish.name, {})
        return request or dg.SkipReason("Waiting before the next try.")

    return on_accepted


def next_try(
    context: dg.SensorEvaluationContext, tag: str, work: str, job: str, tags: dict[str, str]
) -> dg.RunRequest | None:
    """None while a run for this work is under way, or has failed a short while ago."""
    tries = context.instance.get_run_records(dg.RunsFilter(tags={tag: work}), limit=10)
    if tries:
        failed = len(list(takewhile(lambda each: not each.dagster_run.is_success, tries)))
        pause = min(FIRST_RETRY_SECONDS * 2 ** max(failed - 1, 0), LONGEST_RETRY_SECONDS)
        is_early = time.time() < tries[0].update_timestamp.timestamp() + pause
        if is_early or not tries[0].dagster_run.is_finished:  # the watchdog ends one that has died
            return None
    # A run key is spent even when its run fails, so each try has its own.
    key = f"{work} after {tries[0].dagster_run.run_id if tries else 'none'}"
    return dg.RunRequest(run_key=key, job_name=job, tags={tag: work} | tags)
