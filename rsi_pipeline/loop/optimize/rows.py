"""The train and dev traces that the search may see. None is held out."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from more_itertools import map_reduce, unique_everseen

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.core.subjects import (
    Card,
    in_turns,
    lottery,
    one_per_subject,
    question_of,
    split_of,
)
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.sample import judged_in
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.validate.reruns import one_of_each
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import at_turn
from rsi_pipeline.store import Store

Row = TypeVar("Row", Card, Trace)
MOST_ROWS, MOST_PICKS, MOST_OF_A_SUBJECT = 2000, 200, 10
LEAST_AIMED = 1 / 3  # the least share of a sample that shows the issues, so that a rare one is seen


@dataclass(frozen=True)
class Rows:
    train: list[Trace]
    dev: list[Trace]
    results: list[Result]  # production's, where it ran under today's prompt
    hints: Sequence[Result] = ()  # production's on the training rows, under any prompt
    spare: Sequence[Trace] = ()  # more dev rows, for when the first leave doubt


class Sample:
    """Rows that an edit should fix, evenly mixed with rows that it might break."""

    def __init__(self, rows: Sequence[Trace], issues: Sequence[Collection[str]]) -> None:
        """Each issue's rows take equal turns, or the first few might show nothing of one."""
        own = map_reduce(
            rows, lambda row: next((n for n, ids in enumerate(issues) if row.id in ids), None)
        )
        others = own.pop(None, [])
        self._strata = [*own.values(), others]
        share = max((len(rows) - len(others)) / len(rows), LEAST_AIMED)
        rates = [*(share / len(own) for _ in own), 1 - share]
        places = [
            ((number + 0.5) / max(rate, 1e-9), row)
            for stratum, rate in zip(self._strata, rates, strict=True)
            for number, row in enumerate(stratum)
        ]
        self.rows = [row for _, row in sorted(places, key=lambda place: place[0])]

    def gain(self, changes: Mapping[str, float]) -> float:
        """Over all traffic. A plain mean would count the issue's own rows too heavily."""
        return sum(
            fmean(found) * len(stratum) / len(self.rows)
            for stratum in self._strata
            if (found := [changes[row.id] for row in stratum if row.id in changes])
        )


def rows_among(config: AgentConfig, store: Store, judge: Judge, cards: list[Card]) -> list[Trace]:
    """A sample that fits in memory. Those that L1 has judged come first: they show the issues."""
    most = None if config.golden else MOST_OF_A_SUBJECT  # a golden subject is a whole file
    order = judged_first(store, judge, in_turns(cards, "sample", most))
    # The screen's picks would make dev unlike the traffic, so only those of train are sought out.
    picked = store.findings.picked(*store.window())
    found = [c for c in order if c.id in picked and split_of(c.subject) != "dev"]
    found = sorted(found, key=lambda card: card.week, reverse=True)[:MOST_PICKS]
    order = list(dict.fromkeys([*found, *order]))
    return sorted(store.traces.load(order, MOST_ROWS), key=lambda trace: trace.id)


def to_rerun(store: Store, judge: Judge, program: Program, traces: list[Trace]) -> list[Trace]:
    """Where turns are rerun: each in which a trace first went wrong, and one at random."""
    diagnoses = store.findings.diagnoses_of([trace.id for trace in traces])
    wrong = map_reduce(diagnoses, lambda each: each.trace_id, lambda each: each.turn, set)
    for score in store.findings.scores_of([t.id for t in traces if t.id not in wrong]):
        if score.low and score.turn:  # L2 has not read it
            wrong.setdefault(score.trace_id, set()).add(score.turn)
    found = [at_turn(program.reruns(t), turn) for t in traces for turn in wrong.get(t.id, ())]
    rows = {row.id: row for row in [*found, *one_of_each(judge.rubric, program, traces)] if row}
    return sorted(rows.values(), key=lambda row: row.id)


def judged_first(store: Store, judge: Judge, rows: list[Row]) -> list[Row]:
    judged = judged_in(store, judge, *store.window())
    return sorted(rows, key=lambda row: row.id not in judged)


def train_and_dev(
    config: AgentConfig, traces: list[Trace], dev_rows: int | None = None
) -> tuple[list[Trace], list[Trace]]:
    """Both in a fixed random order. None of `traces` may be held out."""
    dev = one_per_subject((t for t in traces if split_of(t.subject) == "dev"), "dev")
    dev = list(unique_everseen(dev, question_of))
    train = [trace for trace in traces if split_of(trace.subject) != "dev"]
    train.sort(key=lambda trace: lottery("train", trace.id))
    return train, dev[: dev_rows or config.search.dev_rows]


def rows_for_search(
    store: Store,
    judge: Judge,
    baseline: str,
    train: list[Trace],
    dev: list[Trace],
    dev_rows: int | None = None,
) -> Rows:
    # The screen's picks look bad by choice, so their scores would understate the baseline.
    version, picked = version_of(baseline), store.findings.picked(*store.window())
    current = [t for t in [*train, *dev] if t.prompt_version == version]
    current = [t for t in current if t.place[0] not in picked]
    results, hints = as_scored(store, judge, current), as_hinted(store, judge, train)
    return Rows(train, first := dev[:dev_rows], results, hints, spare=dev[len(first) :])


def as_scored(store: Store, judge: Judge, rows: list[Trace]) -> list[Result]:
    """Production's results, where they are known without calling a model."""
    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for score in store.findings.scores_of([t.id for t in rows if not t.is_joined]):
        if score.judge == judge.versions.get(score.dimension) and score.level is not None:
            scores[score.trace_id][score.dimension] = score
    for own in (t for t in rows if (t.turn or t.is_joined) and judge.rubric.is_coded):
        scores[own.id] = {s.dimension: s for s in judge.score_all(own) if s.level is not None}
    return [Result(t, t, scores[t.id]) for t in rows if t.id in scores]


def as_hinted(store: Store, judge: Judge, rows: list[Trace]) -> list[Result]:
    """As `as_scored`, and a turn that no judge has scored alone takes its conversation's scores.

    A low one counts only for the turn at fault. That is enough to choose what to rerun.
    """
    known = {result.asked.id: result for result in as_scored(store, judge, rows)}
    turns = [row for row in rows if row.turn and row.id not in known]
    ids = [row.place[0] for row in turns]
    wrong = {d.key: d.turn for d in store.findings.diagnoses_of(ids)}
    scores = map_reduce(store.findings.scores_of(ids), lambda score: score.trace_id)
    for row in turns:
        known[row.id] = Result(
            row,
            row,
            {
                score.dimension: score
                for score in scores.get(row.place[0], [])
                if score.judge == judge.versions.get(score.dimension) and score.level is not None
                if not score.low or at_turn([row], wrong.get(score.key) or score.turn)
            },
        )
    return [known[row.id] for row in rows if row.id in known]
