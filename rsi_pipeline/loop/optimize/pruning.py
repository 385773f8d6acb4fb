"""Drops the clauses of an edit that earn nothing, or that contradict the schema or the prompt."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import as_text, shorten
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.optimize.clauses import Clause, changes_in, overlap, without
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models.tasks import ask

Place = tuple[int, int]  # of a rule in its edit, and of a clause in that rule
FIRST_ROWS = 4
UNPRUNED = ", with no budget left to try it without each sentence"
CONTRADICTS = ", but it contradicts the prompt or the schema"


class Contradiction(dspy.Signature):
    """Sentences are added to an agent's instructions. Find those that cannot be obeyed together
    with the other instructions, or that ask for what the schemas do not allow. An exception that
    says when it applies is no contradiction."""

    prompt: str = dspy.InputField()
    schemas: list[Any] = dspy.InputField()
    added: dict[str, str] = dspy.InputField()
    contradicting: list[int] = dspy.OutputField(desc="Their numbers. Usually there are none.")


def prune(problem: Problem, turn: list[Target], parent: Wording, edit: Edit) -> bool:
    """Takes clauses out of an edit that won its race. False if nothing is left that gains."""
    trials, dropped = Trials(problem, turn, parent, edit), contradicting(problem, parent, edit)
    if dropped and (trials.gain(dropped, trials.rows) or 0) <= 0:
        edit.detail += CONTRADICTS
        return False
    # Untested, these would ride on the fix. So they go together first, and go if none is afforded.
    blamed = [line.text for target in turn if target.blame for line in target.blame.lines]
    asides = [
        place
        for place, (old, _) in _changes(edit).items()
        if old and place not in dropped and not any(overlap(old, line) for line in blamed)
    ]
    if asides and trials.rules([*dropped, *asides]):
        fewer = trials.gain([*dropped, *asides], trials.rows)
        if fewer is None or fewer >= (trials.gain(dropped, trials.rows) or 0) - 1e-9:
            dropped += asides
    for place in reversed(_changes(edit)):
        if place not in dropped and not trials.is_needed(place, dropped, place in asides):
            dropped.append(place)
    edit.rules = trials.rules(dropped)
    return True


class Trials:
    """Runs an edit without some of its clauses, on rows of its race."""

    def __init__(self, problem: Problem, turn: list[Target], parent: Wording, edit: Edit) -> None:
        self._problem, self._turn, self._parent, self._edit = problem, turn, parent, edit
        by_id = {row.id: row for row in problem.rows.train}
        self._won = [by_id[row] for row, change in edit.changes.items() if change > 0]
        rows = {row.id: row for row in [*self._won, *problem.minibatch(turn)]}
        self.rows = [row for row in rows.values() if row.id in edit.changes]

    def rules(self, gone: Sequence[Place]) -> list[Rule]:
        numbered = enumerate(self._edit.rules)
        left = (without(rule, [n for at, n in gone if at == r]) for r, rule in numbered)
        return list(filter(None, left))

    def gain(self, gone: Sequence[Place], rows: list[Trace]) -> float | None:
        """None if nothing is left of the edit, or of the budget."""
        problem, parent, edit = self._problem, self._parent, self._edit
        if not gone:
            return sum(edit.changes[row.id] for row in rows)
        wording, name = parent.edited(rules := self.rules(gone)), edit.issue.dimension
        if not (rules and problem.affords([wording], rows, self._turn)):
            return None
        problem.adapter.run([wording], rows, [name], "Trying edits without a clause")
        return sum(problem.adapter.change(parent, wording, row, name) or 0 for row in rows)

    def is_needed(self, place: Place, gone: Sequence[Place], is_aside: bool) -> bool:
        if not self.rules([*gone, place]):
            return True
        # Most clauses that earn their place show it on the first few rows that the edit mended.
        for rows, slack in ((self._won[:FIRST_ROWS], 0.5), (self.rows, 1.0)):
            if (fewer := self.gain([*gone, place], rows)) is not None:
                if fewer < slack * (self.gain(gone, rows) or 0) - 1e-9:
                    return True
            # Without budget, one that has shown no use goes, since dev still checks what is left.
            elif not is_aside and rows is not self.rows:
                self._edit.detail += UNPRUNED * (UNPRUNED not in self._edit.detail)
                return True
        return False


def _changes(edit: Edit) -> dict[Place, Clause]:
    return {(r, n): c for r, rule in enumerate(edit.rules) for n, c in changes_in(rule).items()}


def contradicting(problem: Problem, parent: Wording, edit: Edit) -> list[Place]:
    """The local model is not asked, since its false alarms would drop clauses that gain."""
    gateway = problem.gateway
    added = {at: text for at, c in _changes(edit).items() if (text := c.new.strip())}
    if gateway.models.proposer.is_local or problem.is_judge or not added:
        return []
    room = gateway.view("proposer") // 3
    inputs = {
        "prompt": shorten(parent.edited(edit.rules).text, room),
        "schemas": shorten(as_text(list(problem.schemas)), room) if problem.schemas else None,
        "added": {str(n): text for n, text in enumerate(added.values(), 1)},
    }
    with suppress(BadReply, CallFailed):
        named = ask(gateway, "proposer", Contradiction, inputs, scope=problem.adapter.scope)
        return [place for n, place in enumerate(added, 1) if n in named["contradicting"]]
    return []
