"""The judges, measured against people and mended."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import checks, display
from rsi_pipeline.defs.improve import PASSED_OVER, is_backfill, unpartitioned
from rsi_pipeline.defs.sessions import session_of
from rsi_pipeline.workflow import agreement

JUDGE_TAG = "rsi/judge"  # the one judge that a run may edit


def assets(agent: Agent, after: dg.AssetsDefinition) -> list[dg.AssetsDefinition]:
    @unpartitioned(agent, "judge_agreement", after)
    def judge_agreement(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """How far L1 and L2 agree with people's reviews, and quality corrected by them."""
        with session_of(context, agent) as session:
            found = agreement.measured(session)
            yield dg.MaterializeResult(
                metadata=display.agreement(session, found),
                check_results=[checks.none_flagged(found)],
            )

    @unpartitioned(agent, "judge_faults", judge_agreement)
    def judge_faults(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """The judges' disagreements with people, grouped into recurring faults."""
        from rsi_pipeline.workflow.disagreements import find_faults

        with session_of(context, agent) as session:
            found = find_faults(session)
            return dg.MaterializeResult(
                metadata=display.study(session, "judge_faults", faults=found)
            )

    @unpartitioned(agent, "judge_edits", judge_faults)
    def judge_edits(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """An edit to one judge, tested on held-out reviews, or the reason for none."""
        from rsi_pipeline.workflow.calibration import calibrate

        with session_of(context, agent) as session:
            only = context.run.tags.get(JUDGE_TAG)
            round_ = PASSED_OVER if is_backfill(context) else calibrate(session, only)
            trial = session.judge_rounds.trial(round_.candidate_id)
            shown = display.verdict(session, trial) | display.candidate(session, round_, trial)
            return dg.MaterializeResult(
                metadata=shown | {"cost of this run": str(session.ledger.spent())}
            )

    @unpartitioned(agent, "score_variance", after)
    def score_variance(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """How much of a score's variance comes from subjects, agent runs and votes."""
        from rsi_pipeline.workflow.noise import study_variance

        with session_of(context, agent) as session:
            found = study_variance(session)
            shown = display.study(session, "score_variance", variance=found)
            return dg.MaterializeResult(metadata=shown)

    return [judge_agreement, judge_faults, judge_edits, score_variance]
