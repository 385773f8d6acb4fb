"""Protects a line that no rerun has proven wrong. A race may hold no row that depends on it."""

from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.failures import by_right_answer, gist, loses_any
from rsi_pipeline.loop.optimize.likeness import most_like
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.wording import Wording

NEAR, MOST_BROKEN = 5, 1  # right answers that are rerun. One may break by chance
LOSES_AN_ANSWER = "it takes a right answer out of the prompt"
BREAKS = ", but it breaks right answers that depend on the old line"


def loses_an_answer(problem: Problem, target: Target, parent: Wording, rule: Rule) -> bool:
    """Whether the rule takes out the prompt's last mention of a training row's right answer."""
    if not _is_a_guess(problem, rule, [target]):
        return False
    answers = by_right_answer(problem.rubric.dimension(target.issue.dimension), problem.rows.train)
    return loses_any(answers, rule.replaces, parent.edited([rule]).text)


def keeps_right_answers(problem: Problem, turn: list[Target], parent: Wording, edit: Edit) -> bool:
    """Reruns a race's winner on the right answers that are most like the lines that it changes."""
    if not (old := [rule.replaces for rule in edit.rules if _is_a_guess(problem, rule, turn)]):
        return True
    name, adapter, wording = edit.issue.dimension, problem.adapter, parent.edited(edit.rules)
    passes = [r for r in problem.seen(parent, problem.rows.hints) if r.passes(name)]
    texts = [gist(problem.rubric.dimension(name), result) for result in passes]
    rows = [passes[n].asked for n in most_like(texts, old)[:NEAR]]
    if not problem.affords([parent, wording], rows, turn):
        edit.detail += ", but no budget was left to check what depends on the old line"
        return False
    adapter.run([parent, wording], rows, [name], "Checking what depends on a line")
    broken = sum((adapter.change(parent, wording, row, name) or 0) < 0 for row in rows)
    edit.detail += BREAKS * (broken > MOST_BROKEN)
    return broken <= MOST_BROKEN


def _is_a_guess(problem: Problem, rule: Rule, turn: list[Target]) -> bool:
    """Whether it takes out words of the author's that hold no proven line."""
    proven = (line.text for target in turn if target.blame for line in target.blame.culprits)
    is_ours = any(rule.replaces == merged.text for merged in problem.history.merged)
    return not (is_ours or rule.replaces in rule.text or any(t in rule.replaces for t in proven))
