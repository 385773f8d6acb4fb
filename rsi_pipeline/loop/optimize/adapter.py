"""Runs and scores prompts for GEPA. It runs exactly the text that would be shipped."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from gepa.core.adapter import EvaluationBatch

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, size
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.runners.rollout import Runner, roll_out

PROMPT = "prompt"
SPOT_ROWS, SPOT_AGREEMENT = 8, 0.85


@dataclass(frozen=True)
class Result:
    asked: Trace
    rollout: Trace | None
    scores: dict[str, Score]

    @property
    def values(self) -> dict[str, float]:
        return {name: s.value for name, s in self.scores.items() if s.value is not None}

    def fails(self, dimension: str) -> bool:
        return dimension in self.values and self.scores[dimension].low

    def passes(self, dimension: str) -> bool:
        return dimension in self.values and not self.scores[dimension].low


class Adapter:
    """A crash of the agent scores 0, a failed call is unscored, and a model that is down raises."""

    propose_new_texts = None

    def __init__(self, runner: Runner, judge: Judge, scope: str) -> None:
        self._runner, self.judge, self.scope = runner, judge, scope
        # By prompt and trace id. GEPA's own cache goes by position, and confuses train with dev.
        self.results: dict[tuple[str, str], Result] = {}
        self.rollouts, self._tokens_before = 0, judge.gateway.tokens_used
        self._first_values: dict[str, dict[str, float]] = defaultdict(dict)
        self._tokens_beside_prompt = 0.0

    @property
    def tokens_spent(self) -> int:
        return self.judge.gateway.tokens_used - self._tokens_before

    def learn(self, prompt: str, production: Sequence[Result]) -> None:
        """Reuses production's results under this prompt, if a few reruns match them."""
        if len(production) < 2 * SPOT_ROWS:
            return
        spot = production[:SPOT_ROWS]
        self.run([prompt], [result.asked for result in spot])
        same = [
            self.results[prompt, result.asked.id].values.get(name) == value
            for result in spot
            for name, value in result.values.items()
        ]
        if same and fmean(same) >= SPOT_AGREEMENT:
            for result in production[SPOT_ROWS:]:
                self._keep(prompt, result)

    def run(
        self, prompts: Sequence[str], rows: Sequence[Trace], only: Collection[str] | None = None
    ) -> None:
        """`only` names the dimensions to judge. The others can be judged later."""
        dimensions = [d for d in self.judge.rubric.dimensions if only is None or d.name in only]

        def one(job: tuple[str, Trace]) -> Result:
            prompt, row = job
            result = self.results.get((prompt, row.id))
            result = result or Result(row, roll_out(self._runner, prompt, row, self.scope), {})
            if result.rollout is None:
                return result
            missing = [d for d in dimensions if d.name not in result.scores]
            scores = {d.name: self.judge.score(result.rollout, d, self.scope) for d in missing}
            return Result(row, result.rollout, result.scores | scores)

        names, gateway = {d.name for d in dimensions}, self.judge.gateway
        jobs = [
            (prompt, row)
            for prompt in dict.fromkeys(prompts)
            for row in rows
            if not (known := self.results.get((prompt, row.id))) or names - known.scores.keys()
        ]
        fresh = [prompt for prompt, row in jobs if (prompt, row.id) not in self.results]
        spent = gateway.tokens_used
        for (prompt, _), result in zip(jobs, gateway.map(one, jobs, "Trying prompts"), strict=True):
            self._keep(prompt, result)
        self.rollouts += len(fresh)
        if fresh:
            beside = gateway.tokens_used - spent - sum(map(size, fresh)) / CHARACTERS_PER_TOKEN
            self._tokens_beside_prompt = max(self._tokens_beside_prompt, beside / len(jobs))

    def tokens_for(self, prompt: str) -> float:
        """About what one rollout takes with its judging, going by the costliest batch so far."""
        return self._tokens_beside_prompt + size(prompt) / CHARACTERS_PER_TOKEN

    def change(self, parent: str, prompt: str, row: Trace, dimension: str) -> float | None:
        old, new = (self.results[p, row.id].values.get(dimension) for p in (parent, prompt))
        return None if old is None or new is None else new - old

    def score(self, prompt: str, row: Trace) -> float:
        """GEPA needs a number, so an unscored dimension takes the first score that the row had."""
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
        return {}  # the proposer reads `results`, which holds more than the minibatch

    def _keep(self, prompt: str, result: Result) -> None:
        row = result.asked.id
        self.results[prompt, row] = result
        self._first_values[row] = result.values | self._first_values[row]
