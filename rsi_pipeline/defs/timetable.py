"""When an agent's ticks fall due, by its agent.yaml as it is now."""

from datetime import UTC, datetime
from itertools import takewhile

import dagster as dg
from dagster._core.scheduler.instigation import InstigatorStatus, InstigatorType
from dagster._utils.schedules import is_valid_cron_string, reverse_cron_string_iterator

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.weeks import Cadence, is_due

CRON: dict[Cadence, str] = {"weekly": "0 6 * * 1", "biweekly": "0 6 * * 1", "monthly": "0 6 1 * *"}


def cron_of(agent: Agent) -> str:
    cron = agent.config.cron or CRON[agent.config.cadence]
    if not is_valid_cron_string(cron):
        raise RsiError(
            f"{agent.folder / 'agent.yaml'}: `cron` is not a cron expression. "
            f'Give five fields, as in "{CRON["weekly"]}".'
        )
    return cron


def schedule_name(agent: Agent, cadence: Cadence) -> str:
    return f"{agent.name}_{cadence}"


def last_due(agent: Agent, after: datetime, until: datetime) -> datetime | None:
    moments = reverse_cron_string_iterator(until.timestamp(), cron_of(agent), "UTC")
    for moment in takewhile(lambda moment: moment > after, moments):
        if is_due(agent.config.cadence, agent.first_week, moment):
            return moment.astimezone(UTC)
    return None


def is_paused(context: dg.SensorEvaluationContext, agent: Agent) -> bool:
    """Dagster stores a schedule as stopped only when a person has turned it off."""
    name, here = schedule_name(agent, agent.config.cadence), context.code_location_origin
    states = context.instance.all_instigator_state(
        instigator_type=InstigatorType.SCHEDULE, instigator_statuses={InstigatorStatus.STOPPED}
    )
    return any(
        state.name == name and (not here or state.origin.location_name == here.location_name)
        for state in states
    )
