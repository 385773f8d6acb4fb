"""Blames lines for each issue of a turn, before any edit is written."""

from collections.abc import Sequence
from dataclasses import replace
from math import log2

from gepa.core.state import GEPAState

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.blame.lines import PROBES, blame_lines
from rsi_pipeline.loop.optimize.blame.places import line_of
from rsi_pipeline.loop.optimize.blame.reruns import Reruns
from rsi_pipeline.loop.optimize.failures import typical
from rsi_pipeline.loop.optimize.lineage import Lineage
from rsi_pipeline.loop.optimize.parts import Parts
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.turns import Turns
from rsi_pipeline.loop.optimize.wording import Wording

LONG = 12  # lines. A shorter prompt gets one try, and a longer one two
SHARE = 0.3  # of the search's rollouts, at most


class Suspects:
    """GEPA's ReflectionComponentSelector: it names the components that hold the blamed lines."""

    def __init__(self, problem: Problem, parts: Parts, turns: Turns, lineage: Lineage) -> None:
        self._problem, self._parts, self._turns, self._lineage = problem, parts, turns, lineage
        self._spent = 0

    def __call__(
        self,
        state: GEPAState,
        results: object,
        scores: object,
        number: int,
        candidate: dict[str, str],
    ) -> list[str]:
        parent, turns = self._parts.join(candidate), self._turns
        turns.current = [self._blamed(parent, target) for target in turns.current]
        suspects = [line for t in turns.current if t.blame for line in t.blame.lines]
        return [self._parts.name_of(line_of(suspect), parent) for suspect in suspects]

    def _blamed(self, parent: Wording, target: Target) -> Target:
        problem, name = self._problem, target.issue.dimension
        lines, before = parent.lines(problem.descriptions), problem.adapter.rollouts
        if problem.is_judge or not lines or problem.has_mended(parent, target):
            return target
        seen = [
            r
            for r in problem.seen(parent, problem.rows.hints)
            if r.asked.id not in target.dismissed
        ]
        most = min(SHARE * problem.budget.rollouts - self._spent, PROBES * (6 + log2(len(lines))))
        race = problem.minibatch(self._turns.current)
        rivals = [parent.to_come(n + 1) for n in range(problem.settings.wordings)]

        def affords(wording: Wording, rows: Sequence[Trace]) -> bool:
            """It leaves room for the edits to race, and for the winner on dev."""
            new = [row for row in rows if (wording, row.id) not in problem.adapter.results]
            is_within = problem.adapter.rollouts - before + len(new) <= most
            turn, more = self._turns.current, [wording] * len(new)
            return not new or (is_within and problem.affords(rivals, race, turn, more))

        own = {row.id for row in target.rows}
        failures = typical([result for result in seen if result.fails(name)], name, own)
        reruns = Reruns(problem.adapter, problem.rubric.dimension(name), parent, affords)
        found = blame_lines(reruns, lines, failures, seen, tries=1 + (len(lines) >= LONG))
        self._spent += problem.adapter.rollouts - before
        found = found.but(issue_id=target.issue.id, component=target.issue.component)
        self._lineage.blames.setdefault(target.issue.id, found)
        # A proven line shows that these failures are one issue, however L2 grouped them.
        more = [r.asked for r in failures if found.culprits and r.asked.id not in own]
        return replace(target, blame=found, rows=[*target.rows, *more])
