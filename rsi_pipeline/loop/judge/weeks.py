"""Scores a week's sample. Only the scores that are missing are paid for."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from datetime import date

from more_itertools import divide, map_reduce

from rsi_pipeline._util.progress import as_finished
from rsi_pipeline.config.loop import MOST_SHARDS
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.core.subjects import Card
from rsi_pipeline.loop.budget import OVERRUN, Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.sample import draw, sample_of
from rsi_pipeline.loop.judge.tally import Tally, require_results
from rsi_pipeline.store import Store

SAVE_SECONDS = 1  # a killed run loses little, since the replies of models are stored at once


def shards_of(store: Store, judge: Judge, week: date) -> list[list[Card]]:
    """The traces to judge, in parts that can be judged side by side."""
    cards = sample_of(judge.rubric, store, week)
    number = min(math.ceil(len(cards) / judge.settings.shard_traces), MOST_SHARDS)
    return [list(part) for part in divide(number, cards)] if cards else []


def score_weeks(store: Store, judge: Judge, plan: Plan, weeks: Sequence[date]) -> None:
    """Scores the newest week first."""
    draw(store, judge, plan, weeks)
    require_results([score_week(store, judge, plan, week) for week in reversed(weeks)])


def score_week(
    store: Store, judge: Judge, plan: Plan, week: date, only: int | None = None
) -> Tally:
    """Scores all of the week's shards, or `only` the one with that number."""
    if only is None or week not in store.marks.draws():
        draw(store, judge, plan, [week])
    parts, tally = shards_of(store, judge, week), Tally(judge, store.findings, week)
    with ExitStack() as stack:
        if parts and not judge.rubric.is_coded:
            stack.enter_context(plan.share("l1", OVERRUN / 2))
        for number, cards in enumerate(parts):
            if only in (None, number):
                part = f", part {number + 1} of {len(parts)}" if parts[1:] else ""
                with store.working_on(f"l1_scores {week}", lock=f"l1_scores {week} {number}"):
                    _score(store, judge, tally, cards, f"L1, week of {week}{part}")
        if only is None and (drawn := store.marks.draws().get(week)):
            store.marks.set_draw(week, drawn.but(is_done=True))
    return tally


def score_picks(store: Store, judge: Judge, plan: Plan, picks: list[Card]) -> None:
    """Scores traces that are not in their weeks' samples."""
    with nullcontext() if judge.rubric.is_coded else plan.share("l1", OVERRUN / 2):
        for week, cards in sorted(map_reduce(picks, lambda card: card.week).items(), reverse=True):
            store.ledger.work, tally = f"l1_scores {week}", Tally(judge, store.findings, week)
            _score(store, judge, tally, cards, f"L1, the screen's picks of {week}", screened=True)


def _score(
    store: Store, judge: Judge, tally: Tally, cards: list[Card], label: str, screened: bool = False
) -> None:
    findings, week = store.findings, tally.week
    done, dimensions = findings.scored([card.id for card in cards]), judge.rubric.dimensions
    due = [card for card in cards if any((card.id, d.name) not in done for d in dimensions)]
    if due and not screened:
        # A pick that joins a grown sample waits for its turn at L2, or the shares would favour it.
        findings.forget_diagnoses(week, findings.picked(week, week) & {card.id for card in due})

    def score(trace: Trace) -> list[Score]:
        missing = [d for d in judge.dimensions_for(trace) if (trace.id, d.name) not in done]
        return [judge.score(trace, dimension) for dimension in missing]

    waits = any(not d.grader or d.grader.is_slow for d in dimensions)  # or threads only slow it
    unsaved: list[Score] = []
    saved, workers = time.monotonic(), judge.gateway.workers
    try:
        for page in store.traces.pages(due):
            found = store.marks.spared(page)  # an erasure may be waiting for this step
            for scores in as_finished(score, found, label, workers) if waits else map(score, found):
                unsaved += scores
                tally.add(scores)
                if time.monotonic() > saved + SAVE_SECONDS:
                    findings.save_scores(week, unsaved, screened=screened)
                    unsaved, saved = [], time.monotonic()
    finally:
        findings.save_scores(week, unsaved, screened=screened)
