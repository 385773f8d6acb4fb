"""Hands each step of a run the same session."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent, load_agent
from rsi_pipeline.errors import RsiError
from rsi_pipeline.workflow.session import Session

BUDGET_TAG = "rsi/budget"  # runs with the same value share one budget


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
        raise dg.Failure(str(error), allow_retries=False) from None
