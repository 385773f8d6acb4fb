"""Runs and scores wordings. It runs exactly the text that would be shipped."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, size
from rsi_pipeline.core.records import Rewording, Score, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.runners.rollout import Runner, roll_out

SPOT_ROWS, SPOT_AGREEMENT = 8, 0.85
Runners = Callable[[Sequence[Rewording]], Runner]  # gives the runner for these descriptions


@dataclass(frozen=True)
class Result:
    asked: Trace
    rollout: Trace | None
    scores: dict[str, Score]

    @property
    def values(self) -> dict[str, float]:
        return {name: s.value for name, s in self.scores.items() if s.value is not None}

    @property
    def said(self) -> list[object] | None:
        return [self.rollout.output, self.rollout.own_calls] if self.rollout else None

    def fails(self, dimension: str) -> bool:
        return dimension in self.values and self.scores[dimension].low

    def passes(self, dimension: str) -> bool:
        return dimension in self.values and not self.scores[dimension].low


class Adapter:
    """A crash of the agent scores 0, a failed call is unscored, and a model that is down raises."""

    def __init__(self, runners: Runners, judge: Judge, scope: str) -> None:
        self._runners, self.judge, self.scope = runners, judge, scope
        # By wording and trace id. GEPA's own cache goes by position, and confuses train with dev.
        self.results: dict[tuple[Wording, str], Result] = {}
        self.rollouts, self._tokens_before = 0, judge.gateway.tokens_used
        self._first_values: dict[str, dict[str, float]] = defaultdict(dict)
        self._tokens_beside_prompt = 0.0

    @property
    def tokens_spent(self) -> int:
        return self.judge.gateway.tokens_used - self._tokens_before

    def learn(self, wording: Wording, production: Sequence[Result]) -> None:
        """Reuses production's results under this wording, if a few reruns match them."""
        if len(production) < 2 * SPOT_ROWS:
            return
        spot = production[:SPOT_ROWS]
        self.run([wording], [result.asked for result in spot])
        same = [
            self.results[wording, result.asked.id].values.get(name) == value
            for result in spot
            for name, value in result.values.items()
        ]
        if same and fmean(same) >= SPOT_AGREEMENT:
            for result in production[SPOT_ROWS:]:
                self._keep(wording, result)

    def run(
        self,
        wordings: Sequence[Wording],
        rows: Sequence[Trace],
        only: Collection[str] | None = None,
        label: str = "Trying edits",
    ) -> None:
        """`only` names the dimensions to judge. The others can be judged later."""
        dimensions = [d for d in self.judge.rubric.dimensions if only is None or d.name in only]

        def one(job: tuple[Wording, Trace]) -> Result:
            wording, row = job
            result = self.results.get((wording, row.id))
            runner = self._runners(wording.rewordings)
            result = result or Result(row, roll_out(runner, wording.prompt, row, self.scope), {})
            if result.rollout is None:
                return result
            missing = [d for d in dimensions if d.name not in result.scores]
            scores = {d.name: self.judge.score(result.rollout, d, self.scope) for d in missing}
            return Result(row, result.rollout, result.scores | scores)

        names, gateway = {d.name for d in dimensions}, self.judge.gateway
        jobs = [
            (wording, row)
            for wording in dict.fromkeys(wordings)
            for row in rows
            if not (known := self.results.get((wording, row.id))) or names - known.scores.keys()
        ]
        fresh = [wording for wording, row in jobs if (wording, row.id) not in self.results]
        spent = gateway.tokens_used
        for (wording, _), result in zip(jobs, gateway.map(one, jobs, label), strict=True):
            self._keep(wording, result)
        self.rollouts += len(fresh)
        if fresh:
            beside = (
                gateway.tokens_used
                - spent
                - sum(size(w.text) for w in fresh) / CHARACTERS_PER_TOKEN
            )
            self._tokens_beside_prompt = max(self._tokens_beside_prompt, beside / len(jobs))

    def tokens_for(self, wording: Wording) -> float:
        """About what one rollout takes with its judging, going by the costliest batch so far."""
        return self._tokens_beside_prompt + size(wording.text) / CHARACTERS_PER_TOKEN

    def change(self, parent: Wording, wording: Wording, row: Trace, dimension: str) -> float | None:
        old, new = (self.results[p, row.id].values.get(dimension) for p in (parent, wording))
        return None if old is None or new is None else new - old

    def score(self, wording: Wording, row: Trace) -> float:
        """GEPA needs a number, so an unscored dimension takes the first score that the row had."""
        values, first = self.results[wording, row.id].values, self._first_values[row.id]
        return fmean(values.get(name, value) for name, value in first.items()) if first else 0.0

    def mean(self, wording: Wording, rows: Sequence[Trace]) -> float:
        scored = [self.score(wording, row) for row in rows if self._first_values[row.id]]
        return fmean(scored) if scored else 0.0

    def _keep(self, wording: Wording, result: Result) -> None:
        row = result.asked.id
        self.results[wording, row] = result
        self._first_values[row] = result.values | self._first_values[row]
