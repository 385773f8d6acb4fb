"""Protects what depends on a line that an edit changes. A race may hold no such row."""

from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.clauses import changes_in, overlap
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
    if not _takes_words_out(problem, rule) or _is_proven(rule.replaces, [target]):
        return False
    answers = by_right_answer(problem.rubric.dimension(target.issue.dimension), problem.rows.train)
    return loses_any(answers, rule.replaces, parent.edited([rule]).text)


def keeps_right_answers(problem: Problem, turn: list[Target], parent: Wording, edit: Edit) -> bool:
    """Reruns a race's winner on the right answers that are most like each line that it changes.

    That includes a proven line's rewrite, since the agent may only have guessed right without it.
    """
    if not (rules := [rule for rule in edit.rules if _takes_words_out(problem, rule)]):
        return True
    name, adapter, wording = edit.issue.dimension, problem.adapter, parent.edited(edit.rules)
    passes = [r for r in problem.seen(parent, problem.rows.hints) if r.passes(name)]
    texts = [gist(problem.rubric.dimension(name), result) for result in passes]
    for old, new in (clause for rule in rules for clause in changes_in(rule).values()):
        is_proven = _is_proven(old, turn)
        if not old or (is_proven and not new):  # blame has rerun them without it
            continue
        rows = [passes[n].asked for n in most_like(texts, [old])[:NEAR]]
        if problem.affords([parent, wording], rows, turn):
            adapter.run([parent, wording], rows, [name], "Checking what depends on a line")
            changes = [adapter.change(parent, wording, row, name) for row in rows]
            if sum(c is None or c < 0 for c in changes) > MOST_BROKEN:
                edit.detail += BREAKS
                return False
        elif not is_proven:
            edit.detail += ", but no budget was left to check what depends on the old line"
            return False
    return True


def _takes_words_out(problem: Problem, rule: Rule) -> bool:
    """Whether any of the author's go. A rule that an earlier round merged is not the author's."""
    is_ours = any(rule.replaces == merged.text for merged in problem.history.merged)
    return not (is_ours or rule.replaces in rule.text)


def _is_proven(text: str, turn: list[Target]) -> bool:
    return bool(text) and any(
        overlap(text, line.text) for t in turn if t.blame for line in t.blame.culprits
    )
