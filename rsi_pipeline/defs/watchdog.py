"""The watchdog sensor, which fails the runs whose process has died, and sends alerts."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.team import Event
from rsi_pipeline.core.weeks import Cadence
from rsi_pipeline.defs import resources, steps
from rsi_pipeline.defs.resources import ALIVE_TAG, BUDGET_TAG, CAUSE_TAG, DIED, stall_seconds
from rsi_pipeline.ops.alerts import Alert, Sent, load_or_tell, proposed, send
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store

Status = dg.DagsterRunStatus
UNDER_WAY = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]
JOBS = ("observe", "improve", "publish", "calibrate", "golden", "triage", "act", "retention")
DAYS_A_TICK: dict[Cadence, int] = {"weekly": 7, "biweekly": 14, "monthly": 31}
REMEMBERED, MOST_RUNS = timedelta(days=3), 200
WATCHED_SINCE = "watched since"


def sensor(name: str, folders: list[Path]) -> dg.SensorDefinition:
    @steps.sensor(f"{name}_watchdog", seconds=int(min(60, stall_seconds() / 3)))
    def watchdog(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Fails the runs whose process has died, so that they are tried again, and sends alerts."""
        sent, faults = [], []
        for folder in folders:
            try:
                sent += watch(context.instance, load_or_tell(folder))
            except RsiError as error:
                faults.append(str(error))
        if faults:
            raise dg.Failure(" ".join(faults))
        return dg.SkipReason(f"Alerts sent: {len(sent)}.")

    return watchdog


def watch(instance: dg.DagsterInstance, agent: Agent) -> list[Sent]:
    alerts = _unfinished(instance, agent.name)
    with Session(agent) as session:
        if agent.config.alerts:
            alerts += [*_failed(instance, agent.name), _late_tick(instance, agent, session.store)]
            alerts += proposed(session.store)
        return send(agent, session.store, alerts)


def _unfinished(instance: dg.DagsterInstance, name: str) -> list[Alert]:
    """Fails the runs whose process has died, and gives an alert for each of the others."""
    now, alerts = time.time(), []
    for record in _runs(instance, name, statuses=[Status.QUEUED, *UNDER_WAY]):
        run, hours = record.dagster_run, (now - record.create_timestamp.timestamp()) / 3600
        if run.status in UNDER_WAY and now - _last_sign(instance, record) > stall_seconds():
            instance.add_run_tags(run.run_id, {CAUSE_TAG: DIED})
            instance.report_run_failed(run, DIED)
        else:
            said = f"The run {run.run_id} of {run.job_name} is unfinished after {hours:.0f} hours."
            alerts.append(Alert("run_overdue", run.run_id, said, _url(run), hours))
    return alerts


def _failed(instance: dg.DagsterInstance, name: str) -> list[Alert]:
    since, alerts = datetime.now(UTC) - REMEMBERED, []
    for record in _runs(instance, name, statuses=[Status.FAILURE], updated_after=since):
        run = record.dagster_run
        cause = run.tags.get(CAUSE_TAG, "Its log is in Dagster's UI.")
        # The tries of one tick share a budget, and one alert.
        day = record.create_timestamp.date()
        about = f"{run.job_name} {resources.budget_of(run) if BUDGET_TAG in run.tags else day}"
        said = f"The run {run.run_id} of {run.job_name} failed. {cause}"
        event: Event = "budget_spent" if resources.is_spent(run) else "run_failed"
        alerts.append(Alert(event, about, said, _url(run)))
    return alerts


def _url(run: dg.DagsterRun) -> str | None:
    webserver = os.environ.get("RSI_WEBSERVER_URL")
    return f"{webserver.rstrip('/')}/runs/{run.run_id}" if webserver else None


def _late_tick(instance: dg.DagsterInstance, agent: Agent, store: Store) -> Alert:
    if not (first := store.marks.get(WATCHED_SINCE)):
        store.marks.set(WATCHED_SINCE, first := time.time())
    period = DAYS_A_TICK[agent.config.cadence] * 86_400
    done = dg.RunsFilter(job_name=f"{agent.name}_observe", statuses=[Status.SUCCESS])
    newest = instance.get_run_records(done, 1)
    last = max([first, *(record.create_timestamp.timestamp() for record in newest)])
    said = f"Nothing has been observed since {datetime.fromtimestamp(last, UTC):%Y-%m-%d}."
    return Alert("run_overdue", str(last), said, hours=(time.time() - last - period) / 3600)


def _runs(instance: dg.DagsterInstance, agent: str, **wanted: Any) -> list[dg.RunRecord]:
    """The agent's runs. One started from an asset's page has no job, so its assets decide."""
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
