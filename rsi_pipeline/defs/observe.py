"""The weekly assets. A run takes a range of weeks, and divides its budget among them."""

from datetime import date
from typing import Any

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import WeekSummary
from rsi_pipeline.defs import checks, display, headlines, steps, workers
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of, summaries_of
from rsi_pipeline.session import Session

FIRST_WEEK_TAG = "dagster/asset_partition_range_start"
MOST_PLOTS = 2


def range_tags(first: date, last: date) -> dict[str, str]:
    return {FIRST_WEEK_TAG: str(first), "dagster/asset_partition_range_end": str(last)}


def assets(agent: Agent) -> list[dg.AssetsDefinition]:
    weeks = dg.WeeklyPartitionsDefinition(str(agent.first_week), day_offset=1, end_offset=1)
    weekly = {"partitions_def": weeks, "backfill_policy": dg.BackfillPolicy.single_run()}
    found = [steps.asset(agent, traces, **weekly)]
    found += [workers.shards(agent, found[0], **weekly)] if workers.broker() else []
    found.append(steps.asset(agent, l1_scores, *found, **weekly))
    for compute in (l2_diagnoses, issue_labels):
        found.append(steps.asset(agent, compute, found[-1], **weekly))
    return found


def traces(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """The agent's runs, from all sources. A bad row is set aside, with its cause."""
    from rsi_pipeline.loop.round import ingest

    bad_rows = ingest(run, weeks := _weeks(context))
    for week in weeks:
        opening = headlines.traces(_until(run, week, weeks), len(bad_rows))
        _show(context, week, opening | display.traces(run.store, week, bad_rows))
    return dg.MaterializeResult(check_results=[checks.rows_readable(bad_rows)])


def l1_scores(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """Each trace, scored on each dimension of the rubric. A failed judgment is unscored."""
    from rsi_pipeline.loop.round import score

    score(run, weeks := _weeks(context))  # with workers, only what their shards left undone
    for week in weeks:
        opening = headlines.scores(_until(run, week, weeks))
        _show(context, week, opening | display.scores(run.store, week))
    found = summaries_of(run.agent, run.store, (weeks[0], weeks[-1]))
    return dg.MaterializeResult(check_results=[checks.mostly_scored(found)])


def l2_diagnoses(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """Why each score is low: a cause, a sentence and a quotation from the trace."""
    from rsi_pipeline.loop.round import diagnose

    diagnose(run, weeks := _weeks(context))
    for week in weeks:
        totals = run.store.totals.weeks().get((until := _until(run, week, weeks))[-1].week)
        opening = headlines.diagnoses(until, totals.causes if totals else {})
        _show(context, week, opening | display.diagnoses(run.store, week))
    found = summaries_of(run.agent, run.store, (weeks[0], weeks[-1]))
    return dg.MaterializeResult(check_results=[checks.mostly_diagnosed(found)])


def issue_labels(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """Diagnoses grouped into issues, whose ids stay the same from week to week."""
    from rsi_pipeline.loop.round import count_issues

    for week in (weeks := _weeks(context)):
        count_issues(run, week)
        card = scorecard_of(run.agent, run.store, (week, week))
        told = (until := _until(run, week, weeks))[-1].week
        own = card if told == week else scorecard_of(run.agent, run.store, (told, told))
        opening = headlines.issues(until, own)
        _show(context, week, opening | display.issues(run.agent, run.store, card))
    lost = sum(len(run.store.findings.unlabelled(week)) for week in weeks)
    return dg.MaterializeResult(check_results=[checks.all_labelled(lost)])


def _until(run: Session, week: date, weeks: list[date]) -> list[WeekSummary]:
    """The weeks to plot. A long backfill plots only its last few, since a plot takes a while.

    An asset's page opens on the run's last week. If that is empty, the newest with traces is told.
    """
    known = [each for each in run.store.traces.per_week() if each <= week]
    last = max(known, default=week) if week == weeks[-1] else week
    first = run.store.window(last)[0] if week in weeks[-MOST_PLOTS:] else week
    first = min((each for each in known if first <= each), default=last)
    return summaries_of(run.agent, run.store, (first, last))


def _weeks(context: dg.AssetExecutionContext) -> list[date]:
    return sorted(map(date.fromisoformat, context.partition_keys))


def _show(context: dg.AssetExecutionContext, week: date, metadata: dict[str, Any]) -> None:
    context.add_asset_metadata(metadata, partition_key=str(week))
