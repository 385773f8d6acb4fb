"""What the next run will do with its budget, for `rsi check`."""

import math
from collections import Counter
from datetime import date
from typing import NamedTuple

import numpy as np

from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import Cost, Record, Trace
from rsi_pipeline.core.subjects import HELDOUT_SHARE
from rsi_pipeline.loop.budget import ONE_BLAME, SAMPLE, Amount, Plan, Step
from rsi_pipeline.loop.costs import as_cost, times
from rsi_pipeline.loop.judge.graders.validator import Validator
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.judge.sample import paid_for, picked_share, picks_in
from rsi_pipeline.loop.optimize.edits.labels import traces_by_label
from rsi_pipeline.loop.validate.cases import cases_in_force
from rsi_pipeline.loop.validate.heldout import MOST_TURNS
from rsi_pipeline.loop.validate.reruns import FIRST_LOOK
from rsi_pipeline.store import Store

ASSUMED_LOW = 0.15  # the share of scores, where none is known yet
TYPICAL_PAIRS = 96  # a verdict takes from 32 to 400, and most take fewer than 200
RACED = 0.75  # of a search's rollouts, since edits drop out of the race


class Line(Record):
    step: Step
    until: float  # the share of the budget that may be spent when it ends
    size: int
    work: str
    cost: Cost


class Waiting(NamedTuple):
    traces: Counter[date]  # by week, the stored and the new
    inputs: int  # that the agent is still to be run on
    answered: list[Trace]  # some that are not held out
    train: list[Trace]
    dev: list[Trace]
    heldout: int  # subjects
    has_round: bool
    turns: int  # that can be rerun, of a typical trace


def forecast(
    store: Store, judge: Judge, plan: Plan, baseline: str, waiting: Waiting
) -> tuple[list[Line], dict[str, Cost]]:
    """Each line has the room that its step gets, and what such a step typically costs."""
    costs, config, nothing = plan.costs, plan.config, np.zeros(3)
    amounts: dict[Step, Amount] = {}
    lines = []

    def take(
        step: Step, wanted: int, each: Amount, work: str, beside: Amount, typical: float = math.inf
    ) -> int:
        spent = sum(amounts.values(), beside)
        size = min(wanted, plan.fits(each, plan.until(step), spent)) if plan.is_divided else wanted
        amounts[step] = beside + times(min(size, typical), each)
        told, cost = work.format(f"{size:,}"), as_cost(amounts[step])
        lines.append(Line(step=step, until=plan.until(step), size=size, work=told, cost=cost))
        return size

    # A stored trace is due too if it has not been judged, or only under another rubric.
    cap, sizes = config.budget.traces_per_week, waiting.traces.items()
    due_in = {w: max(min(n, cap or n) - len(paid_for(store, judge, w, w)), 0) for w, n in sizes}
    due = sum(due_in.values())
    capped = " under budget.traces_per_week" if cap else ""
    work = f"Judges {{}} of {count(due, 'trace')} due{capped}, the newest weeks first"
    judged = take("l1", due, costs.scoring, work, times(waiting.inputs, costs.rerun))
    share = picked_share(store, judge)
    under_cap = sum(min(picks_in(cap or n, n, share), due_in[w]) for w, n in sizes)
    if picks := picks_in(judged, due, share) or min(under_cap, judged):
        told = f"{lines[-1].work}. The screen picks about {picks:,} of them"
        lines[-1] = lines[-1].but(work=told)
    low = round(judged * (1 - HELDOUT_SHARE) * _low_scores(store, judge, waiting.answered))
    take("l2", low, costs.low_score, "Diagnoses about {} low scores", nothing)
    if waiting.has_round:
        take("search", *_search(judge.rubric, plan, baseline, waiting))
        cases = times(len(cases_in_force(judge.rubric, store)), costs.rollout)
        subjects = min(waiting.heldout, config.gate.max_pairs)
        work = "Has room for at least {} held-out subjects"
        room = plan.fits(costs.pair, 1, sum(amounts.values(), cases)) // max(subjects, 1)
        turns = max(min(waiting.turns, MOST_TURNS, room), 1)
        work += f", with {count(turns, 'turn')} of each" * (waiting.turns > 1)
        take("gate", subjects, turns * costs.pair, work, cases, TYPICAL_PAIRS)
    else:
        for step in ("search", "gate"):
            take(step, 0, costs.pair, "Nothing, since no round can run", nothing)
    observe, round_ = amounts["l1"] + amounts["l2"], amounts["search"] + amounts["gate"]
    sums = {"observe": observe, "round": round_, "total": observe + round_}
    return lines, {name: as_cost(amount) for name, amount in sums.items()}


def _search(
    rubric: Rubric, plan: Plan, baseline: str, waiting: Waiting
) -> tuple[int, Amount, str, Amount, float]:
    """Its rollouts, the cost of each, its line, its other costs, and its typical rollouts."""
    (search, most), each = plan.search(), plan.search_rollout
    dev = min(len(waiting.dev), search.dev_rows)
    race = min(2 * search.train_rows, len(waiting.train)) * (1 + search.wordings) + dev + ONE_BLAME
    labels = sum(len(traces_by_label(d, waiting.train, baseline)) for d in rubric.dimensions)
    beside = times((search.issues * search.wordings + labels) * bool(race), plan.costs.wording)
    beside += times(max(min(FIRST_LOOK, len(waiting.train) + dev) - dev, 0), each)
    rollouts = min(dev + search.issues * race, most)
    within = ((plan.config.budget.search_tokens or math.inf) - beside[1]) / each[1]
    work = f"Runs the agent up to {{}} times, with {count(dev, 'dev subject')}"
    return rollouts, each, work, beside, max(min(RACED * rollouts, within), 0)


def _low_scores(store: Store, judge: Judge, traces: list[Trace]) -> float:
    """The expected low scores of one trace, from stored scores or by running checks in code."""
    traces, total = traces[:SAMPLE], 0.0
    picked = store.findings.picked(*store.window())
    stored = store.findings.scores_of([trace.id for trace in traces if trace.id not in picked])
    for dimension in judge.rubric.dimensions:
        scores = [score for score in stored if score.judge == judge.versions[dimension.name]]
        if not scores and dimension.grader and not isinstance(dimension.grader, Validator):
            scores = [judge.score(trace, dimension) for trace in traces]
        total += (sum(score.low for score in scores) + ASSUMED_LOW) / (len(scores) + 1)
    return total
