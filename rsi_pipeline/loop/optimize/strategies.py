"""Runs GEPA, with one small class for each of its protocols."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

import gepa
from gepa.core.state import GEPAState
from more_itertools import map_reduce

from rsi_pipeline._util.progress import say
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.aspects import BY_ASPECT
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.lineage import Lineage, Origin
from rsi_pipeline.loop.optimize.parts import Parts
from rsi_pipeline.loop.optimize.problem import Problem, require_budget
from rsi_pipeline.loop.optimize.proposer import Proposer
from rsi_pipeline.loop.optimize.pruning import prune
from rsi_pipeline.loop.optimize.race import ON_OWN_ROWS, RACE, UNOPPOSED, Edit, rules_of
from rsi_pipeline.loop.optimize.sound_lines import keeps_right_answers
from rsi_pipeline.loop.optimize.suspects import Suspects
from rsi_pipeline.loop.optimize.turns import Turns
from rsi_pipeline.loop.optimize.wording import Wording

CONTESTS = (UNOPPOSED, ON_OWN_ROWS, BY_ASPECT, RACE)  # in the order in which they spend


@dataclass
class Improver:
    """GEPA's ProposalFn: has edits written for the turn's issues, and adds those that win."""

    problem: Problem
    parts: Parts
    turns: Turns
    proposer: Proposer
    lineage: Lineage
    failure: Exception | None = None

    def __call__(
        self, candidate: dict[str, str], reflective_dataset: object, components_to_update: list[str]
    ) -> dict[str, str]:
        try:
            sections = [candidate[name] for name in dict.fromkeys(components_to_update)]
            child = self._improve(parent := self.parts.join(candidate), sections)
        except Exception as error:  # GEPA would swallow it, and an outage would read as "no edit"
            self.failure = error
            return {}
        return {} if child == parent else self.parts.split(child)

    def _improve(self, parent: Wording, sections: list[str]) -> Wording:
        problem, turn, refusal = self.problem, self.turns.current, self.proposer.guards.refusal
        say(f"Writing edits for: {'; '.join(target.issue.title for target in turn)}")
        self.lineage.edits += (edits := self.proposer.edits(parent, turn, sections))
        entrants, winners = map_reduce(edits, lambda edit: edit.contest), list[Edit]()
        for contest in sorted(entrants, key=CONTESTS.index):
            for edit in contest.winners(problem, turn, parent, entrants[contest]):
                checks = (prune, keeps_right_answers) if contest is RACE else ()
                if not all(check(problem, turn, parent, edit) for check in checks):
                    continue
                if why := refusal(parent.edited(rules_of([*winners, edit]))):
                    edit.detail += f", but with the other edits {why}"
                else:
                    winners.append(edit)
        if not winners and self.proposer.has_held_back:
            self.turns.again(turn)
        child, ahead = parent.edited(rules_of(winners)), problem.rows.dev + problem.minibatch(turn)
        # A sweep or a pruning can make a wording that the contests kept no room for.
        if winners and not problem.affords([child], ahead):
            return parent
        self.lineage.add(child, parent, winners, turn)
        is_first = len(self.lineage.origins) == 2
        is_unopposed = any(edit.contest is UNOPPOSED for edit in winners)
        if is_first and is_unopposed and _gains_on_a_second_look(problem, child):
            # GEPA's dev rows are fixed, and by them it would go on from the baseline.
            self.lineage.took_spare_rows = self.turns.are_over = True
        return child


def _gains_on_a_second_look(problem: Problem, wording: Wording) -> bool:
    """Dev is all the evidence on an edit that ran no race, so a loss within noise is rechecked."""
    adapter, rows, both = problem.adapter, problem.rows, [problem.baseline, wording]

    def changes(rows: Sequence[Trace]) -> list[float]:
        adapter.run(both, rows)
        return [adapter.score(wording, row) - adapter.score(both[0], row) for row in rows]

    first = changes(rows.dev)
    is_in_doubt = -hypot(*first) < round(sum(first), 9) <= 0
    if not (is_in_doubt and problem.affords(both, rows.spare)):
        return False
    return round(sum(first + changes(rows.spare)), 9) > 0


@dataclass(frozen=True)
class Stopper:
    """GEPA's StopperProtocol. GEPA's own stoppers notice a budget only after it is overrun."""

    problem: Problem
    turns: Turns
    improver: Improver

    def __call__(self, gepa_state: GEPAState) -> bool:
        latest = self.improver.parts.join(gepa_state.program_candidates[-1])
        is_spent = not self.problem.affords([latest.to_come()], self.problem.rows.dev)
        return bool(self.improver.failure) or self.turns.are_over or is_spent


class AcceptWinners:
    """GEPA's AcceptanceCriterion. A contest sees more rows than the minibatch, so it decides."""

    def should_accept(self, proposal: object, state: GEPAState) -> bool:
        return True


class Quiet:
    def log(self, message: str) -> None:
        """GEPA's log repeats whole prompts. The round reports its attempts instead."""


def run_gepa(problem: Problem, guards: Guards) -> Lineage:
    rows, baseline = problem.rows, problem.baseline
    require_budget(problem.budget.rollouts, problem.settings, len(rows.train), len(rows.dev))
    parts = Parts(problem.adapter, baseline.prompt, problem.descriptions)
    turns = Turns(problem, parts, lineage := Lineage({baseline: Origin([])}))
    improver = Improver(problem, parts, turns, Proposer(problem, guards, lineage), lineage)
    problem.adapter.learn(baseline, rows.results)
    gepa.optimize(
        seed_candidate=parts.split(baseline),
        trainset=rows.train,
        valset=rows.dev,
        adapter=parts,  # type: ignore[arg-type]
        sampling_strategy=turns,
        module_selector=Suspects(problem, parts, turns, lineage),  # type: ignore[arg-type]
        custom_candidate_proposer=improver,
        acceptance_criterion=AcceptWinners(),
        skip_perfect_score=False,
        stop_callbacks=Stopper(problem, turns, improver),
        logger=Quiet(),
    )
    if improver.failure:
        raise improver.failure
    return lineage
