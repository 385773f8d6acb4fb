"""Stops a run whose judge is reached, and yet gives no usable judgment."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline.core.records import Score
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.models.refusals import FILTER, REFUSAL
from rsi_pipeline.store.findings import Findings

MOST_FAILURES = 20  # with no success, after which the rest is not paid for


@dataclass
class Tally:
    """One run's judgments by a model, in one week."""

    judge: Judge
    findings: Findings
    week: date
    has_votes: bool = False
    failures: Counter[str] = field(default_factory=Counter)  # by their notes

    def add(self, scores: list[Score]) -> None:
        self.has_votes |= any(map(_has_a_vote, scores))
        self.failures.update(s.note for s in scores if s.votes and not _has_a_vote(s))
        own = (n for note, n in self.failures.items() if not (FILTER in note or REFUSAL in note))
        if sum(own) >= MOST_FAILURES:
            self.require_votes()

    def require_votes(self) -> None:
        """An earlier run's count too: this one may only have tried again what failed there."""
        if self.has_votes or not self.failures:
            return
        versions = self.judge.versions.values()
        stored = self.findings.scores(self.week)
        self.has_votes = any(_has_a_vote(score) for score in stored if score.judge in versions)
        if not self.has_votes:
            raise ModelDown(
                f"Every judgment by {self.judge.gateway.models.l1.name} failed, "
                f"{self.failures.total()} in all. {self.failures.most_common(1)[0][0]} "
                "Check models.l1 in agent.yaml; `rsi check` tries it."
            )


def _has_a_vote(score: Score) -> bool:
    return any(vote is not None for vote in score.votes)
