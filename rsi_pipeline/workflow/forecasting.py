"""What the next run will do with its budget, for `rsi check`."""

import math
from collections import Counter
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import numpy as np

from rsi_pipeline.optimize.labels import traces_by_label
from rsi_pipeline.records import Cost, Record, Trace
from rsi_pipeline.subjects import HELDOUT_SHARE
from rsi_pipeline.text import count
from rsi_pipeline.workflow import regressions
from rsi_pipeline.workflow.budgeting import SAMPLE, Plan, Step
from rsi_pipeline.workflow.estimating import Amount, as_cost, times
from rsi_pipeline.workflow.rerunning import FIRST_LOOK
from rsi_pipeline.workflow.sampling import judged_in
from rsi_pipeline.workflow.session import Session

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


def forecast(plan: Plan, waiting: Waiting) -> tuple[list[Line], dict[str, Cost]]:
    """Each line has the room that its step gets, and what such a step typically costs."""
    session, costs = plan.session, plan.costs
    amounts: dict[Step, Amount] = {}
    lines = []

    def take(
        step: Step, wanted: int, each: Amount, work: str, beside: Amount, typical: float = math.inf
    ) -> int:
        spent = sum(amounts.values(), beside)
        size = min(wanted, plan.fits(each, plan.until(step), spent)) if plan.is_divided else wanted
        amounts[step] = beside + times(min(size, typical), each)
        told = work.format(f"{size:,}")
        cost = as_cost(amounts[step])
        lines.append(Line(step=step, until=plan.until(step), size=size, work=told, cost=cost))
        return size

    due = _to_judge(plan, waiting.traces)
    capped = " under budget.traces_per_week" if session.config.budget.traces_per_week else ""
    work = f"Judges {{}} of {count(due, 'trace')} due{capped}, the newest weeks first"
    judged = take("l1", due, costs.scoring, work, times(waiting.inputs, costs.rerun))
    low = round(judged * (1 - HELDOUT_SHARE) * _low_scores(session, waiting.answered))
    take("l2", low, costs.low_score, "Diagnoses about {} low scores", np.zeros(3))

    if waiting.has_round:
        _take_a_round(plan, waiting, take)
    else:
        for step in ("search", "gate"):
            take(step, 0, costs.pair, "Nothing, since no round can run", np.zeros(3))
    observe, round_ = amounts["l1"] + amounts["l2"], amounts["search"] + amounts["gate"]
    sums = {"observe": observe, "round": round_, "total": observe + round_}
    return lines, {name: as_cost(amount) for name, amount in sums.items()}


def _take_a_round(plan: Plan, waiting: Waiting, take: Callable[..., int]) -> None:
    session, costs = plan.session, plan.costs
    config, dimensions = session.config, session.agent.rubric.dimensions
    search, most = plan.search()
    dev = min(len(waiting.dev), search.dev_rows)
    race = min(2 * search.train_rows, len(waiting.train)) * (1 + search.wordings) + dev
    labels = sum(len(traces_by_label(d, waiting.train, session.baseline)) for d in dimensions)
    beside = times((search.issues * search.wordings + labels) * bool(race), costs.wording)
    beside += times(max(min(FIRST_LOOK, len(waiting.train) + dev) - dev, 0), plan.search_rollout)
    rollouts = min(dev + search.issues * race, most)
    within = ((config.budget.search_tokens or math.inf) - beside[1]) / plan.search_rollout[1]
    work = f"Runs the agent up to {{}} times, with {count(dev, 'dev subject')}"
    take(
        "search", rollouts, plan.search_rollout, work, beside, max(min(RACED * rollouts, within), 0)
    )

    cases = times(len(regressions.in_force(session)), costs.rollout)
    subjects = min(waiting.heldout, config.gate.max_pairs)
    take(
        "gate",
        subjects,
        costs.pair,
        "Has room for at least {} held-out subjects",
        cases,
        TYPICAL_PAIRS,
    )


def _to_judge(plan: Plan, sizes: Counter[date]) -> int:
    """A trace may be stored and not yet judged, or judged under another rubric."""
    session = plan.session
    cap = session.config.budget.traces_per_week
    return sum(max(min(n, cap or n) - len(judged_in(session, w, w)), 0) for w, n in sizes.items())


def _low_scores(session: Session, traces: list[Trace]) -> float:
    """For each trace: as stored scores show, or as checks in code find now."""
    traces, judge, total = traces[:SAMPLE], session.judge, 0.0
    stored = session.findings.scores_of([trace.id for trace in traces])
    for dimension in judge.rubric.dimensions:
        scores = [score for score in stored if score.judge == judge.versions[dimension.name]]
        if not scores and dimension.is_coded and not dimension.validator:
            scores = [judge.score(trace, dimension) for trace in traces]
        total += (sum(score.low for score in scores) + ASSUMED_LOW) / (len(scores) + 1)
    return total
