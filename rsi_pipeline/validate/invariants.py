"""Dimensions that no gain makes up for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.parts import has_run
from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.records import Case, Trace
from rsi_pipeline.rubric import Dimension
from rsi_pipeline.runners.rollout import Runner, roll_out


@dataclass(frozen=True)
class Checked:
    cases: Counter[str]
    broken: list[Case]
    unscored: list[Case]


def check(
    runner: Runner,
    judge: Judge,
    prompts: tuple[str, str],
    pages: Iterable[Sequence[Trace]],
    most: int,
    scope: str,
) -> Checked:
    """Broken is where the edited prompt fails and the baseline passes. Once is enough.

    The gate alone would not do: it stops early, and draws only the cases that the edit aims at.
    `pages` are in an order drawn by lot.
    """
    found = Checked(Counter(), [], [])
    rules = [dimension for dimension in judge.rubric.dimensions if dimension.invariant]
    for page in pages:
        if all(found.cases[rule.name] >= most for rule in rules):
            break
        usable = [trace for trace in page if not trace.is_conversation]
        due = [
            (rule, trace)
            for rule in rules
            for trace in [t for t in usable if applies(rule, t)][: most - found.cases[rule.name]]
        ]
        for (rule, trace), kept in zip(due, _hold(runner, judge, prompts, due, scope), strict=True):
            found.cases[rule.name] += 1
            if not kept:
                case = Case(trace_id=trace.id, dimension=rule.name)
                (found.unscored if kept is None else found.broken).append(case)
    return found


def _hold(
    runner: Runner,
    judge: Judge,
    prompts: tuple[str, str],
    due: list[tuple[Dimension, Trace]],
    scope: str,
) -> list[bool | None]:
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

    return judge.gateway.map(holds, range(len(due)), "Invariants")
