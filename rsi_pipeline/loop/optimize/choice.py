"""Chooses the candidate among the prompts that a search ran on dev, and explains the choice."""

from dataclasses import dataclass

from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import Attempt, Case, Rule
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.problem import Problem
from rsi_pipeline.loop.optimize.race import Edit, applied, rules_of
from rsi_pipeline.loop.optimize.strategies import Improver
from rsi_pipeline.loop.validate.reruns import TO_HOLD_WHOLE


@dataclass(frozen=True)
class Found:
    reason: str
    attempts: list[Attempt]
    prompt: str
    rules: list[Rule]
    dev_rows: int
    dev_before: float
    dev_after: float
    mended: list[Case]  # training cases that the baseline fails and the prompt passes
    broken: list[Case]  # regression cases that ruled out a better prompt


def choose(problem: Problem, search: Improver) -> Found:
    baseline, dev, on_dev = problem.baseline, problem.rows.dev, problem.on_dev
    made_by = dict(search.made_by)
    gains = {edit: _dev_gain(problem, made_by, edit) for edit in search.edits}
    # The best prompt is tried once more without the edits that gained nothing on dev.
    earners = [edit for edit in made_by[search.best] if (gains[edit] or 0) > 0]
    pruned = applied(baseline, rules_of(earners))
    if pruned not in made_by and problem.affords([pruned], dev):
        problem.adapter.run([pruned], dev)
        made_by[pruned] = earners

    better = [prompt for prompt in made_by if on_dev(prompt) > on_dev(baseline)]
    better.sort(key=lambda prompt: (-on_dev(prompt), len(prompt)))  # of equals, the shortest wins
    untested = [prompt for prompt in better if prompt not in problem.history.rejected]
    best, broken = _first_to_keep_the_cases(problem, untested)
    kept, before, after = made_by[best], on_dev(baseline), on_dev(best)
    attempts = search.proposer.unusable + [_attempt(e, e in kept, gains[e]) for e in search.edits]
    if best != baseline:
        subjects = count(len(dev), "dev subject")
        reason = f"On {subjects}, quality went from {before * 100:.0f} to {after * 100:.0f}."
    elif untested:
        reason = "Every edit that gained on dev breaks a regression case or an invariant."
    elif better:
        reason = "Every edit that gained on dev has had its verdict already."
    else:
        reason = _why_nothing(problem, search, attempts)
    mended = _mended(problem, best, kept)
    return Found(reason, attempts, best, rules_of(kept), len(dev), before, after, mended, broken)


def _dev_gain(problem: Problem, made_by: dict[str, list[Edit]], edit: Edit) -> float | None:
    """What the edit's dimension gained on dev in the turn that brought the edit in."""
    if not (made := [prompt for prompt in made_by if edit in made_by[prompt]]):
        return None
    *_, parent = (prompt for prompt in made_by if set(made_by[prompt]) < set(made_by[made[0]]))
    dimension, dev = edit.issue.dimension, problem.rows.dev
    changes = [problem.adapter.change(parent, made[0], row, dimension) for row in dev]
    return sum(filter(None, changes)) / len(dev)


def _first_to_keep_the_cases(problem: Problem, prompts: list[str]) -> tuple[str, list[Case]]:
    """Also gives the cases that the prompts before it broke."""
    broken: list[Case] = []
    for prompt in prompts:
        if not (found := problem.cases_broken(prompt)):
            return prompt, broken
        broken += [case for case in found if case not in broken]
    return problem.baseline, broken


def _attempt(edit: Edit, kept: bool, dev_gain: float | None) -> Attempt:
    on_dev = "" if dev_gain is None else f"; {dev_gain * 100:+.0f} on dev{edit.contest.dev_note}"
    outcome, detail = "kept" if kept else "lost", edit.detail + on_dev
    return Attempt(issue_id=edit.issue.id, text=edit.text, outcome=outcome, detail=detail)


def _mended(problem: Problem, prompt: str, edits: list[Edit]) -> list[Case]:
    results = problem.adapter.results
    return [
        Case.of(row, name)
        for name in sorted({edit.issue.dimension for edit in edits})
        for row in problem.rows.train
        if (old := results.get((problem.baseline, row.id))) and old.fails(name)
        if (new := results.get((prompt, row.id))) and new.passes(name)
    ]


def _why_nothing(problem: Problem, search: Improver, attempts: list[Attempt]) -> str:
    baseline, results = problem.baseline, problem.adapter.results
    if not any(results[baseline, row.id].values for row in problem.rows.dev):
        return "No dev row could be scored, so no edit could be measured."
    reruns = [results[baseline, row.id].rollout for row in problem.rows.dev]
    if all(rerun and rerun.error for rerun in reruns):
        return "The agent fails on every dev row under today's prompt. `rsi check` shows how."
    if not search.proposer.turns or (search.edits and len({p for p, _ in results}) == 1):
        return "The search's budget is too small to try an edit. Raise budget.search_tokens."
    if not attempts and any(row.turn for row in problem.rows.train):
        return f"No single turn shows the top issues under today's prompt. {TO_HOLD_WHOLE}"
    if not attempts:
        return "Today's prompt no longer fails on the training traces of the top issues."
    edited = [(r, results.get((baseline, row))) for (p, row), r in results.items() if p != baseline]
    if not edited:
        details = "; ".join(dict.fromkeys(attempt.detail for attempt in attempts))
        return f"All {len(attempts)} proposed edits failed or were refused: {details}."
    if all(old and (said := _said(new)) and said == _said(old) for new, old in edited):
        return (
            "No edit changed any of the agent's outputs. "
            "The edits have no effect, or the runner ignores the prompt that it is given."
        )
    reason = "No edit did better than today's prompt on both the training and the dev rows."
    if unusable := search.proposer.unusable:
        details = "; ".join(dict.fromkeys(attempt.detail for attempt in unusable))
        reason += f" {len(unusable)} of the {len(attempts)} could not be tried: {details}."
    return reason


def _said(result: Result) -> list[object] | None:
    return [result.rollout.output, result.rollout.own_calls] if result.rollout else None
