"""A round. It has no partitions, and a backfill that includes it passes it over."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import checks, display, sessions
from rsi_pipeline.defs.observe import FIRST_WEEK_TAG
from rsi_pipeline.defs.sessions import BACKFILL_TAG, session_of
from rsi_pipeline.records import Round

PASSED_OVER = Round(id="backfill", reason="A backfill only observes, so no edit was sought.")


def is_backfill(context: dg.AssetExecutionContext) -> bool:
    """Also where one run takes weeks and a round together, or repeats a backfill's run."""
    root = context.run.root_run_id and context.instance.get_run_by_id(context.run.root_run_id)
    tags = {*context.run.tags, *(root.tags if root else ())}
    return bool(tags & {BACKFILL_TAG, "dagster/partition", FIRST_WEEK_TAG})


def unpartitioned(agent: Agent, name: str, *after: dg.AssetsDefinition) -> Any:
    return dg.asset(
        **display.identity(agent, name),
        deps=after,
        required_resource_keys={sessions.key(agent)},
        check_specs=checks.specs(agent, name),
    )


def assets(agent: Agent, *after: dg.AssetsDefinition) -> list[dg.AssetsDefinition]:
    @unpartitioned(agent, "gepa_candidates", *after)
    def gepa_candidates(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """An edit to today's prompt that answers the top issues, or the reason for none."""
        from rsi_pipeline.workflow.candidates import find_candidate

        with session_of(context, agent) as session:
            round_ = PASSED_OVER if is_backfill(context) else find_candidate(session)
            yield dg.MaterializeResult(
                metadata=display.candidate(
                    session, round_, session.rounds.trial(round_.candidate_id)
                ),
                check_results=[checks.rules_usable(round_)],
            )

    @unpartitioned(agent, "heldout_validations", gepa_candidates)
    def heldout_validations(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The candidate against the baseline, on subjects that the proposer never saw."""
        from rsi_pipeline.workflow.validation import validate

        with session_of(context, agent) as session:
            trial = None if is_backfill(context) else validate(session)
            margin = session.config.gate.harm_margin
            yield dg.MaterializeResult(
                metadata=display.verdict(session, trial),
                check_results=[checks.gain_proven(trial), checks.no_harm(trial, margin)],
            )

    return [gepa_candidates, heldout_validations]
