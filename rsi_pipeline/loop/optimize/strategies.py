"""Runs GEPA with our strategies, one class for each of its protocols.

In each iteration GEPA takes the best prompt on dev so far, has it improved, and runs the result on
the minibatch and on all of dev.
"""

from dataclasses import dataclass

import gepa
from gepa.core.state import GEPAState
from more_itertools import map_reduce

from rsi_pipeline._util.progress import say
from rsi_pipeline.loop.optimize.adapter import PROMPT
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.problem import Problem, require_budget
from rsi_pipeline.loop.optimize.proposer import Proposer
from rsi_pipeline.loop.optimize.race import CONTESTS, Edit, applied, rules_of


class Turns:
    """GEPA's BatchSampler: each iteration gets the next issues, and a minibatch that shows them."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.current, self.waiting = problem, problem.turns[0], problem.turns

    def next_minibatch_ids(self, loader: object, state: GEPAState) -> list[int]:
        self.current, *self.waiting = self.waiting
        return list(map(self._problem.rows.train.index, self._problem.minibatch(self.current)))

    def drop(self, dimensions: set[str]) -> None:
        left = ([t for t in turn if t.issue.dimension not in dimensions] for turn in self.waiting)
        self.waiting = list(filter(None, left))


class Improver:
    """GEPA's ProposalFn: has edits written for the turn's issues, and adds those that win."""

    def __init__(self, problem: Problem, turns: Turns, proposer: Proposer) -> None:
        self._problem, self._turns, self.proposer = problem, turns, proposer
        self.edits: list[Edit] = []  # winners and losers
        self.made_by: dict[str, list[Edit]] = {problem.baseline: []}  # each prompt that went to dev
        self.failure: Exception | None = None

    @property
    def best(self) -> str:
        return max(self.made_by, key=self._problem.on_dev)

    def __call__(
        self, candidate: dict[str, str], reflective_dataset: object, components_to_update: object
    ) -> dict[str, str]:
        try:
            prompt = self._improve(candidate[PROMPT])
        except Exception as error:  # GEPA would swallow it, and an outage would read as "no edit"
            self.failure = error
            return {}
        return {} if prompt == candidate[PROMPT] else {PROMPT: prompt}

    def _improve(self, parent: str) -> str:
        problem, turn = self._problem, self._turns.current
        say(f"Writing edits for: {'; '.join(target.issue.title for target in turn)}")
        self.edits += (edits := self.proposer.edits(parent, turn))
        entrants, winners = map_reduce(edits, lambda edit: edit.contest), list[Edit]()
        for contest in sorted(entrants, key=CONTESTS.index):
            for edit in contest.winners(problem, turn, parent, entrants[contest]):
                if not self.proposer.guards.refusal(applied(parent, rules_of([*winners, edit]))):
                    winners.append(edit)
        prompt = applied(parent, rules_of(winners))
        ahead = problem.rows.dev + problem.minibatch(turn)
        # A sweep can make a longer prompt than any that the contests kept room for.
        if any(contest.sweeps for contest in entrants) and not problem.affords([prompt], ahead):
            return parent
        self.made_by[prompt] = [*self.made_by[parent], *winners]
        return prompt


@dataclass(frozen=True)
class Stopper:
    """GEPA's StopperProtocol. GEPA's own stoppers notice a budget only after it is overrun."""

    problem: Problem
    turns: Turns
    improver: Improver

    def __call__(self, gepa_state: GEPAState) -> bool:
        problem, turns, best = self.problem, self.turns, self.improver.best
        # The counts of a swept dimension's other issues are out of date until new traces come.
        turns.drop({e.issue.dimension for e in self.improver.made_by[best] if e.contest.sweeps})
        if self.improver.failure or not turns.waiting:
            return True
        prompts = [best, best + " "]  # the second stands for an edit that is still to be written
        return not problem.affords(prompts, problem.minibatch(turns.waiting[0]), turns.current)


class AcceptWinners:
    """GEPA's AcceptanceCriterion. A contest sees more rows than the minibatch, so it decides."""

    def should_accept(self, proposal: object, state: GEPAState) -> bool:
        return True


class Quiet:
    def log(self, message: str) -> None:
        """GEPA's log repeats whole prompts. The round reports its attempts instead."""


def run_gepa(problem: Problem, guards: Guards) -> Improver:
    """Gives the improver, which knows every edit and prompt that was tried."""
    rows, turns = problem.rows, Turns(problem)
    require_budget(problem.budget.rollouts, problem.settings, len(rows.train), len(rows.dev))
    improver = Improver(problem, turns, Proposer(problem, guards))
    problem.adapter.learn(problem.baseline, rows.results)
    gepa.optimize(
        seed_candidate={PROMPT: problem.baseline},
        trainset=rows.train,
        valset=rows.dev,
        adapter=problem.adapter,  # type: ignore[arg-type]
        candidate_selection_strategy="current_best",
        batch_sampler=turns,
        skip_perfect_score=False,
        custom_candidate_proposer=improver,
        acceptance_criterion=AcceptWinners(),
        stop_callbacks=Stopper(problem, turns, improver),
        logger=Quiet(),
    )
    if improver.failure:
        raise improver.failure
    return improver
