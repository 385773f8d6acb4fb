"""Chooses the candidate among the wordings that a search ran on dev, and explains the choice."""

from dataclasses import dataclass

from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import Attempt, Blame, Case, Rule
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.lineage import Lineage
from rsi_pipeline.loop.optimize.problem import Problem
from rsi_pipeline.loop.optimize.race import NOT_MEASURED, RACE, Edit, rules_of
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.loop.validate.reruns import TO_HOLD_WHOLE

SMALL_GAIN, LEAST_WON = 0.05, 3  # on dev, and in whole rows of the race and of dev together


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
    blames: list[Blame]


def choose(problem: Problem, guards: Guards, search: Lineage) -> Found:
    baseline, dev, on_dev = problem.baseline, problem.rows.dev, problem.on_dev
    made_by = {wording: origin.edits for wording, origin in search.origins.items()}
    gains = {edit: _dev_gain(problem, search, edit) for edit in search.edits}

    def rank(wording: Wording) -> tuple[float, tuple[int, ...]]:
        return -on_dev(wording), wording.distance(baseline)

    # The best wording is tried once more without the edits that gained nothing on dev.
    own = made_by[min(made_by, key=rank)]
    earners = [edit for edit in own if _has_earned(search, edit, gains, len(dev))]
    pruned = baseline.edited(rules_of(earners))
    if pruned not in made_by and problem.affords([pruned], dev):
        problem.adapter.run([pruned], dev)
        made_by[pruned] = earners
    if pruned in made_by and on_dev(pruned) > on_dev(baseline):
        flukes = {e for e in search.edits if _is_a_fluke(e, gains[e], len(dev))} - set(earners)
        made_by = {w: edits for w, edits in made_by.items() if flukes.isdisjoint(edits)}

    # The guards have not seen the pruned wording.
    better = [w for w in made_by if on_dev(w) > on_dev(baseline) and not guards.refusal(w)]
    untested = [w for w in sorted(better, key=rank) if w not in problem.history.rejected]
    best, broken = _first_to_keep_the_cases(problem, untested)
    kept, before, after = made_by[best], on_dev(baseline), on_dev(best)
    rules = rules_of(kept)
    attempts = search.unusable + [
        _attempt(e, any(rule in rules for rule in e.rules) and gains[e] is not None, gains[e])
        for e in search.edits
    ]
    if best != baseline:
        subjects = count(len(dev), "dev subject")
        reason = f"On {subjects}, quality went from {before * 100:.0f} to {after * 100:.0f}."
    elif untested:
        reason = "Every edit that gained on dev breaks a regression case or an invariant."
    elif better:
        reason = "Every edit that gained on dev has had its verdict already."
    else:
        reason = _why_nothing(problem, search, attempts)
    mended, blames = _mended(problem, best, kept), list(search.blames.values())
    return Found(
        reason, attempts, best.prompt, rules, len(dev), before, after, mended, broken, blames
    )


def _dev_gain(problem: Problem, search: Lineage, edit: Edit) -> float | None:
    """What the edit's dimension gained on dev in the turn that brought the edit in."""
    if not (made := next((w for w, o in search.origins.items() if edit in o.edits), None)):
        return None
    parent, dev = search.origins[made].parent or problem.baseline, problem.rows.dev
    changes = [problem.adapter.change(parent, made, row, edit.issue.dimension) for row in dev]
    return sum(filter(None, changes)) / len(dev)


def _has_earned(search: Lineage, edit: Edit, gains: dict[Edit, float | None], rows: int) -> bool:
    """An edit that a later turn had to repair gains only together with that turn's."""
    is_built_on = any(
        edit in origin.edits[:-1] and origin.edits[-1].issue.id == edit.issue.id
        for origin in search.origins.values()
    )
    if edit not in gains or is_built_on:
        return True
    return (gains[edit] or 0) > 0 and not _is_a_fluke(edit, gains[edit], rows)


def _is_a_fluke(edit: Edit, dev_gain: float | None, rows: int) -> bool:
    """Any words flip a row or two. Beside a real gain, they would pass the gate on its strength."""
    won = sum(edit.changes.values()) + (dev_gain or 0) * rows
    return edit.contest is RACE and 0 < (dev_gain or 0) < SMALL_GAIN and round(won, 6) < LEAST_WON


def _first_to_keep_the_cases(
    problem: Problem, wordings: list[Wording]
) -> tuple[Wording, list[Case]]:
    """Also gives the cases that the wordings before it broke."""
    broken: list[Case] = []
    for wording in wordings:
        if not (found := problem.cases_broken(wording)):
            return wording, broken
        broken += [case for case in found if case not in broken]
    return problem.baseline, broken


def _attempt(edit: Edit, kept: bool, dev_gain: float | None) -> Attempt:
    on_dev = "" if dev_gain is None else f"; {dev_gain * 100:+.0f} on dev{edit.contest.dev_note}"
    outcome, detail = "kept" if kept else "lost", edit.detail + on_dev
    return Attempt(issue_id=edit.issue.id, text=edit.text, outcome=outcome, detail=detail)


def _mended(problem: Problem, wording: Wording, edits: list[Edit]) -> list[Case]:
    results = problem.adapter.results
    return [
        Case.of(row, name)
        for name in sorted({edit.issue.dimension for edit in edits})
        for row in problem.rows.train
        if (old := results.get((problem.baseline, row.id))) and old.fails(name)
        if (new := results.get((wording, row.id))) and new.passes(name)
    ]


def _why_nothing(problem: Problem, search: Lineage, attempts: list[Attempt]) -> str:
    baseline, results = problem.baseline, problem.adapter.results
    if not any(results[baseline, row.id].values for row in problem.rows.dev):
        return "No dev row could be scored, so no edit could be measured."
    reruns = [results[baseline, row.id].rollout for row in problem.rows.dev]
    if all(rerun and rerun.error for rerun in reruns):
        return "The agent fails on every dev row under today's prompt. `rsi check` shows how."
    is_unrun = all(edit.detail == NOT_MEASURED for edit in search.edits)
    if not search.turns or (search.edits and is_unrun and not search.origins.keys() - {baseline}):
        return "The search's budget is too small to try an edit. Raise budget.search_tokens."
    if not attempts and any(row.turn for row in problem.rows.train):
        return f"No single turn shows the top issues under today's prompt. {TO_HOLD_WHOLE}"
    if not attempts:
        return "Today's prompt no longer fails on the training traces of the top issues."
    edited = [(r, results.get((baseline, row))) for (p, row), r in results.items() if p != baseline]
    if not search.edits:
        details = "; ".join(dict.fromkeys(attempt.detail for attempt in attempts))
        return f"All {len(attempts)} proposed edits failed or were refused: {details}."
    is_same = all(old and new.said and new.said == old.said for new, old in edited)
    if is_same and not problem.is_judge:
        return (
            "No edit changed any of the agent's outputs. "
            "The edits have no effect, or the runner ignores the prompt that it is given."
        )
    todays = "judge" if problem.is_judge else "prompt"
    reason = f"No edit did better than today's {todays} on both the training and the dev rows."
    if unusable := search.unusable:
        details = "; ".join(dict.fromkeys(attempt.detail for attempt in unusable))
        reason += f" {len(unusable)} of the {len(attempts)} could not be tried: {details}."
    return reason
