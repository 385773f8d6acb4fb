"""What one search is given, and what it may spend."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import Budget, Search
from rsi_pipeline.core.records import Case, Issue, Trace
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.history import History
from rsi_pipeline.loop.optimize.rows import Rows, Sample
from rsi_pipeline.models.gateway import Gateway


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue
    dismissed: Collection[str] = ()  # traces whose failure on its dimension a person set aside


@dataclass(frozen=True)
class Problem:
    """A prompt to improve: the agent's, or a judge's."""

    adapter: Adapter
    baseline: str
    turns: list[list[Target]]  # the issues of each iteration, one at most for a dimension
    rows: Rows
    history: History
    settings: Search
    budget: Budget
    cases_broken: Callable[[str], list[Case]] = lambda _: []

    @property
    def rubric(self) -> Rubric:
        return self.adapter.judge.rubric

    @property
    def gateway(self) -> Gateway:
        return self.adapter.judge.gateway

    def sample(self, turn: list[Target], among: Sequence[Trace] = ()) -> Sample:
        return Sample(among or self.rows.train, {row.id for target in turn for row in target.rows})

    def minibatch(self, turn: list[Target]) -> list[Trace]:
        return self.sample(turn).rows[: self.settings.train_rows]

    def on_dev(self, prompt: str) -> float:
        return round(self.adapter.mean(prompt, self.rows.dev), 9)

    def affords(self, prompts: list[str], rows: list[Trace], turn: Sequence[Target] = ()) -> bool:
        """Whether the prompts can run on the rows. A `turn` keeps room for its winner on dev."""
        adapter, budget = self.adapter, self.budget
        runs = [p for p in prompts for row in rows if (p, row.id) not in adapter.results]
        if turn:
            # The winners of several dimensions make a new prompt, which runs on the minibatch too.
            minibatch = self.settings.train_rows if len(turn) > 1 else 0
            runs += [max(prompts, key=len)] * (len(self.rows.dev) + minibatch)
        tokens = adapter.tokens_spent + sum(map(adapter.tokens_for, runs))
        enough_runs = adapter.rollouts + len(runs) <= budget.rollouts
        return enough_runs and tokens <= (budget.search_tokens or tokens)


def require_budget(rollouts: int, settings: Search, train_rows: int, dev_rows: int) -> None:
    least = 2 * dev_rows + min(settings.train_rows, train_rows) * (1 + settings.wordings)
    if rollouts < least:
        raise RsiError(
            f"budget.rollouts is {rollouts}, too few to try one edit on {dev_rows} dev rows. "
            f"The smallest budget that works is {least}."
        )
