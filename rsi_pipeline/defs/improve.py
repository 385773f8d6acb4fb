"""A round and its proposal. They have no partitions, and a backfill skips them."""

import dagster as dg

from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import markdown
from rsi_pipeline.core.records import CodeFix, Round
from rsi_pipeline.defs import checks, display, steps
from rsi_pipeline.defs.observe import FIRST_WEEK_TAG
from rsi_pipeline.defs.resources import BACKFILL_TAG, Sessions
from rsi_pipeline.session import Session

SKIPPED = Round(id="backfill", reason="A backfill only observes, so no edit was sought.")


class Choice(dg.Config):
    candidate: str = ""
    """The candidate's id. Default: the one that is accepted and has no proposal yet."""


def assets(agent: Agent, *after: dg.AssetsDefinition) -> list[dg.AssetsDefinition]:
    candidates = steps.asset(agent, gepa_candidates, *after)
    tested = steps.asset(agent, heldout_validations, candidates)
    fixes = [steps.asset(agent, code_fixes, tested)] if agent.config.coding_agent else []
    return [candidates, tested, *fixes]


def gepa_candidates(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """An edit to today's prompt that answers the top issues, or the reason for none."""
    from rsi_pipeline.loop.round import find_candidate

    round_ = SKIPPED if is_backfill(context) else find_candidate(run)
    trial = run.store.rounds.trial(round_.candidate_id)
    shown = display.candidate(run.store, round_, trial)
    return dg.MaterializeResult(metadata=shown, check_results=[checks.rules_usable(round_)])


def heldout_validations(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """The candidate against the baseline, on subjects that the proposer never saw."""
    from rsi_pipeline.loop.round import validate

    trial = None if is_backfill(context) else validate(run)
    results = [checks.gain_proven(trial), checks.no_harm(trial, run.agent.config.gate.harm_margin)]
    round_ = SKIPPED if is_backfill(context) else run.store.rounds.latest()
    shown = display.verdict(run.store, trial, round_)
    return dg.MaterializeResult(metadata=shown, check_results=results)


def code_fixes(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """The coding agent's change for an issue that no prompt can mend, and the gate's verdict."""
    from rsi_pipeline.loop.round import mend_code

    fix = CodeFix(outcome=SKIPPED.reason) if is_backfill(context) else mend_code(run)
    report = markdown.render("code_fix", fix=fix)
    found = one_line(report.strip().partition("\n")[0], 600)
    return dg.MaterializeResult(metadata={"found": found, "report": dg.MetadataValue.md(report)})


def propose(context: dg.OpExecutionContext, sessions: Sessions, config: Choice) -> None:
    """Opens the pull request for an accepted candidate. It is safe to run again."""
    from rsi_pipeline.loop.round import publish

    with sessions.of(context) as session:
        trial, outcome = publish(session, config.candidate)
        context.log.info(outcome)
        context.add_output_metadata({"outcome": outcome})
        if trial:
            asset = "heldout_validations" if trial.candidate.file == "prompt" else "judge_edits"
            shown = display.proposal(session.agent, session.store, trial)
            key = [session.agent.name, asset]
            context.log_event(dg.AssetObservation(key, outcome, metadata=shown))


def is_backfill(context: dg.AssetExecutionContext) -> bool:
    """Also true of a run that selects weeks along with a round, and of a re-executed backfill."""
    root = context.run.root_run_id and context.instance.get_run_by_id(context.run.root_run_id)
    tags = {*context.run.tags, *(root.tags if root else ())}
    return bool(tags & {BACKFILL_TAG, "dagster/partition", FIRST_WEEK_TAG})
