"""Asset checks. They only show the gates in the UI, and the loop's own code enforces them."""

from collections.abc import Callable

import dagster as dg

from rsi_pipeline._util.text import count
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import BadRow, Round, Trial, WeekSummary
from rsi_pipeline.reviews.study import Agreement

WARN = dg.AssetCheckSeverity.WARN


def rows_readable(bad_rows: list[BadRow]) -> dg.AssetCheckResult:
    """No row of the trace files was set aside."""
    return _result(rows_readable, not bad_rows, f"{count(len(bad_rows), 'row')} set aside.")


def mostly_scored(weeks: list[WeekSummary]) -> dg.AssetCheckResult:
    """At most a fifth of the judgments are unscored."""
    lost, due = sum(w.unscored for w in weeks), sum(w.unscored + w.scored for w in weeks)
    return _result(mostly_scored, lost <= MOST_UNSCORED * due, f"{lost} of {due} are unscored.")


def mostly_diagnosed(weeks: list[WeekSummary]) -> dg.AssetCheckResult:
    """At most a fifth of the low scores lack a diagnosis, held-out subjects apart."""
    due = sum(week.low - week.heldout_low for week in weeks)
    lost = due - sum(week.diagnosed for week in weeks)
    return _result(mostly_diagnosed, lost <= MOST_UNSCORED * due, f"{lost} of {due} have none.")


def all_labelled(lost: int) -> dg.AssetCheckResult:
    """Every diagnosis belongs to an issue."""
    return _result(all_labelled, not lost, f"{count(lost, 'trace')} without an issue.")


def rules_usable(round_: Round) -> dg.AssetCheckResult:
    """If the proposer was asked for rules, at least one was whole and passed the guards."""
    tried = len(round_.attempts)
    usable = sum(attempt.outcome in ("kept", "lost") for attempt in round_.attempts)
    return _result(rules_usable, bool(usable or not tried), f"{usable} of {tried} were usable.")


def gain_proven(trial: Trial | None) -> dg.AssetCheckResult:
    """The round's candidate is proven to gain on held-out subjects."""
    verdict = trial.verdict if trial else None
    passed = bool(verdict and verdict.gain and (verdict.accepted or verdict.gain.low >= 0))
    return _result(gain_proven, passed, verdict.reason if verdict else "There is no candidate.")


def no_harm(trial: Trial | None, margin: float) -> dg.AssetCheckResult:
    """No dimension is down by more than the margin."""
    changes = trial.verdict.dimensions if trial and trial.verdict else {}
    down = [name for name, change in changes.items() if round(change.mean, 9) < -margin]
    return _result(no_harm, not down, f"Down by more than the margin: {', '.join(down) or 'none'}.")


def none_flagged(agreement: Agreement) -> dg.AssetCheckResult:
    """No dimension's agreement with people is below the floor."""
    flagged, unknown = agreement.having("flagged"), agreement.having("uncalibrated")
    said = f"Flagged: {', '.join(flagged) or 'none'}. Uncalibrated: {', '.join(unknown) or 'none'}."
    return _result(none_flagged, not flagged, said)


CHECKS: dict[str, list[Callable[..., dg.AssetCheckResult]]] = {
    "traces": [rows_readable],
    "l1_scores": [mostly_scored],
    "l2_diagnoses": [mostly_diagnosed],
    "issue_labels": [all_labelled],
    "gepa_candidates": [rules_usable],
    "heldout_validations": [gain_proven, no_harm],
    "judge_agreement": [none_flagged],
}


def specs(agent: Agent, asset: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(check.__name__, asset=[agent.name, asset], description=check.__doc__)
        for check in CHECKS.get(asset, [])
    ]


def _result(check: Callable[..., object], passed: bool, description: str) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=check.__name__, passed=passed, description=description, severity=WARN
    )
