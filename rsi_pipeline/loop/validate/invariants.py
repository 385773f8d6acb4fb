"""Dimensions that no gain makes up for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import Case, Trace
from rsi_pipeline.loop.judge.checks import applies
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.parts import has_run
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.validate import regressions
from rsi_pipeline.loop.validate.fidelity import beyond_chance
from rsi_pipeline.runners.rollout import Runner, roll_out


@dataclass(frozen=True)
class Checked:
    cases: Counter[str] = field(default_factory=Counter)
    broken: list[Case] = field(default_factory=list)
    unscored: list[Case] = field(default_factory=list)
    noisy: set[str] = field(default_factory=set)  # today's prompt slips on these too, by chance


def check(
    runner: Runner,
    judge: Judge,
    prompts: tuple[str, str],
    pages: Iterable[Sequence[Trace]],
    most: int,
    scope: str,
    *,
    strict: bool = False,
) -> Checked:
    """Broken is where the edited prompt fails and the baseline passes, again and again.

    With `strict`, once is enough, unless the baseline slips about as often. The gate alone would
    not do, since it stops early. `pages` are in an order drawn by lot.
    """
    found, outcomes = Checked(), dict[tuple[str, str], tuple[bool | None, bool | None]]()
    rules = [dimension for dimension in judge.rubric.dimensions if dimension.invariant]
    for page in pages:
        if all(found.cases[rule.name] >= most for rule in rules):
            break
        for rule in rules:
            due = [t for t in page if applies(rule, t) and t.can_be_rerun]
            due = due[: most - found.cases[rule.name]]
            found.cases[rule.name] += len(due)
            one = partial(_outcome, runner, judge, prompts, rule, scope)
            seen = judge.gateway.map(partial(one, False), due, "Invariants")
            slips = [
                (Case(trace_id=trace.id, dimension=rule.name), trace)
                for trace, outcome in zip(due, seen, strict=True)
                if outcome == (True, False)
            ]
            found.broken.extend(regressions.check(runner, judge, *prompts, slips, scope).broken)
            if strict and slips and not found.broken:
                seen = judge.gateway.map(partial(one, True), due, "Invariants, as they are today")
            outcomes |= {(rule.name, t.id): each for t, each in zip(due, seen, strict=True)}
    for rule in rules if strict and not found.broken else ():
        _weigh(found, rule.name, {n: each for (d, n), each in outcomes.items() if d == rule.name})
    return found


def _weigh(found: Checked, name: str, outcomes: dict[str, tuple[bool | None, bool | None]]) -> None:
    def cases(*wanted: tuple[bool | None, bool | None]) -> list[Case]:
        return [Case(trace_id=n, dimension=name) for n, each in outcomes.items() if each in wanted]

    worse, better = cases((True, False)), cases((False, True))
    is_more = len(worse) > len(better) and beyond_chance([1] * len(worse) + [-1] * len(better), 0.1)
    if worse and (is_more or not better):
        found.broken.extend(worse)
    elif worse:
        found.noisy.add(name)
    # An input that is refused under both prompts says nothing against the edit.
    neither = cases((None, None))
    found.unscored.extend(neither * (len(neither) > MOST_UNSCORED * len(outcomes)))
    found.unscored.extend(cases((True, None), (None, False)))


def _outcome(
    runner: Runner,
    judge: Judge,
    prompts: tuple[str, str],
    rule: Dimension,
    scope: str,
    both: bool,
    trace: Trace,
) -> tuple[bool | None, bool | None]:
    """Whether the baseline passes, and the edit. Unless `both`, a pass of the edit's is enough."""

    def passes(prompt: str) -> bool | None:
        if not (rollout := roll_out(runner, prompt, trace, scope)):
            return None
        if rule.component and rollout.parts and not (rollout.error or has_run(rule, rollout)):
            return True
        score = judge.score(rollout, rule, f"{scope} {trace.id}")
        return None if score.level is None else not score.low

    after = passes(prompts[1])
    return (True if after and not both else passes(prompts[0])), after
