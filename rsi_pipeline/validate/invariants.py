"""Dimensions that no gain makes up for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.parts import has_run
from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.records import Case, Trace
from rsi_pipeline.runners.rollout import Runner, roll_out
from rsi_pipeline.subjects import lottery


@dataclass(frozen=True)
class Checked:
    cases: Counter[str]
    broken: list[Case]
    unscored: list[Case]


def check(
    runner: Runner,
    judge: Judge,
    prompts: tuple[str, str],
    traces: Sequence[Trace],
    most: int,
    scope: str,
) -> Checked:
    """Broken is where the edited prompt fails and the baseline passes. Once is enough.

    The gate alone would not do: it stops early, and draws only the cases that the edit aims at.
    """
    drawn = sorted(traces, key=lambda trace: lottery("invariant", trace.id))
    due = [
        (dimension, trace)
        for dimension in judge.rubric.dimensions
        if dimension.invariant
        for trace in [trace for trace in drawn if applies(dimension, trace)][:most]
    ]

    def passes(prompt: str, number: int) -> bool | None:
        dimension, trace = due[number]
        if not (rollout := roll_out(runner, prompt, trace, scope)):
            return None
        if dimension.component and rollout.parts and not has_run(dimension, rollout):
            return True
        score = judge.score(rollout, dimension, f"{scope} {trace.id}")
        return None if score.level is None else not score.low

    def holds(number: int) -> bool | None:
        if (after := passes(prompts[1], number)) or (before := passes(prompts[0], number)) is False:
            return True
        return False if before and after is False else None

    held = judge.gateway.map(holds, range(len(due)), "Invariants")
    cases = [Case(trace_id=trace.id, dimension=dimension.name) for dimension, trace in due]
    return Checked(
        Counter(case.dimension for case in cases),
        broken=[case for case, kept in zip(cases, held, strict=True) if kept is False],
        unscored=[case for case, kept in zip(cases, held, strict=True) if kept is None],
    )
