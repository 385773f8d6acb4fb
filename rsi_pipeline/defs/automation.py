"""Schedules and sensors. A tick observes, then runs a round, which may lead to a proposal.

The store says what is due and what is left to run. Dagster is asked only how a run ended, and
always within one job, so that no agent sees another's runs.
"""

import time
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile
from typing import Any

import dagster as dg

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.weeks import Cadence, is_due, this_week, week_of
from rsi_pipeline.defs import resources, steps, timetable
from rsi_pipeline.defs.observe import FIRST_WEEK_TAG, range_tags
from rsi_pipeline.defs.resources import BUDGET_TAG, open_session
from rsi_pipeline.loop.ingest.sources import SOURCES
from rsi_pipeline.loop.ingest.sources.polling import Poller
from rsi_pipeline.loop.publish.proposals import awaiting
from rsi_pipeline.ops import ticks
from rsi_pipeline.ops.ticks import Tick, weeks_to_observe
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store

TICK_TAG, ROUND_TAG, CANDIDATE_TAG = "rsi/tick", "rsi/round", "rsi/candidate"
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, LONGEST_TICK_RETRY_SECONDS = 15, 3600, 6 * 3600
SCHEDULE_GRACE = timedelta(seconds=30)  # a tick that is later than this is begun by the sensor
LAUNCH_SECONDS = 120  # a run that was asked for, and is not there by then, is asked for again
PULL_SECONDS = 30  # Dagster gives a sensor 60
PULL_EVERY = timedelta(minutes=15)  # once it has caught up


def schedule(agent: Agent, observe: Any, cadence: Cadence) -> dg.ScheduleDefinition:
    """Each cadence has a schedule. Only the one that agent.yaml names is turned on."""
    chosen, status = cadence == agent.config.cadence, dg.DefaultScheduleStatus
    cron = timetable.cron_of(agent) if chosen else timetable.CRON[cadence]

    @dg.schedule(
        name=timetable.schedule_name(agent, cadence),
        job=observe,
        cron_schedule=cron,
        execution_timezone="UTC",
        default_status=status.RUNNING if chosen else status.STOPPED,
    )
    def on_time(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Observes every week since the last tick, and the last few again for late traces."""
        due = context.scheduled_execution_time.astimezone(UTC)
        with _open_for_tick(agent, due) as session, ticks.held(session.store) as tick:
            today = session.agent
            if (today.config.cadence, timetable.cron_of(today)) != (cadence, cron):
                return dg.SkipReason("agent.yaml gives another cadence or cron, which is followed.")
            if not is_due(cadence, today.first_week, due):
                return dg.SkipReason("This is the week between two biweekly ticks.")
            if tick.is_begun(due):
                return dg.SkipReason("The sensor has begun this tick.")
            # Dagster's preview also runs this, so the tick is begun only once its run exists.
            tick.schedule_asked = time.time()
            weeks = weeks_to_observe(session.agent, session.store, week_of(due), imported=False)
        return dg.RunRequest(tags=_observing(*weeks, ticks.budget_of(agent.name, due)))

    return on_time


def _open_for_tick(agent: Agent, due: datetime) -> Session:
    """If the agent's files do not load, notes the missed tick so that the sensor makes it up."""
    try:
        return open_session(agent.folder)
    except RsiError:
        with Session(agent) as session, ticks.held(session.store) as tick:
            tick.looked_until = tick.looked_until or due - timedelta(seconds=1)
        raise


def improve_sensor(agent: Agent, observe: Any, improve: Any) -> dg.SensorDefinition:
    @steps.sensor(f"{agent.name}_after_tick", jobs=[improve, observe])
    def after_tick(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts a tick's round, tries a failed run again, and makes up a tick that was missed.

        All tries share the tick's budget. A backfill starts nothing.
        """
        with open_session(agent.folder) as session, ticks.held(session.store) as tick:
            observed = _newest(context, observe.name, TICK_TAG, "true")
            tick.looked_until = tick.looked_until or (
                observed.create_timestamp if observed else datetime.now(UTC)
            )
            round_of = {ROUND_TAG: observed.dagster_run.run_id} if observed else {}
            if observed:
                improved = _newest(context, improve.name, ROUND_TAG, round_of[ROUND_TAG])
                if not (improved or observed).dagster_run.is_finished:
                    return dg.SkipReason("A run of the tick is under way.")
                _note_end(tick, observed, improved)
            if tick.job != "improve" or tick.failures:  # a tick gets its round before the next
                _make_up(context, session.agent, session.store, tick, observed)
            if not tick.job:
                return dg.SkipReason("No tick is due.")
            if time.time() < tick.not_before:
                return dg.SkipReason("Waiting before the next try.")
            tick.not_before = time.time() + LAUNCH_SECONDS
            key = f"{tick.budget} {tick.job} after {tick.last_run or 'none'}"
            if tick.job == "observe" or not observed:  # Dagster has lost the tick's run
                tags = _observing(tick.first_week or this_week(), this_week(), tick.budget)
                return dg.RunRequest(key, job_name=observe.name, tags=tags)
            tags = round_of | {BUDGET_TAG: tick.budget}
            return dg.RunRequest(key, job_name=improve.name, tags=tags)

    return after_tick


def _newest(
    context: dg.SensorEvaluationContext, job: str, tag: str, value: str
) -> dg.RunRecord | None:
    wanted = dg.RunsFilter(job_name=job, tags={tag: value})
    return next(iter(context.instance.get_run_records(wanted, limit=1)), None)


def _observing(first: date, last: date, budget: str) -> dict[str, str]:
    return range_tags(first, last) | {TICK_TAG: "true", BUDGET_TAG: budget}


def _note_end(tick: Tick, observed: dg.RunRecord, improved: dg.RunRecord | None) -> None:
    """Notes how the newest run ended. If a schedule or a person started it, the tick adopts it."""
    record = improved or observed
    run, budget = record.dagster_run, resources.budget_of(record.dagster_run)
    if run.run_id == tick.last_run:
        return
    if budget != tick.budget:
        if (created := record.create_timestamp.timestamp()) < int(tick.began):
            return
        first = observed.dagster_run.tags.get(FIRST_WEEK_TAG)
        tick.first_week = date.fromisoformat(first) if first else None
        tick.budget, tick.began, tick.failures = budget, created, 0
    has_failed = run.status == dg.DagsterRunStatus.FAILURE and not resources.is_spent(run)
    job: ticks.Job = "improve" if improved else "observe"
    tick.note_end(job, "done" if run.is_success else "failed" if has_failed else "stopped")
    pause = _pause(tick.failures, LONGEST_TICK_RETRY_SECONDS) if has_failed else 0
    tick.last_run, tick.not_before = run.run_id, pause and time.time() + pause


def _make_up(
    context: dg.SensorEvaluationContext,
    agent: Agent,
    store: Store,
    tick: Tick,
    observed: dg.RunRecord | None,
) -> None:
    """Begins a tick that its schedule missed, because of a typo or a change of cadence."""
    if time.time() < tick.schedule_asked + LAUNCH_SECONDS:
        return
    until = (datetime.now(UTC) - SCHEDULE_GRACE).replace(second=0, microsecond=0)
    after = tick.looked_until or until
    tick.looked_until = max(after, until)
    if not (due := timetable.last_due(agent, after, until)) or tick.is_begun(due):
        return
    has_run = tick.budget == ticks.budget_of(agent.name, due) or (
        observed and observed.create_timestamp >= due
    )
    if not (has_run or timetable.is_paused(context, agent)):
        ticks.begin(agent, store, tick, due)


def _pause(failures: int, longest: float) -> float:
    return min(FIRST_RETRY_SECONDS * 2 ** max(failures - 1, 0), longest)


def source_sensors(agent: Agent) -> list[dg.SensorDefinition]:
    pollers = (source for source in SOURCES if isinstance(source, Poller))
    return [_source_sensor(agent, each) for each in pollers if getattr(agent.config, each.key)]


def _source_sensor(agent: Agent, source: Poller) -> dg.SensorDefinition:
    @steps.sensor(f"{agent.name}_from_{source.key}", seconds=60)
    def from_source() -> dg.SkipReason:
        """Pulls new traces into the store. They are judged at the next tick."""
        with open_session(agent.folder) as session:
            rows = source.pull(session.agent, session.store, PULL_SECONDS, PULL_EVERY)
        return dg.SkipReason(f"Pulled {rows:,} rows.")

    return from_source


def publish_sensor(agent: Agent, publish: dg.JobDefinition) -> dg.SensorDefinition:
    @steps.sensor(f"{agent.name}_on_accepted", job=publish)
    def on_accepted(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Opens a proposal once a verdict is accepted, and tries again until there is one."""
        with open_session(agent.folder) as session:
            waiting = awaiting(session.store)
        if not waiting:
            return dg.SkipReason("No accepted candidate is waiting for a proposal.")
        request = next_try(context, CANDIDATE_TAG, waiting[0], publish.name, {})
        return request or dg.SkipReason("Waiting before the next try.")

    return on_accepted


def next_try(
    context: dg.SensorEvaluationContext, tag: str, work: str, job: str, tags: dict[str, str]
) -> dg.RunRequest | None:
    """Asks for a run, unless one for this work is under way or ended a short while ago."""
    wanted = dg.RunsFilter(job_name=job, tags={tag: work})
    tries = context.instance.get_run_records(wanted, limit=10)
    if tries:
        failed = len(list(takewhile(lambda each: not each.dagster_run.is_success, tries)))
        pause = _pause(failed, LONGEST_RETRY_SECONDS)
        is_early = time.time() < tries[0].update_timestamp.timestamp() + pause
        if is_early or not tries[0].dagster_run.is_finished:  # the watchdog ends one that has died
            return None
    # Dagster never reuses a run key, even after a failure, so each try has its own.
    key = f"{work} after {tries[0].dagster_run.run_id if tries else 'none'}"
    return dg.RunRequest(run_key=key, job_name=job, tags={tag: work} | tags)
