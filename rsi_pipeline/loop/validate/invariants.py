"""Checks the invariants: the dimensions that an edit must never break, whatever it gains."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import Case, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.validate.cases import check_cases
from rsi_pipeline.loop.validate.fidelity import beyond_chance
from rsi_pipeline.runners.rollout import Version, roll_out

Outcome = tuple[bool | None, bool | None]  # whether the baseline and the edit pass, if scored


@dataclass(frozen=True)
class Checked:
    cases: Counter[str] = field(default_factory=Counter)
    broken: list[Case] = field(default_factory=list)
    unscored: list[Case] = field(default_factory=list)
    noisy: set[str] = field(default_factory=set)  # the baseline fails these too, by chance


def check(
    judge: Judge,
    baseline: Version,
    edited: Version,
    pages: Iterable[Sequence[Trace]],
    most: int,
    scope: str,
    *,
    strict: bool = False,
) -> Checked:
    """A case is broken if, on repeated runs, the baseline passes and the edited prompt fails.

    With `strict`, one failure is enough, unless the baseline fails about as often. The gate alone
    would miss rare failures, since it stops early. `pages` are in random order.
    """

    def passes(version: Version, rule: Dimension, trace: Trace) -> bool | None:
        if not (rollout := roll_out(*version, trace, scope)):
            return None
        if rule.component and rollout.parts and not (rollout.error or rule.has_run(rollout)):
            return True
        score = judge.score(rollout, rule, f"{scope} {trace.id}")
        if trace.turn and not score.applies:
            return True
        return None if score.level is None else not score.low

    def outcome(rule: Dimension, trace: Trace, both: bool = False) -> Outcome:
        """Unless `both`, the baseline is not run where the edit passes."""
        after = passes(edited, rule, trace)
        return (True if after and not both else passes(baseline, rule, trace)), after

    rules = [dimension for dimension in judge.rubric.dimensions if dimension.invariant]
    found, outcomes = Checked(), {rule.name: dict[Case, Outcome]() for rule in rules}
    for page in pages:
        if all(found.cases[rule.name] >= most for rule in rules):
            break
        for rule in rules:
            due = [t for t in page if rule.applies(t)]
            due = due[: most - found.cases[rule.name]]
            found.cases[rule.name] += len(due)
            seen = judge.gateway.map(partial(outcome, rule), due, "Invariants")
            slips = [
                (Case.of(trace, rule.name), trace)
                for trace, each in zip(due, seen, strict=True)
                if each == (True, False)
            ]
            found.broken.extend(check_cases(judge, baseline, edited, slips, scope).broken)
            if strict and slips and not found.broken:
                of_both = partial(outcome, rule, both=True)
                seen = judge.gateway.map(of_both, due, "Invariants, as they are today")
            outcomes[rule.name] |= {
                Case.of(t, rule.name): each for t, each in zip(due, seen, strict=True)
            }
    if strict and not found.broken:
        for name, own in outcomes.items():
            _weigh(found, name, own)
    return found


def _weigh(found: Checked, name: str, outcomes: dict[Case, Outcome]) -> None:
    def cases(*wanted: Outcome) -> list[Case]:
        return [case for case, each in outcomes.items() if each in wanted]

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
