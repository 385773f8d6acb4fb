"""Decides what each of GEPA's iterations works on, and which wording it builds on."""

import random
from dataclasses import replace

from gepa.core.state import GEPAState
from gepa.gepa_utils import select_program_candidate_from_pareto_front
from gepa.strategies.candidate_selector import CurrentBestCandidateSelector
from gepa.strategies.proposal_sampling import ProposalTask

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.lineage import Lineage, Origin
from rsi_pipeline.loop.optimize.parts import Parts
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.wording import Wording

FURTHER_TURNS = 2
MUCH_SMALLER = 1 / 3  # such an issue waits, or guesses at it would ride on a mended one's gain
MUCH_LEFT = 0.25  # the best wording gets a further turn only while it loses this much on dev


class Turns:
    """GEPA's SamplingStrategy.

    Each issue's first turn builds on the best wording so far. Further turns go to wordings on the
    Pareto front, which also holds those that mend some dev rows and break as many.
    """

    def __init__(self, problem: Problem, parts: Parts, lineage: Lineage) -> None:
        self._problem, self._parts, self._lineage = problem, parts, lineage
        self.current, self._waiting = problem.turns[0], list(problem.turns)
        self._revisited: set[int] = set()
        self.are_over = False

    def sample_tasks(self, state: GEPAState, *_: object) -> list[ProposalTask]:
        problem, best = self._problem, CurrentBestCandidateSelector().select_candidate_idx(state)
        # The counts of a swept dimension's other issues are out of date until new traces come.
        swept = {e.issue.dimension for e in self._origin(state, best).edits if e.contest.sweeps}
        least = MUCH_SMALLER * self._largest_mended(state, best)
        left = (
            [t for t in turn if t.issue.dimension not in swept and t.subjects >= least]
            for turn in self._waiting
        )
        self._waiting = list(filter(None, left))
        number = best if self._waiting else self._from_front(state, best)
        if number is not None:
            turn = self._waiting.pop(0) if self._waiting else self._left_by(state, number)
            parent, rows = self._wording(state, number), problem.minibatch(turn)
            if problem.affords([parent, parent.to_come()], rows, turn):
                self.current, ids = turn, list(map(problem.rows.train.index, rows))
                return [ProposalTask(number, state.program_candidates[number], ids, rows)]
        self.are_over = True
        return []

    def again(self, turn: list[Target]) -> None:
        self._waiting.insert(0, turn)

    def _largest_mended(self, state: GEPAState, number: int) -> int:
        """The subjects of the largest issue that a wording was edited for, and mostly passes."""
        problem, wording = self._problem, self._wording(state, number)
        edited = {edit.issue.id for edit in self._origin(state, number).edits}
        sizes = [0]
        for target in (t for turn in problem.turns for t in turn if t.issue.id in edited):
            results = (problem.adapter.results.get((wording, row.id)) for row in target.rows)
            passed = [result.passes(target.issue.dimension) for result in results if result]
            sizes += [target.subjects] * (2 * sum(passed) > len(passed))
        return max(sizes)

    def _from_front(self, state: GEPAState, best: int) -> int | None:
        built_on = {own[0] for own in state.parent_program_for_candidate}

        def is_open(number: int) -> bool:
            origin = self._origin(state, number)
            if number in self._revisited or not self._left_by(state, number):
                return False
            if any(edit.contest.sweeps for edit in origin.edits):
                return False
            return self._has_much_left(state, number) if number == best else number not in built_on

        front = state.get_pareto_front_mapping()
        # Only the rows on which a wording beats the best one, or the best has itself, keep it in.
        still_open = set(filter(is_open, range(len(state.program_candidates))))
        own = {row: (w & {best} or w) & still_open for row, w in front.items()}
        if len(self._revisited) >= FURTHER_TURNS or not any(own.values()):
            return None
        rng, scores = random.Random(state.i), state.per_program_tracked_scores
        self._revisited.add(number := select_program_candidate_from_pareto_front(own, scores, rng))
        return number

    def _left_by(self, state: GEPAState, number: int) -> list[Target]:
        """The issues that a wording was made for, with the rows that it still fails or broke."""
        problem, wording = self._problem, self._wording(state, number)
        results = problem.adapter.results

        def is_left(target: Target, row: Trace) -> bool:
            old, new = (results.get((each, row.id)) for each in (problem.baseline, wording))
            name = target.issue.dimension
            return bool(
                new and new.fails(name) and (row in target.rows or (old and old.passes(name)))
            )

        found = (
            replace(target, rows=[row for row in problem.rows.train if is_left(target, row)])
            for target in self._origin(state, number).turn
        )
        return [target for target in found if target.rows]

    def _has_much_left(self, state: GEPAState, number: int) -> bool:
        problem, wording = self._problem, self._wording(state, number)
        names = {target.issue.dimension for target in self._origin(state, number).turn}
        results = (problem.adapter.results[wording, row.id] for row in problem.rows.dev)
        values = [value for r in results for name, value in r.values.items() if name in names]
        return sum(values) <= (1 - MUCH_LEFT) * len(values)

    def _wording(self, state: GEPAState, number: int) -> Wording:
        return self._parts.join(state.program_candidates[number])

    def _origin(self, state: GEPAState, number: int) -> Origin:
        return self._lineage.origins[self._wording(state, number)]
