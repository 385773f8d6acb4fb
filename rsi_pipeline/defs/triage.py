"""Triage. Its sensor only reads and writes the store; the jobs do what takes time."""

from datetime import UTC, datetime

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import display, steps
from rsi_pipeline.defs.automation import next_try
from rsi_pipeline.defs.resources import BUDGET_TAG, Sessions, open_session
from rsi_pipeline.session import Session
from rsi_pipeline.triage import actions, clusters, decisions, inbox, labels

SORTING_TAG, ACTION_TAG = "rsi/sorting", "rsi/action"
PARCELS_A_TICK = 500


def definitions(agent: Agent) -> dg.Definitions:
    assets, act = [steps.asset(agent, failure_clusters)], steps.job(agent, "act", carry_out)
    sort = steps.asset_job(agent, "triage", assets, "Labels and groups failures.")

    @steps.sensor(f"{agent.name}_on_failures", jobs=[sort, act])
    def on_failures(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Starts the labelling of new failures, and acts on each burst once."""
        with open_session(agent.folder) as session:
            inbox.collect(store := session.store, PARCELS_A_TICK)
            has_work = labels.has_work(store) or decisions.is_time_to_follow(store)
            planned = decisions.plan(session.agent.config.require_triage(), store)
        due = [(act.name, ACTION_TAG, action.id) for action in planned]
        due += [(sort.name, SORTING_TAG, agent.name)] if has_work else []
        budget = {BUDGET_TAG: f"triage {datetime.now(UTC).date()}"}  # one for a whole day
        tries = [next_try(context, tag, work, job, budget) for job, tag, work in due]
        requests = list(filter(None, tries))
        return dg.SensorResult(requests, None if requests else "Nothing is due.")

    return dg.Definitions(assets=assets, jobs=[sort, act], sensors=[on_failures])


def failure_clusters(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """Failures, labelled and grouped by cause, site and meaning."""
    config, patient = run.agent.config, SORTING_TAG in context.run.tags
    labels.label_and_group(config, run.store, run.gateway, patient=patient)
    decisions.follow(run.agent, run.store)
    board = clusters.board(config.require_triage(), run.store)
    return dg.MaterializeResult(metadata=display.failures(run.store, board))


def carry_out(context: dg.OpExecutionContext, sessions: Sessions) -> None:
    """Dispatches, retries or hands over one cluster. Running it again repeats nothing."""
    with sessions.of(context) as run:
        name = context.run.tags.get(ACTION_TAG, "")
        action = actions.carry_out(run.examiner(), name)
        shown = action.model_dump(include={"cluster", "kind", "by", "state", "outcome"})
        context.log_event(dg.AssetObservation([run.agent.name, "failure_clusters"], metadata=shown))
