"""Asks each kind of edit for its drafts, has them written, and keeps what the guards allow."""

from collections.abc import Callable
from typing import Literal

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.words import sentences, words
from rsi_pipeline.core.locks import Locks
from rsi_pipeline.core.records import Attempt, Issue, Rule
from rsi_pipeline.loop.judge.echoes import restating
from rsi_pipeline.loop.optimize.blame.places import line_of
from rsi_pipeline.loop.optimize.clauses import within_schemas
from rsi_pipeline.loop.optimize.edits import KINDS
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, Kind
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.lineage import Lineage
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.sound_lines import LOSES_AN_ANSWER, loses_an_answer
from rsi_pipeline.loop.optimize.wording import Wording

OUTSIDE_SCHEMA = "it asks for a value that the schema does not have"


class Proposer:
    def __init__(self, problem: Problem, guards: Guards, lineage: Lineage) -> None:
        self._problem, self.guards, self._lineage = problem, guards, lineage
        self._asked: set[tuple[Kind, str]] = set()
        self._blamed: set[str] = set()
        self.has_held_back = False  # in the last turn, a blamed line kept other kinds of edit out

    def edits(self, parent: Wording, turn: list[Target], sections: list[str]) -> list[Edit]:
        drafts = self._drafts(parent, turn, sections)
        lines = [line for _, draft in drafts for line in draft.lines]
        written = iter(self._problem.gateway.map(_write, lines, "Writing edits"))
        found: dict[str, Edit] = {}
        for target, draft in drafts:
            rules: list[Rule] = []
            for _ in draft.lines:
                if isinstance(rule := next(written), Exception):
                    self._note(target.issue, "failed", str(rule))
                elif not (left := within_schemas(self._problem, rule)):
                    self._note(target.issue, "refused", OUTSIDE_SCHEMA)
                elif self._would_echo(left):
                    self._note(target.issue, "refused", "it puts a judge's rule into a description")
                elif loses_an_answer(self._problem, target, parent, left):
                    self._note(target.issue, "refused", LOSES_AN_ANSWER)
                elif refusal := self.guards.refusal(
                    parent.edited([*rules, left]), parent.edited(rules)
                ):
                    self._note(target.issue, "refused", refusal)
                else:
                    rules.append(left)
            if rules and (child := parent.edited(rules)) != parent:
                edit = Edit(target.issue, rules, draft.contest, draft.rows, draft.aspect)
                found.setdefault(words(child.text), edit)
        self._lineage.turns += 1
        return list(found.values())

    def _drafts(
        self, parent: Wording, turn: list[Target], sections: list[str]
    ) -> list[tuple[Target, Draft]]:
        problem, known = self._problem, {r.asked.id: r for r in self._problem.seen(parent)}
        seen = [known[row.id] for row in problem.sample(turn).rows if row.id in known]
        found: list[tuple[Target, Draft]] = []
        targets = [target for target in turn if not problem.has_mended(parent, target)]
        locks = Locks(problem.locked, parent.prompt)
        for target in list(targets):  # any edit that gained would overrule the line
            culprits = target.blame.culprits if target.blame else []
            if any(locks.holds(line_of(each)) for each in culprits):
                self._note(target.issue, "refused", "it would overrule a line that is locked")
                targets.remove(target)
        sure = {t.issue.id for t in targets if t.blame and t.blame.culprits} - self._blamed
        self._blamed |= sure
        self.has_held_back = bool(sure)
        for kind in (*problem.kinds, *KINDS):
            covered = {failure for _, draft in found for failure in draft.covers}
            for target in targets:
                name = target.issue.dimension
                brief = Brief(
                    problem,
                    self.guards,
                    parent,
                    target,
                    seen,
                    sections,
                    is_first=(kind, name) not in self._asked,
                    is_sure=target.issue.id in sure,
                    rivals=sum(other is target for other, _ in found),
                )
                answered = sum((row.id, name) in covered for row in target.rows)
                if brief.failures and 2 * answered < len(target.rows):
                    self._asked.add((kind, name))
                    found += [(target, draft) for draft in kind(brief)]
        return sorted(found, key=lambda pair: turn.index(pair[0]))

    def _would_echo(self, rule: Rule) -> bool:
        """A judge can discount an answer that repeats its rule only if the prompt has it."""
        judged = [each for each in self._problem.rubric.dimensions if not each.is_coded]
        added = set(sentences(rule.text)) - set(sentences(rule.replaces)) if rule.describes else ()
        return any(restating(text, dimension) for text in added for dimension in judged)

    def _note(self, issue: Issue, outcome: Literal["refused", "failed"], detail: str) -> None:
        """Leaves out the edit's text, which may hold a user's data."""
        attempt = Attempt(issue_id=issue.id, text="", outcome=outcome, detail=detail)
        self._lineage.unusable.append(attempt)


def _write(line: Callable[[], Rule]) -> Rule | Exception:
    try:
        return line()
    except (BadReply, CallFailed) as error:
        return error
