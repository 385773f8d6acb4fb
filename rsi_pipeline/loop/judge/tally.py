"""Stops a run in which the judge's model, or one of the user's graders, fails every time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date

from rsi_pipeline._util.errors import ModelDown, RsiError
from rsi_pipeline.core.records import Score
from rsi_pipeline.loop.judge.graders.base import FAILED, LEFT_OUT
from rsi_pipeline.loop.judge.judge import CRASHED, EMPTY, Judge
from rsi_pipeline.models.refusals import FILTER, REFUSAL
from rsi_pipeline.store.findings import Findings

MOST_FAILURES = 20  # with no success, after which the rest is not tried
FEWEST_FAILURES = 5  # of a grader. Fewer may be a quiet week's odd traces
MODEL = ""  # the source of all votes. A grader goes by its dimension's name


class Tally:
    """Which sources of scores have worked or failed, in one run and one week."""

    def __init__(self, judge: Judge, findings: Findings, week: date) -> None:
        self.judge, self.findings, self.week = judge, findings, week
        self.working: set[str] = set()
        self.failures: dict[str, Counter[str]] = defaultdict(Counter)  # by source, then by note

    def add(self, scores: list[Score]) -> None:
        self.working |= _working(scores)
        for score in scores:
            source = MODEL if score.votes else score.dimension
            if source not in self.working and (score.votes or score.note.startswith(FAILED)):
                notes = self.failures[source]
                notes[score.note] += 1
                own = (n for note, n in notes.items() if not (FILTER in note or REFUSAL in note))
                if sum(own) >= MOST_FAILURES:
                    _require_result([self], source)


def require_results(tallies: list[Tally]) -> None:
    for source in sorted({source for tally in tallies for source in tally.failures}):
        _require_result(tallies, source)


def _require_result(tallies: list[Tally], source: str) -> None:
    """Stored scores count too, since this run may only have retried what failed before."""
    judge = tallies[0].judge
    for tally in tallies:
        if source not in tally.working:
            stored = tally.findings.scores(tally.week)
            tally.working |= _working(s for s in stored if s.judge in judge.versions.values())
        if source in tally.working:
            return
    notes = sum((tally.failures[source] for tally in tallies), Counter[str]())
    told = f"{notes.total()} in all. {notes.most_common(1)[0][0]}"
    if source == MODEL:
        raise ModelDown(
            f"Every judgment by {judge.gateway.models.l1.name} failed, {told} "
            "Check models.l1 in agent.yaml; `rsi check` tries it."
        )
    if notes.total() >= FEWEST_FAILURES:
        raise RsiError(
            f"The grader of {source} failed on every trace, {told.rstrip('.')}. "
            "Fix it; `rsi grade` tries it on a file."
        )


def _working(scores: Iterable[Score]) -> set[str]:
    """A crash or a missing answer gets its level without the grader, and so proves nothing."""
    return {
        MODEL if score.votes else score.dimension
        for score in scores
        if any(level is not None for level in (score.level, *score.votes))
        and (score.votes or not score.note.startswith((CRASHED, EMPTY, LEFT_OUT)))
    }
