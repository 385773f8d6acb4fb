"""Runs steps on Celery workers. They share their results only through the store."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import resources, steps
from rsi_pipeline.defs.resources import BROKER, Sessions
from rsi_pipeline.loop.judge.sample import draw
from rsi_pipeline.loop.judge.weeks import score_week, shards_of

CELERY = {
    "worker_prefetch_multiplier": 1,  # or one worker would take all of a week's shards
    # A step that is held behind a long one would be delivered again after an hour, and run twice.
    "worker_disable_prefetch": True,
    "result_expires": 3600,  # a step's events show rows of text
    "worker_redirect_stdouts": False,  # or Celery logs each of Dagster's lines as a warning
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
}


def broker() -> str | None:
    return os.environ.get(BROKER)


class NoFiles(dg.IOManager):
    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """What a step makes is in the store already."""

    def load_input(self, context: dg.InputContext) -> None:
        return None


def executor() -> dg.ExecutorDefinition:
    """In one process, the steps of a run share one local model."""
    return _on_celery() if broker() else dg.in_process_executor


def _on_celery() -> dg.ExecutorDefinition:
    from dagster_celery.executor import CeleryExecutor, RetryMode

    class Steering(CeleryExecutor):
        def execute(self, plan_context: Any, execution_plan: Any) -> Any:
            run = plan_context.instance, plan_context.run_id
            threading.Thread(target=_exit_once_given_up, args=run, daemon=True).start()
            return super().execute(plan_context, execution_plan)

    @dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
    def celery(_: dg.InitExecutorContext) -> dg.Executor:
        return Steering(RetryMode.ENABLED, broker(), broker(), config_source=CELERY)

    return celery


def _exit_once_given_up(instance: dg.DagsterInstance, run_id: str) -> None:
    """Celery would wait for ever for the step of a worker that was killed."""
    while True:
        time.sleep(resources.stall_seconds() / 5)
        with suppress(Exception):  # the storage may be down while the run is alive
            run = instance.get_run_by_id(run_id)
            if run and run.is_finished and run.tags.get(resources.CAUSE_TAG) == resources.DIED:
                os._exit(1)


def shards(agent: Agent, traces: dg.AssetsDefinition, **weekly: Any) -> dg.AssetsDefinition:
    splitting = steps.op(agent, split, ins={"traces": dg.In(dg.Nothing)}, out=dg.DynamicOut())
    judging, joining = steps.op(agent, judge), steps.op(agent, join)
    ins = {"traces": dg.AssetIn(traces.key, dagster_type=dg.Nothing)}

    @dg.graph_asset(**steps.identity(agent, "l1_shards"), ins=ins, **weekly)
    def l1_shards(traces: None) -> Any:
        """L1's work, spread over the workers by week and by shard."""
        return joining(splitting(traces).map(judging).collect())

    return l1_shards


def split(context: dg.OpExecutionContext, sessions: Sessions) -> Iterator[dg.DynamicOutput[None]]:
    with sessions.of(context) as run:
        weeks = sorted(map(date.fromisoformat, context.partition_keys))
        draw(run.store, run.judge, run.plan(), weeks)
        for week in reversed(weeks):
            for number in range(len(shards_of(run.store, run.judge, week))):
                yield dg.DynamicOutput(None, mapping_key=f"{week:%Y%m%d}_{number}")


def judge(context: dg.OpExecutionContext, sessions: Sessions, shard: Any) -> Any:
    week, number = str(context.get_mapping_key()).split("_")
    with sessions.of(context) as run:
        score_week(run.store, run.judge, run.plan(), date.fromisoformat(week), int(number))


def join(shards: list[Any]) -> None:
    """Waits for all the shards."""
