"""Asks each kind of edit for its drafts, has them written, and keeps what the guards allow."""

from collections.abc import Callable
from typing import Literal

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import Attempt, Issue, Rule
from rsi_pipeline.loop.optimize.edits import KINDS
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, Kind
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import Edit, applied


class Proposer:
    def __init__(self, problem: Problem, guards: Guards) -> None:
        self.problem, self.guards, self.turns = problem, guards, 0
        self.unusable: list[Attempt] = []
        self._asked: set[tuple[Kind, str]] = set()

    def edits(self, parent: str, turn: list[Target]) -> list[Edit]:
        drafts = self._drafts(parent, turn)
        lines = [line for _, draft in drafts for line in draft.lines]
        written = iter(self.problem.gateway.map(_write, lines, "Writing edits"))
        found: dict[str, Edit] = {}
        for target, draft in drafts:
            rules: list[Rule] = []
            for _ in draft.lines:
                if isinstance(rule := next(written), Exception):
                    self._note(target.issue, "failed", str(rule))
                elif refusal := self.guards.refusal(applied(parent, [*rules, rule])):
                    self._note(target.issue, "refused", refusal)
                else:
                    rules.append(rule)
            if rules:
                edit = Edit(target.issue, rules, draft.contest, draft.rows)
                found.setdefault(words(applied(parent, rules)), edit)
        self.turns += 1
        return list(found.values())

    def _drafts(self, parent: str, turn: list[Target]) -> list[tuple[Target, Draft]]:
        problem, results = self.problem, self.problem.adapter.results
        # Where the prompt has not run on a row, production's result is the best guess.
        known = {result.asked.id: result for result in problem.rows.results}
        known |= {row: result for (prompt, row), result in results.items() if prompt == parent}
        seen = [known[row.id] for row in problem.sample(turn).rows if row.id in known]
        found: list[tuple[Target, Draft]] = []
        for kind in KINDS:
            covered = {failure for _, draft in found for failure in draft.covers}
            for target in turn:
                name = target.issue.dimension
                first = (kind, name) not in self._asked
                brief = Brief(problem, self.guards, parent, target, seen, self.turns, first)
                answered = sum((row.id, name) in covered for row in target.rows)
                if brief.failures and 2 * answered < len(target.rows):
                    self._asked.add((kind, name))
                    found += [(target, draft) for draft in kind(brief)]
        return sorted(found, key=lambda pair: turn.index(pair[0]))

    def _note(self, issue: Issue, outcome: Literal["refused", "failed"], detail: str) -> None:
        """Leaves out the edit's text, which may hold a user's data."""
        self.unusable.append(Attempt(issue_id=issue.id, text="", outcome=outcome, detail=detail))


def _write(line: Callable[[], Rule]) -> Rule | Exception:
    try:
        return line()
    except (BadReply, CallFailed) as error:
        return error
