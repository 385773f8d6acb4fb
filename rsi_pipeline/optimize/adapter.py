"""GEPA's view of the agent: the prompt that is measured is the prompt that is shipped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from gepa.core.adapter import EvaluationBatch

from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.records import Score, Trace
from rsi_pipeline.runners.rollout import Runner, roll_out

PROMPT = "prompt"


@dataclass(frozen=True)
class Result:
    asked: Trace
    rollout: Trace | None
    scores: dict[str, Score]

    @property
    def values(self) -> dict[str, float]:
        return {name: s.value for name, s in self.scores.items() if s.value is not None}


class Adapter:
    """A crash of the agent is a score of 0. An outage is neutral. A dead model raises."""

    propose_new_texts = None

    def __init__(self, runner: Runner, judge: Judge, scope: str) -> None:
        self._runner, self._judge, self._scope = runner, judge, scope
        # Keyed by trace, where GEPA's own cache would confuse a training row with a dev row.
        self.results: dict[tuple[str, str], Result] = {}
        self._first_values: dict[str, dict[str, float]] = {}

    def run(self, prompts: Sequence[str], rows: Sequence[Trace]) -> None:
        def one(job: tuple[str, Trace]) -> Result:
            rollout = roll_out(self._runner, job[0], job[1], self._scope)
            scores = self._judge.score_all(rollout, self._scope) if rollout else []
            return Result(job[1], rollout, {score.dimension: score for score in scores})

        jobs = [(p, row) for p in prompts for row in rows if (p, row.id) not in self.results]
        results = self._judge.gateway.map(one, jobs, "Trying prompts")
        for (prompt, row), result in zip(jobs, results, strict=True):
            self.results[prompt, row.id] = result
            self._first_values.setdefault(row.id, result.values)

    def score(self, prompt: str, row: Trace) -> float:
        """GEPA needs a number, so what is unscored takes the value that the row had first."""
        values, first = self.results[prompt, row.id].values, self._first_values[row.id]
        return fmean(values.get(name, value) for name, value in first.items()) if first else 0.0

    def mean(self, prompt: str, rows: Sequence[Trace]) -> float:
        scored = [self.score(prompt, row) for row in rows if self._first_values[row.id]]
        return fmean(scored) if scored else 0.0

    def evaluate(
        self, batch: list[Trace], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Result, None]:
        prompt = candidate[PROMPT]
        self.run([prompt], batch)
        return EvaluationBatch(
            outputs=[None] * len(batch),
            scores=[self.score(prompt, row) for row in batch],
            trajectories=[self.results[prompt, row.id] for row in batch],
        )

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Result, None],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {PROMPT: [{"result": result} for result in eval_batch.trajectories or []]}
