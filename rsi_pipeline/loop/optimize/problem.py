"""What one search is given, and what it may spend."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import Budget, Search
from rsi_pipeline.core.prompts import alone
from rsi_pipeline.core.records import Attempt, Blame, Case, Issue, Rule, Trace
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.rows import Rows, Sample
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.store.rounds import Rounds


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue
    dismissed: Collection[str] = ()  # traces whose failure on its dimension a person set aside
    diagnoses: Sequence[str] = ()  # what L2 said of the rows
    blame: Blame | None = None  # for the wording that its turn builds on


@dataclass(frozen=True)
class History:
    """What became of the edits of earlier rounds."""

    merged: list[Rule]
    declined: list[Rule]  # a person closed or reverted their proposal
    lost: list[Attempt]  # in the search or at the gate, oldest first
    rejected: list[Wording]  # those that the gate turned down, and would not test again

    def has_lost(self, text: str) -> bool:
        return any(attempt.text == text for attempt in self.lost)


def history_of(rounds: Rounds, round_id: str, setup: str | None = None) -> History:
    """The gate's rejections count only if they were made under `setup`."""
    trials = rounds.trials()
    decided = [(trial.candidate, trial.proposal.state) for trial in trials if trial.proposal]
    reverted = {candidate.reverts for candidate, state in decided if state == "merged"}
    merged = [rule for c, state in decided if state == "merged" for rule in c.rules]
    declined = [r for c, state in decided if state == "closed" or c.id in reverted for r in c.rules]
    rejected = {
        trial.candidate.id: Wording(alone(trial.candidate).prompt, trial.candidate.rewordings)
        for trial in trials
        if trial.verdict and trial.verdict.status == "rejected" and not trial.is_void
        if trial.candidate.setup == setup
    }
    lost = [
        attempt
        for other in rounds.others(round_id)
        for attempt in other.attempts
        if attempt.outcome == "lost"
        or (attempt.outcome == "kept" and other.candidate_id in rejected)
    ]
    return History(merged, declined, lost, list(rejected.values()))


@dataclass(frozen=True)
class Problem:
    """A prompt to improve: the agent's, or a judge's."""

    adapter: Adapter
    baseline: Wording
    turns: list[list[Target]]  # the issues of each iteration, one at most for a dimension
    rows: Rows
    history: History
    settings: Search
    budget: Budget
    cases_broken: Callable[[Wording], list[Case]] = lambda _: []
    is_judge: bool = False  # then only lines of guidance change, and never the judge's rule
    descriptions: Mapping[str, str] = field(default_factory=dict)  # today's, where they may change
    schemas: Sequence[Any] = ()  # of the agent's answer and of its tools
    locked: Sequence[str] = ()
    kinds: Sequence[Any] = ()  # further kinds of edit, which are asked first

    @property
    def rubric(self) -> Rubric:
        return self.adapter.judge.rubric

    @property
    def gateway(self) -> Gateway:
        return self.adapter.judge.gateway

    def sample(self, turn: list[Target], among: Sequence[Trace] = ()) -> Sample:
        return Sample(among or self.rows.train, [{row.id for row in t.rows} for t in turn])

    def minibatch(self, turn: list[Target]) -> list[Trace]:
        return self.sample(turn).rows[: self.settings.train_rows]

    def seen(self, wording: Wording, hints: Sequence[Result] = ()) -> list[Result]:
        """Its results on the training rows. Where it has not run, production's stand in."""
        known = {result.asked.id: result for result in (*hints, *self.rows.results)}
        known |= {row: result for (w, row), result in self.adapter.results.items() if w == wording}
        return [known[row.id] for row in self.rows.train if row.id in known]

    def has_mended(self, wording: Wording, target: Target) -> bool:
        """Whether it passes all the issue's rows that it has run on, as when two issues are one."""
        results = (self.adapter.results.get((wording, row.id)) for row in target.rows)
        ran = [result.passes(target.issue.dimension) for result in results if result]
        return wording != self.baseline and bool(ran) and all(ran)

    def on_dev(self, wording: Wording) -> float:
        return round(self.adapter.mean(wording, self.rows.dev), 9)

    def affords(
        self,
        wordings: list[Wording],
        rows: Sequence[Trace],
        turn: Sequence[Target] = (),
        more: Sequence[Wording] = (),
    ) -> bool:
        """Whether the wordings can run on the rows, and each of `more` once.

        A `turn` keeps room for its winner on dev.
        """
        adapter, budget = self.adapter, self.budget
        runs = [w for w in wordings for row in rows if (w, row.id) not in adapter.results]
        runs += more
        if turn:
            # The winners of several dimensions make a new prompt, which runs on the minibatch too.
            minibatch = self.settings.train_rows if len(turn) > 1 else 0
            runs += [max(wordings, key=lambda w: len(w.text))] * (len(self.rows.dev) + minibatch)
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
