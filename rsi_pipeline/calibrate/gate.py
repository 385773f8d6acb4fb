"""The held-out gate for an edit to a judge."""

from collections import Counter
from dataclasses import dataclass

from rsi_pipeline.calibrate.referee import Referee
from rsi_pipeline.core.records import Candidate, Trial, Verdict
from rsi_pipeline.loop.validate.heldout import Validator
from rsi_pipeline.loop.validate.lineup import Lineup
from rsi_pipeline.loop.validate.pairs import scope_of
from rsi_pipeline.reviews.measures import Match, kappa, measure, sorting
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.runners.rollout import roll_out

FEWEST_OF_EACH = 3  # failures and passes, or a judge that passes everything would look right


@dataclass
class JudgeValidator(Validator):
    """Also checks kappa, since a judge that always gives the commonest level agrees often."""

    judge: Referee

    def decide(self, trial: Trial, lineup: Lineup, *, is_last: bool = False) -> Verdict:
        verdict = super().decide(trial, lineup, is_last=is_last).but(usage=None)
        if not verdict.accepted or self.judge.target == L2:
            return verdict
        old, new = self.matches(trial.candidate, {pair.trace for pair in trial.pairs})
        is_low = self.judge.judge.rubric.is_low
        sides = Counter(low for _, low in {(m.subject, is_low(m.person)) for m in new})
        if min(sides[True], sides[False]) < FEWEST_OF_EACH:
            reason = (
                f"The judge agrees more often, but people failed {sides[True]} of these subjects "
                f"and passed {sides[False]}. It takes {FEWEST_OF_EACH} of each to show that it "
                "tells them apart."
            )
            return verdict.but(status="undecided", reason=reason)
        before, after = kappa(old) or 0, kappa(new) or 0
        change = f"Weighted kappa went from {before:.2f} to {after:.2f}."
        if after < before or after <= 0:
            reason = f"The judge agrees more often, but tells good from bad no better. {change}"
            return verdict.but(status="rejected", reason=reason)
        if sorting(new, is_low) < sorting(old, is_low):
            reason = "The judge agrees more often, but tells people's failures from passes worse."
            return verdict.but(status="undecided", reason=reason)
        interval = measure(new, len(new)).intervals.get("kappa")  # none if all rows agree
        if interval and interval.low <= 0:
            reason = f"The judge agrees more often, but its kappa may be chance. {change}"
            return verdict.but(status="undecided", reason=reason)
        return verdict.but(reason=f"The gain is proven. {change}")

    def matches(self, candidate: Candidate, asked: set[str]) -> list[list[Match]]:
        """Before the edit and after it. The test made these calls already, so they cost nothing."""
        rows = [row for row in self.judge.questions() if row.id in asked]
        return [
            [
                Match(row.subject, said.output["level"], person, 1 / len(row.reference))
                for row in rows
                if (said := roll_out(self.runner, text, row, scope_of(candidate))) and said.output
                for person in row.reference
            ]
            for text in (candidate.baseline, candidate.prompt)
        ]
