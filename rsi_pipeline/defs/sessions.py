"""Hands each step of a run the same session."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent, load_agent
from rsi_pipeline.errors import BudgetSpent, RsiError
from rsi_pipeline.text import one_line
from rsi_pipeline.workflow.session import Session

BUDGET_TAG = "rsi/budget"  # runs with the same value share one budget
# These are kept out of the UI by their prefix.
CAUSE_TAG, SPENT_TAG, ALIVE_TAG = ".dagster/rsi-cause", ".dagster/rsi-spent", ".dagster/rsi-alive"
DIED = "Its process showed no sign of life."


def stall_seconds() -> float:
    """A run that shows no sign of life for so long has lost its process."""
    return float(os.environ.get("RSI_STALL_SECONDS") or 900)


def key(agent: Agent) -> str:
    return f"{agent.name}_session"


def open_session(agent: Agent, budget: str | None = None) -> Session:
    """Reads the agent's folder again, since it may have changed since Dagster loaded it."""
    overrides = os.environ.get("RSI_MODEL"), os.environ.get("RSI_API_BASE")
    return Session(load_agent(agent.folder, *overrides), budget)


def resource(agent: Agent) -> dg.ResourceDefinition:
    @dg.resource(description="The agent's store, its models and the run's budget.")
    def session(context: dg.InitResourceContext) -> Iterator[Any]:
        budget = context.run.tags.get(BUDGET_TAG, context.run.run_id) if context.run else None
        with ExitStack() as stack:
            if context.run and context.instance:
                stack.enter_context(_beating(context.instance, context.run.run_id))
            # Opened by the first step, where a failure is shown as that step's one line.
            yield cache(lambda: stack.enter_context(open_session(agent, budget)))

    return session


@contextmanager
def session_of(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, agent: Agent
) -> Iterator[Session]:
    try:
        yield getattr(context.resources, key(agent))()
    except RsiError as error:
        cause = {CAUSE_TAG: one_line(str(error), 500)}
        with suppress(Exception):  # the storage itself may be what failed
            spent = {SPENT_TAG: "true"} if isinstance(error, BudgetSpent) else {}
            context.instance.add_run_tags(context.run.run_id, cause | spent)
        raise dg.Failure(str(error), allow_retries=False) from None


@contextmanager
def _beating(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster's own monitoring cannot tell whether a local process or a Celery task is alive."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(stall_seconds() / 5):
            with suppress(Exception):  # the step reports a storage that is down
                instance.add_run_tags(run_id, {ALIVE_TAG: str(time.time())})

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
