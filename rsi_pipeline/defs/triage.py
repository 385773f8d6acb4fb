"""The fast lane. Its sensor only reads and writes the store; the jobs do what takes time."""

from datetime import UTC, datetime

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import display, sessions
from rsi_pipeline.defs.automation import SENSING, next_try
from rsi_pipeline.defs.improve import unpartitioned
from rsi_pipeline.defs.sessions import BUDGET_TAG, open_session, session_of
from rsi_pipeline.workflow import acting, arriving, clusters, deciding, sorting

SORTING_TAG, ACTION_TAG = "rsi/sorting", "rsi/action"
PARCELS_A_TICK = 500


def definitions(agent: Agent) -> dg.Definitions:
    @unpartitioned(agent, "failure_clusters")
    def failure_clusters(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """Failures, labelled and grouped by cause, site and meaning."""
        with session_of(context, agent) as session:
            sorting.sort(session, patient=SORTING_TAG in context.run.tags)
            deciding.follow(session)
            return dg.MaterializeResult(metadata=display.failures(session, clusters.board(session)))

    @dg.op(name=f"{agent.name}_carry_out", required_resource_keys={sessions.key(agent)})
    def carry_out(context: dg.OpExecutionContext) -> None:
        with session_of(context, agent) as session:
            action = acting.carry_out(session, context.run.tags.get(ACTION_TAG, ""))
            shown = action.model_dump(include={"cluster", "kind", "by", "state", "outcome"})
            context.log_event(dg.AssetObservation(failure_clusters.key, metadata=shown))

    @dg.job(name=f"{agent.name}_act")
    def act() -> None:
        """Dispatches, retries or hands over one cluster. Running it again repeats nothing."""
        carry_out()

    sort = dg.define_asset_job(
        f"{agent.name}_triage", [failure_clusters], description="Labels and groups failures."
    )

    @dg.sensor(name=f"{agent.name}_on_failures", jobs=[sort, act], **SENSING)
    def on_failures(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has new failures sorted, and acts on each burst once."""
        with open_session(agent) as session:
            arriving.collect(session, PARCELS_A_TICK)
            has_work = sorting.has_work(session) or deciding.is_time_to_follow(session)
            due = [(act.name, ACTION_TAG, action.id) for action in deciding.plan(session)]
        due += [(sort.name, SORTING_TAG, agent.name)] if has_work else []
        budget = {BUDGET_TAG: f"triage {datetime.now(UTC).date()}"}  # one for a whole day
        tries = [next_try(context, tag, work, job, budget) for job, tag, work in due]
        requests = list(filter(None, tries))
        return dg.SensorResult(requests, None if requests else "Nothing is due.")

    return dg.Definitions(assets=[failure_clusters], jobs=[sort, act], sensors=[on_failures])
