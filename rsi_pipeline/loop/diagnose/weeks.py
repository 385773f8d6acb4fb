"""Diagnoses a week's low scores."""

from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.progress import as_finished
from rsi_pipeline.config import AgentConfig, Component, Memory
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.core.subjects import Card, in_turns, lottery
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.diagnose import memory
from rsi_pipeline.loop.diagnose.causes import Case, alike, at_fault, diagnose_all, regrade
from rsi_pipeline.loop.diagnose.scorecard import current_blames
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.sample import allot
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

FIRST_WAVE = 32
MOST_OF_A_SUBJECT = 5  # traces that L2 reads in a week


def diagnose_weeks(
    config: AgentConfig, store: Store, judge: Judge, program: Program, plan: Plan, weeks: list[date]
) -> None:
    """Held-out traces are never diagnosed, so nothing of them can reach an issue or the memory.

    The oldest week goes first, so that L2 can recall it. Each week has its own part of the budget.
    """
    if not any(map(store.findings.undiagnosed, weeks)):
        return
    with store.working_on("L2"), plan.share("l2"):
        for week, cards in sorted(to_diagnose(store, weeks, plan).items()):
            store.ledger.work = f"l2_diagnoses {week}"
            for page in store.traces.pages(cards):
                if cases := _regraded(store, judge, config.components, week, page):
                    groups = alike(judge, cases, program.baseline)
                    _diagnose(store, judge, config.memory, program.baseline, week, groups)


def _regraded(
    store: Store, judge: Judge, components: dict[str, Component], week: date, page: list[Trace]
) -> list[Case]:
    traces = {trace.id: trace for trace in page}
    done = {diagnosis.key for diagnosis in store.findings.diagnoses_of(list(traces))}
    scores = store.findings.scores_of(list(traces))
    low = [s for s in scores if s.low and s.judge == judge.versions.get(s.dimension)]
    by_trace = map_reduce(low, lambda score: score.trace_id)

    def look_again(score: Score) -> Case | None:
        if case := regrade(judge, traces[score.trace_id], score):
            with suppress(CallFailed, BadReply):
                blamed = at_fault(judge, case, by_trace[score.trace_id], components)
                return replace(case, component=blamed)
        return None

    waiting = [score for score in low if score.key not in done]
    return list(filter(None, judge.gateway.map(look_again, waiting, f"Regrading {week}")))


def _diagnose(
    store: Store, judge: Judge, settings: Memory, prompt: str, week: date, groups: list[list[Case]]
) -> None:
    """Works in waves that double, so that later calls recall earlier ones and batches stay full."""
    dimensions = {group[0].score.dimension for group in groups}
    memories = memory.memories(settings, store, judge.gateway.embed, week, dimensions)
    blames = current_blames(store).values()

    def recall(case: Case) -> list[dict[str, Any]]:
        name, sent = case.score.dimension, case.trace.prompt or prompt
        lines = (line for blame in blames if blame.dimension == name for line in blame.culprits)
        proven = {line.text: None for line in lines if line.describes or line.text in sent}
        blamed = [{"line_shown_by_reruns_to_cause_mistakes": text} for text in proven]
        return [*blamed, *memories[name].recall(case.finding)]

    groups = sorted(groups, key=lambda group: lottery("wave", group[0].trace.id))
    start, end = 0, FIRST_WAVE
    while wave := groups[start:end]:
        jobs = [(group, prompt, recall(group[0])) for group in wave]
        label, workers = f"L2, week of {week}", judge.gateway.workers
        for found in as_finished(lambda job: diagnose_all(judge, *job), jobs, label, workers):
            store.findings.save_diagnoses(found)
            for diagnosis in (each for each in found if each.cause):
                memories[diagnosis.dimension].this_run.append((week, diagnosis))
        start, end = end, 2 * end


def to_diagnose(store: Store, weeks: list[date], plan: Plan) -> dict[date, list[Card]]:
    """By week, the traces with a low score that the budget covers, a few of each subject."""
    orders, cards, done, scores = {}, dict[str, Card](), set[str](), 0
    for week in weeks:
        if waiting := store.findings.undiagnosed(week):
            done |= (earlier := store.findings.diagnosed(week, week)) - waiting.keys()
            visible = store.traces.visible(week, week)
            low = [card for card in visible if card.id in waiting or card.id in earlier]
            # The sample's come first, and in their own order, so that those read stay random.
            picked = store.findings.picked(week, week)
            sides = [c for c in low if c.id not in picked], [c for c in low if c.id in picked]
            turns = (in_turns(side, "sample", MOST_OF_A_SUBJECT) for side in sides)
            orders[week] = [card.id for side in turns for card in side]
            cards |= {card.id: card for card in low}
            scores += sum(waiting.values())
    each = plan.costs.low_score * scores / max(len(cards) - len(done), 1)
    chosen = allot(orders, done, plan.left("l2", each), plan.has_round)
    return {week: [cards[name] for name in ids if name not in done] for week, ids in chosen.items()}
