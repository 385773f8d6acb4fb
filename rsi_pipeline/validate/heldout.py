"""Runs a candidate and its baseline on held-out subjects until the gate decides."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rsi_pipeline.config import Gate
from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.parts import may_run
from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.progress import say
from rsi_pipeline.records import Candidate, Pair, Trace, Trial, Verdict
from rsi_pipeline.runners.rollout import Runner, roll_out
from rsi_pipeline.subjects import one_per_subject, split_of
from rsi_pipeline.validate.gate import compare

BATCH = 16
Side = tuple[dict[str, float | None], list[str]]  # its scores, and its calls that were not run


def scope_of(candidate: Candidate) -> str:
    return f"validation {candidate.id}"


@dataclass(frozen=True)
class Validator:
    runner: Runner
    judge: Judge
    settings: Gate

    def fresh_subjects(
        self, trial: Trial, traces: list[Trace], worn: Collection[str]
    ) -> list[Trace]:
        """The order is fixed before anything runs. Subjects that other candidates met go last."""
        aim = [self.judge.rubric.dimension(name) for name in trial.candidate.aim]
        counted = {pair.subject for pair in trial.pairs}
        usable = [
            trace
            for trace in traces
            if split_of(trace.subject) == "heldout"
            and trace.subject not in counted
            and may_run(trial.candidate.component, trace)
            and any(applies(dimension, trace) for dimension in aim)
        ]
        order = one_per_subject(usable, trial.candidate.id)
        return sorted(order, key=lambda trace: trace.subject in worn)

    def run(self, trial: Trial, subjects: list[Trace]) -> Iterator[Trial]:
        """Yields the trial after each batch, for saving."""
        for start in range(0, len(subjects), BATCH):
            pairs = [*trial.pairs, *self._pairs(trial.candidate, subjects[start : start + BATCH])]
            verdict = self.decide(trial.candidate, pairs)
            trial = trial.but(pairs=pairs, verdict=verdict)
            gain = f", {verdict.gain.mean * 100:+.1f} points" if verdict.gain else ""
            say(f"Held-out: {len(pairs)} subjects{gain}, {verdict.status}.")
            yield trial
            if verdict.status != "undecided":
                return

    def decide(self, candidate: Candidate, pairs: list[Pair]) -> Verdict:
        aimed = any(name in pair.baseline for pair in pairs for name in candidate.aim)
        verdict = compare(
            [pair.baseline for pair in pairs if aimed],
            [pair.candidate for pair in pairs if aimed],
            aim=candidate.aim,
            min_pairs=self.settings.min_pairs,
            harm_margin=self.settings.harm_margin,
        )
        calls = Counter(name for pair in pairs for side in pair.unrecorded for name in side)
        verdict = verdict.but(unrecorded=dict(calls))
        if name := self._invariant_broken(pairs):
            reason = f"It breaks the invariant {name}."
            return verdict.but(status="rejected", reason=reason, pairs_needed=None)
        # Such runs are unscored, and the new calls in them may be the edit's harm.
        more = sum(bool(after) - bool(before) for before, after in (p.unrecorded for p in pairs))
        if verdict.accepted and more > self.settings.harm_margin * len(pairs):
            reason = f"The edit makes calls that were never recorded, for {more} more subjects."
            return verdict.but(status="undecided", reason=reason)
        return verdict

    def _invariant_broken(self, pairs: list[Pair]) -> str | None:
        rubric = self.judge.rubric
        passing = min(rubric.value_of(level) for level in rubric.levels if not rubric.is_low(level))
        for name in (dimension.name for dimension in rubric.dimensions if dimension.invariant):
            for before, after in ((p.baseline.get(name), p.candidate.get(name)) for p in pairs):
                if before is not None and after is not None and before >= passing > after:
                    return name
        return None

    def _pairs(self, candidate: Candidate, batch: list[Trace]) -> list[Pair]:
        # Hosted models drift, so the sides run interleaved and no other work's cache serves them.
        scope = scope_of(candidate)

        def score(side: tuple[str, Trace]) -> Side:
            prompt, trace = side
            rollout = roll_out(self.runner, prompt, trace, scope)
            values = self.judge.values(trace, rollout, f"{scope} {trace.id}")
            return values, rollout.unrecorded if rollout else []

        sides = [(prompt, t) for t in batch for prompt in (candidate.baseline, candidate.prompt)]
        scores = self.judge.gateway.map(score, sides, "Held-out batch")
        return list(map(_pair, batch, scores[::2], scores[1::2]))


def _pair(trace: Trace, before: Side, after: Side) -> Pair:
    """A component that ran on one side only has nothing to be compared with."""
    names = [name for name in before[0] if name in after[0]]
    baseline, candidate = ({name: side[0][name] for name in names} for side in (before, after))
    calls = before[1], after[1]
    return Pair(subject=trace.subject, baseline=baseline, candidate=candidate, unrecorded=calls)
