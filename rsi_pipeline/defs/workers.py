"""Past one machine, steps run on Celery, and hand each other nothing but the store."""

import os
from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import display, sessions
from rsi_pipeline.defs.sessions import session_of

BROKER = "RSI_BROKER_URL"
CELERY = {
    "worker_prefetch_multiplier": 1,  # or one worker would take all of a week's shards
    "result_expires": 3600,  # a step's events show rows of text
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


def shared() -> dict[str, Any]:
    """The executor and the I/O manager of every job."""
    # In one process, the steps of a run share one local model.
    executor = dg.in_process_executor
    if broker():
        from dagster_celery import celery_executor

        place = {"env": BROKER}
        executor = celery_executor.configured(
            {"broker": place, "backend": place, "config_source": CELERY}
        )
    return {"executor": executor, "resources": {"io_manager": NoFiles()}}


def shards(agent: Agent, traces: dg.AssetsDefinition, partitions: Any) -> dg.AssetsDefinition:
    needs = {sessions.key(agent)}

    @dg.op(
        name=f"{agent.name}_split",
        ins={"traces": dg.In(dg.Nothing)},
        out=dg.DynamicOut(),
        required_resource_keys=needs,
    )
    def split(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
        from rsi_pipeline.workflow import observe

        with session_of(context, agent) as session:
            for week in sorted(map(date.fromisoformat, context.partition_keys)):
                for number in range(len(observe.shards(session, week))):
                    yield dg.DynamicOutput(None, mapping_key=f"{week:%Y%m%d}_{number}")

    @dg.op(name=f"{agent.name}_judge", required_resource_keys=needs)
    def judge(context: dg.OpExecutionContext, shard: Any) -> Any:
        from rsi_pipeline.workflow import observe

        week, number = str(context.get_mapping_key()).split("_")
        with session_of(context, agent) as session:
            observe.score_week(session, date.fromisoformat(week), int(number))

    @dg.op(name=f"{agent.name}_join")
    def join(shards: list[Any]) -> None:
        """Waits for them all."""

    @dg.graph_asset(
        **display.identity(agent, "l1_shards"),
        ins={"traces": dg.AssetIn(traces.key, dagster_type=dg.Nothing)},
        partitions_def=partitions,
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def l1_shards(traces: None) -> Any:
        """L1's work, spread over the workers by week and by shard."""
        return join(split(traces).map(judge).collect())

    return l1_shards
