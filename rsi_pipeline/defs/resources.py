"""The resource that hands all steps of a run the same session, and the tags that it reads."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from rsi_pipeline._util.errors import BudgetSpent, RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.session import Session

AGENT_TAG = "rsi/agent"  # on each op, the agent that it works for
BUDGET_TAG = "rsi/budget"  # runs with the same value share one budget
BACKFILL_TAG, OWN_BACKFILL_TAG = "dagster/backfill", "rsi/backfill"
# Dagster's UI hides tags with this prefix.
CAUSE_TAG, SPENT_TAG, ALIVE_TAG = ".dagster/rsi-cause", ".dagster/rsi-spent", ".dagster/rsi-alive"
DIED = "Its process showed no sign of life."
NEXT = "Mend what the error names, and then choose Re-execute. Finished model calls are kept."
NEXT_AFTER_A_FAULT = (
    "Choose Re-execute: finished model calls are kept. If it fails again, this is a fault in "
    "rsi-pipeline, so report it with this traceback."
)
BROKER = "RSI_BROKER_URL"
WORKERS_LOOK_SECONDS = 0.5


def stall_seconds() -> float:
    """A run that shows no sign of life for so long has lost its process."""
    return float(os.environ.get("RSI_STALL_SECONDS") or 900)


def open_session(folder: Path, budget: str | None = None) -> Session:
    """Reads the agent's folder again, since it may have changed since Dagster loaded it."""
    overrides = os.environ.get("RSI_MODEL"), os.environ.get("RSI_API_BASE")
    return Session(load_agent(folder, *overrides), budget)


def budget_of(run: dg.DagsterRun) -> str:
    """The name of the run's budget. A run that a person re-executes gets a fresh one."""
    if run.parent_run_id and "dagster/retry_number" not in run.tags:
        return run.run_id
    return run.tags.get(BUDGET_TAG) or run.tags.get(BACKFILL_TAG) or run.run_id


def _has_round(run: dg.DagsterRun) -> bool:
    """Whether a round will need its share of this run's budget."""
    return BUDGET_TAG in run.tags and OWN_BACKFILL_TAG not in run.tags


def is_spent(run: dg.DagsterRun) -> bool:
    """The tag holds its run's id, because re-execution copies tags. Old stores hold `true`."""
    return run.tags.get(SPENT_TAG) in (run.run_id, "true")


class Sessions(dg.ConfigurableResource):
    """Each agent's store, its models and the run's budget."""

    folders: dict[str, str] = Field(description="By the agent's name.")
    _open: dict[str, Session] = PrivateAttr()
    _stack: ExitStack = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with ExitStack() as stack:
            self._open, self._stack = {}, stack
            if context.run and context.instance:
                beat = partial(_beat, context.instance, context.run.run_id)
                stack.enter_context(_every(stall_seconds() / 5, beat))
            yield self

    @contextmanager
    def of(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[Session]:
        """The step's session. It is opened here, so that an error shows as the step's failure."""
        name, instance, run = context.op_def.tags[AGENT_TAG], context.instance, context.run
        try:
            if name not in self._open:
                session = open_session(Path(self.folders[name]), budget_of(run))
                session.has_round = _has_round(run)
                self._open[name] = self._stack.enter_context(session)
            with _stopping_with_its_run(instance, run.run_id, self._open[name].gateway):
                yield self._open[name]
        except RsiError as error:
            cause = {CAUSE_TAG: one_line(str(error), 500)}
            with suppress(Exception):  # the storage itself may be what failed
                spent = {SPENT_TAG: run.run_id} if isinstance(error, BudgetSpent) else {}
                instance.add_run_tags(run.run_id, cause | spent)
            raise dg.Failure(str(error), {"next": NEXT}, allow_retries=False) from None
        except Exception as error:
            error.add_note(NEXT_AFTER_A_FAULT)
            raise


@contextmanager
def _stopping_with_its_run(
    instance: dg.DagsterInstance, run_id: str, gateway: Gateway
) -> Iterator[None]:
    """Stops model calls when the run stops. Dagster does so late, and on a worker not at all."""

    def stop_if_ended() -> None:
        run = instance.get_run_by_id(run_id)
        if run and (run.is_finished or run.status == dg.DagsterRunStatus.CANCELING):
            gateway.stop()

    with _every(WORKERS_LOOK_SECONDS, stop_if_ended) if os.environ.get(BROKER) else nullcontext():
        try:
            yield
        except (KeyboardInterrupt, SystemExit, dg.DagsterExecutionInterruptedError):
            gateway.stop()
            raise


def _beat(instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster's own monitoring cannot tell whether a local process or a Celery task is alive."""
    instance.add_run_tags(run_id, {ALIVE_TAG: str(time.time())})


@contextmanager
def _every(seconds: float, work: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            with suppress(Exception):  # the step reports a storage that is down
                work()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
