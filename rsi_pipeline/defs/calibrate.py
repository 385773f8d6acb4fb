"""The judges, measured against people and edited."""

from typing import Any

import dagster as dg

from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.calibrate.due import new_reviews
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import checks, display, steps
from rsi_pipeline.defs.improve import SKIPPED, is_backfill
from rsi_pipeline.defs.resources import open_session
from rsi_pipeline.reviews.agreement import measured
from rsi_pipeline.session import Session

JUDGE_TAG = "rsi/judge"  # the one judge that a run may edit
CURING = ["judge_agreement", "judge_faults", "judge_edits"]
DAILY = "0 18 * * *"  # far from a tick's usual hour


def assets(agent: Agent, after: dg.AssetsDefinition) -> list[dg.AssetsDefinition]:
    agreement = steps.asset(agent, judge_agreement, after)
    faults = steps.asset(agent, judge_faults, agreement)
    edits = steps.asset(agent, judge_edits, faults)
    return [agreement, faults, edits, steps.asset(agent, score_variance, after)]


def schedule(agent: Agent, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{agent.name}_on_new_reviews",
        job=job,
        cron_schedule=DAILY,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def on_new_reviews() -> dg.RunRequest | dg.SkipReason:
        """Calibrates a judge that has enough new reviews."""
        with open_session(agent.folder) as session:
            store, least = session.store, session.agent.config.calibration.new_reviews
            if not least:
                return dg.SkipReason("calibration.new_reviews is null.")
            new = new_reviews(session.agent, store)
        if not (judge := next((name for name in new if new[name] >= least), None)):
            most = max(new.values(), default=0)
            return dg.SkipReason(f"No judge has {least} newly reviewed rows. The most is {most}.")
        assets = [dg.AssetKey([agent.name, name]) for name in CURING]
        return dg.RunRequest(asset_selection=assets, tags={JUDGE_TAG: judge})

    return on_new_reviews


def judge_agreement(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """How far L1 and L2 agree with people's reviews, and quality corrected by them."""
    found = measured(run.agent, run.store, run.judge)
    shown = display.agreement(run.store, found)
    return dg.MaterializeResult(metadata=shown, check_results=[checks.none_flagged(found)])


def judge_faults(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """The judges' disagreements with people, grouped into recurring faults."""
    from rsi_pipeline.calibrate.faults import find_faults

    found = find_faults(run.store, run.judge, run.program)
    said = f"{count(found.disagreements, 'disagreement')} with people."
    said += "".join(f" The largest fault: {fault.title}" for fault in found.faults[:1])
    shown = display.study(run.store, "judge_faults", said, faults=found)
    return dg.MaterializeResult(metadata=shown)


def judge_edits(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """An edit to one judge, tested on held-out reviews, or the reason for none."""
    from rsi_pipeline.calibrate.judge_round import calibrate

    store, only, round_ = run.store, context.run.tags.get(JUDGE_TAG), SKIPPED
    if not is_backfill(context):
        round_ = calibrate(run.agent, store, run.judge, run.program, only)
    trial = store.judge_rounds.trial(round_.candidate_id)
    shown = display.candidate(store, round_, trial) | display.verdict(store, trial, round_)
    if trial:
        about = f"{round_.reason} The edit to {', '.join(trial.candidate.aim)}: {shown['found']}"
        shown["found"] = one_line(about, 900)
    shown["cost of this run"] = str(store.ledger.spent())
    return dg.MaterializeResult(metadata=shown)


def score_variance(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """How much of a score's variance comes from subjects, agent runs and votes."""
    from rsi_pipeline.calibrate.variance import study_variance

    found = study_variance(run.agent.config, run.store, run.judge, run.program)
    said = "Too few subjects could be run again to measure the noise."
    if found.recommended_votes and found.recommended_heldout:
        votes = count(found.recommended_votes, "vote")
        said = f"Recommended: {votes}, and {found.recommended_heldout:,} held-out subjects."
    shown = display.study(run.store, "score_variance", said, variance=found)
    return dg.MaterializeResult(metadata=shown)
