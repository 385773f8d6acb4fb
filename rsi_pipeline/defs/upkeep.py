"""For running unattended: ends runs that have died, sends alerts, and applies retention."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import sessions
from rsi_pipeline.defs.instance import forget_runs
from rsi_pipeline.defs.sessions import ALIVE_TAG, BUDGET_TAG, CAUSE_TAG, SPENT_TAG, stall_seconds
from rsi_pipeline.weeks import Cadence
from rsi_pipeline.workflow import alerting, keeping
from rsi_pipeline.workflow.alerting import Alert
from rsi_pipeline.workflow.session import Session

Status = dg.DagsterRunStatus
UNDER_WAY = [Status.STARTING, Status.STARTED, Status.CANCELING]
JOBS = ("observe", "improve", "publish", "calibrate", "golden", "triage", "act", "retention")
DAYS_A_TICK: dict[Cadence, int] = {"weekly": 7, "biweekly": 14, "monthly": 31}
REMEMBERED, MOST_RUNS = timedelta(days=3), 200
WATCHED_SINCE = "watched since"
DIED = "Its process showed no sign of life."


def definitions(agent: Agent) -> dg.Definitions:
    @dg.sensor(
        name=f"{agent.name}_watchdog",
        minimum_interval_seconds=int(min(60, stall_seconds() / 3)),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watchdog(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Fails the runs whose process has died, so that they are tried again, and sends alerts."""
        with sessions.open_session(agent) as session:
            return dg.SkipReason(f"Alerts sent: {len(watch(context.instance, session))}.")

    if not agent.config.retention_weeks:
        return dg.Definitions(sensors=[watchdog])

    @dg.op(name=f"{agent.name}_prune", required_resource_keys={sessions.key(agent)})
    def remove(context: dg.OpExecutionContext) -> None:
        with sessions.session_of(context, agent) as session:
            context.add_output_metadata(prune(context.instance, session))

    @dg.job(name=f"{agent.name}_retention")
    def retention() -> None:
        """Removes old text, and keeps the counts."""
        remove()

    daily = dg.ScheduleDefinition(
        job=retention,
        cron_schedule="0 3 * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(sensors=[watchdog], jobs=[retention], schedules=[daily])


def prune(instance: dg.DagsterInstance, session: Session) -> dict[str, int]:
    removed = keeping.prune(session)
    first = datetime.combine(keeping.first_kept(session), datetime.min.time(), UTC)

    def is_old(record: dg.EventLogRecord) -> bool:
        shows_rows = (
            record.asset_materialization and "rows" in record.asset_materialization.metadata
        )
        is_old_week = (record.partition_key or "9") < str(first.date())
        return record.timestamp < first.timestamp() or (is_old_week and bool(shows_rows))

    return removed | {"runs": forget_runs(instance, session.agent.name, is_old)}


def watch(instance: dg.DagsterInstance, session: Session) -> list[dict[str, str | None]]:
    name, now, alerts = session.agent.name, time.time(), []
    for record in _runs(instance, name, statuses=[Status.QUEUED, *UNDER_WAY]):
        run, hours = record.dagster_run, (now - record.create_timestamp.timestamp()) / 3600
        if run.status in UNDER_WAY and now - _last_sign(instance, record) > stall_seconds():
            instance.add_run_tags(run.run_id, {CAUSE_TAG: DIED})
            instance.report_run_failed(run, DIED)
        else:
            said = f"The run {run.run_id} of {run.job_name} is unfinished after {hours:.0f} hours."
            alerts.append(Alert("run_overdue", run.run_id, said, hours=hours))
    if not session.config.alerts:
        return []
    since = datetime.now(UTC) - REMEMBERED
    for record in _runs(instance, name, statuses=[Status.FAILURE], updated_after=since):
        run = record.dagster_run
        cause = run.tags.get(CAUSE_TAG, "Its log is in Dagster's UI.")
        # The tries of one tick share a budget, and one alert.
        about = f"{run.job_name} {run.tags.get(BUDGET_TAG, record.create_timestamp.date())}"
        said = f"The run {run.run_id} of {run.job_name} failed. {cause}"
        alerts.append(Alert("budget_spent" if SPENT_TAG in run.tags else "run_failed", about, said))
    return alerting.send(
        session, [*alerts, _late_tick(instance, session), *alerting.proposed(session)]
    )


def _late_tick(instance: dg.DagsterInstance, session: Session) -> Alert:
    if not (first := session.marks.get(WATCHED_SINCE)):
        session.marks.set(WATCHED_SINCE, first := time.time())
    job, period = f"{session.agent.name}_observe", DAYS_A_TICK[session.config.cadence] * 86_400
    done = dg.RunsFilter(job_name=job, statuses=[Status.SUCCESS])
    last = max(
        [first, *(r.create_timestamp.timestamp() for r in instance.get_run_records(done, 1))]
    )
    said = f"Nothing has been observed since {datetime.fromtimestamp(last, UTC):%Y-%m-%d}."
    return Alert("run_overdue", str(last), said, hours=(time.time() - last - period) / 3600)


def _runs(instance: dg.DagsterInstance, agent: str, **wanted: Any) -> list[dg.RunRecord]:
    """A run from the UI's asset pages belongs to no job of ours, so its assets tell whose it is."""
    return [
        record
        for record in instance.get_run_records(dg.RunsFilter(**wanted), MOST_RUNS)
        if record.dagster_run.job_name in (f"{agent}_{job}" for job in JOBS)
        or any(key.path[0] == agent for key in record.dagster_run.asset_selection or ())
    ]


def _last_sign(instance: dg.DagsterInstance, record: dg.RunRecord) -> float:
    run = record.dagster_run
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    beat = float(run.tags.get(ALIVE_TAG, 0))
    return max(record.update_timestamp.timestamp(), beat, *(event.timestamp for event in events))
