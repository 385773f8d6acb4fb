"""Runs a candidate and its baseline on held-out subjects until the gate decides."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rsi_pipeline.config import Gate
from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.progress import say
from rsi_pipeline.records import Candidate, Pair, Trace, Trial, Verdict
from rsi_pipeline.runners.rollout import Runner, roll_out
from rsi_pipeline.subjects import one_per_subject, split_of
from rsi_pipeline.validate.gate import compare

BATCH = 16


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
        return compare(
            [pair.baseline for pair in pairs],
            [pair.candidate for pair in pairs],
            aim=candidate.aim,
            min_pairs=self.settings.min_pairs,
            harm_margin=self.settings.harm_margin,
        )

    def _pairs(self, candidate: Candidate, batch: list[Trace]) -> list[Pair]:
        # Hosted models drift, so the sides run interleaved and no other work's cache serves them.
        scope = scope_of(candidate)

        def score(side: tuple[str, Trace]) -> dict[str, float | None]:
            prompt, trace = side
            rollout = roll_out(self.runner, prompt, trace, scope)
            return self.judge.values(trace, rollout, f"{scope} {trace.id}")

        sides = [(prompt, t) for t in batch for prompt in (candidate.baseline, candidate.prompt)]
        scores = self.judge.gateway.map(score, sides, "Held-out batch")
        return [
            Pair(subject=trace.subject, baseline=before, candidate=after)
            for trace, before, after in zip(batch, scores[::2], scores[1::2], strict=True)
        ]
