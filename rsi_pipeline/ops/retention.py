"""Removes the text that is older than `retention_weeks`."""

from datetime import date

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.store import Store


def first_kept(agent: Agent) -> date:
    if not (weeks := agent.config.retention_weeks):
        raise RsiError(f"{agent.name} keeps all text. Set retention_weeks in agent.yaml.")
    return this_week() - weeks * WEEK


def remove_old_text(agent: Agent, store: Store) -> dict[str, int]:
    with store.working_on("round"), store.working_on("L2"):
        return store.removal.expire(first_kept(agent))
