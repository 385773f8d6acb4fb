"""Trains the screen afresh in each run, and has L1 judge the traces that it picks.

Picks are chosen for looking bad, so they enter no quality, share or trend. Held-out subjects test
the screen. It neither learns from them nor picks them, so nothing of them reaches the search.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from operator import attrgetter
from statistics import median_low

import numpy as np
from more_itertools import map_reduce, unique_everseen

from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import Screening
from rsi_pipeline.core.subjects import Card, in_turns
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.sample import capped, judged_in
from rsi_pipeline.loop.judge.weeks import score_picks
from rsi_pipeline.loop.screen.classifier import Sketch, features, risks, tested
from rsi_pipeline.reviews.answers import standing
from rsi_pipeline.store import Store

FEWEST_OF_EACH, FEWEST_TESTED = 10, 50  # failures and passes to learn from; held-out subjects
MOST_LEARNT, MOST_TESTED, HALF_LIFE = 2000, 400, 4 * WEEK  # the newest count, as traffic drifts
MOST_SCREENED, MOST_WHILE_OFF = 20_000, 2000  # traces in a run
MOST_OF_A_SUBJECT = 2  # picks in a run
UNIT, QUESTION = attrgetter("unit"), attrgetter("question")


def screen_weeks(store: Store, judge: Judge, plan: Plan, weeks: Sequence[date]) -> None:
    """What this run's test shows decides whether the next leaves room for picks."""
    draws = store.marks.draws()
    weeks = [week for week in weeks if week in draws and 0 < draws[week].size < draws[week].among]
    if not (weeks and judge.settings.screen):
        return
    with store.working_on(f"l1_scores {max(weeks)}", lock="screen"):
        was_on, first, last = store.marks.screening().is_on, min(weeks), max(weeks)
        done = judged_in(store, judge, first, last, screened=True)
        waiting = [c for c in store.traces.visible(first, last) if c.id not in done]
        waiting = _newest_first(card for card in waiting if card.week in weeks)
        waiting = waiting[: MOST_SCREENED if was_on else MOST_WHILE_OFF]
        found, ranked = _ranked(store, judge, waiting, last)
        store.marks.set_screening(found)
        if was_on and found.is_on:
            score_picks(store, judge, plan, _affordable(store, judge, plan, ranked, weeks))


def _ranked(
    store: Store, judge: Judge, waiting: list[Card], last: date
) -> tuple[Screening, list[Card]]:
    """The test's result, and the waiting traces with the riskiest first."""
    window = store.window(last)
    failed = _outcomes(store, judge, *window)
    learnt = _newest_first(c for c in store.traces.visible(*window) if c.id in failed)[:MOST_LEARNT]
    hidden = _newest_first(card for card in store.traces.unseen(*window) if card.id in failed)
    hidden = list(unique_everseen(unique_everseen(hidden, UNIT), QUESTION))[:MOST_TESTED]
    sides = Counter(failed[card.id] for card in learnt)
    needs = {
        "failures to learn from": (sides[True], FEWEST_OF_EACH),
        "passes to learn from": (sides[False], FEWEST_OF_EACH),
        "held-out subjects to test it": (len(hidden), FEWEST_TESTED),
    }
    if lacks := [f"{n} of the {due} {what}" for what, (n, due) in needs.items() if n < due]:
        reason = f"So far there are {', and '.join(lacks)}. A larger `budget` gets there sooner."
        return Screening(reason=reason), []

    say(f"Screening {count(len(waiting), 'trace')}.")
    cards = [*learnt, *waiting, *hidden]
    sketches = {trace.id: Sketch.of(trace) for trace in store.traces.each(cards)}
    if len(sketches) < len({card.id for card in cards}):
        return Screening(reason="Traces were erased while it ran."), []
    known = len(learnt) + len(waiting)
    rows = features(judge.gateway.embed, [sketches[card.id] for card in cards], known)
    weights = (0.5 ** ((learnt[0].week - card.week) / HALF_LIFE) for card in learnt)
    risk = risks(rows, [failed[card.id] for card in learnt], weights)
    order = np.argsort(-risk[len(learnt) : known], kind="stable")
    return tested(risk[known:], [failed[card.id] for card in hidden]), [waiting[n] for n in order]


def _outcomes(store: Store, judge: Judge, first: date, last: date) -> dict[str, bool]:
    """By trace, whether it has a low score. A person's review overrules L1."""
    rubric, low = judge.rubric, store.findings.lows(first, last, list(judge.versions.values()))
    for key, reviews in standing(rubric, store).items():
        low[key] = rubric.is_low(median_low(review.level for review in reviews))
    return dict(map_reduce(low, lambda key: key[0], low.__getitem__, any))


def _affordable(
    store: Store, judge: Judge, plan: Plan, ranked: list[Card], weeks: list[date]
) -> list[Card]:
    """The first that fit the budget and each week's cap. None repeats another's input."""
    cap, sizes = plan.config.budget.traces_per_week, store.traces.per_week()
    room = len(ranked) if judge.rubric.is_coded else plan.left("l1", plan.costs.scoring)
    left: Counter[date | str] = Counter({card.unit: MOST_OF_A_SUBJECT for card in ranked})
    for week in weeks:
        judged = judged_in(store, judge, week, week, screened=True)
        left[week] = (capped(cap, sizes, week) or sizes[week]) - len(judged)
    picks = []
    for card in unique_everseen(ranked, QUESTION):
        if left[card.unit] > 0 and left[card.week] > 0:
            left.subtract([card.unit, card.week])
            picks.append(card)
    return picks[:room]


def _newest_first(cards: Iterable[Card]) -> list[Card]:
    return sorted(in_turns(cards, "screen"), key=lambda card: card.week, reverse=True)
