"""The table, the comparison with the target, and the plot."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.optimizer.arms import Arm, Outcome

ARMS = {
    "First prompt": "first",
    "With the rubric": "control",
    "Stock GEPA": "stock",
    "Ours": "ours",
}


def gains(first: Arm, arm: Arm) -> list[float]:
    """In points, for each test row that both have scored."""
    pairs = zip(first.test, arm.test, strict=True)
    return [100 * (new - old) for old, new in pairs if old is not None and new is not None]


def interval(differences: list[float]) -> tuple[float, float]:
    if len(set(differences)) < 2:
        return fmean(differences), fmean(differences)
    found = stats.bootstrap([differences], np.mean, method="percentile", rng=0)
    return found.confidence_interval


def page(outcomes: list[Outcome]) -> str:
    tasks = _by_task(outcomes)
    return "\n\n".join("\n".join(_section(name, runs)) for name, runs in tasks.items()) + "\n"


def _by_task(outcomes: list[Outcome]) -> dict[str, list[Outcome]]:
    return {o.task: [other for other in outcomes if other.task == o.task] for o in outcomes}


def _measured(run: Outcome) -> dict[str, Callable[[Outcome], Arm]]:
    return {name: attrgetter(arm) for name, arm in ARMS.items() if getattr(run, arm)}


def _section(task: str, runs: list[Outcome]) -> Iterator[str]:
    yield f"### {task}, with a budget of {runs[0].budget:,} tokens\n"
    yield "| Seed | Arm | Test | Gain (95% interval) | Dev gain | Tokens | Characters | Gate |"
    yield "|---|---|--:|---|--:|--:|--:|---|"
    groups = {str(run.seed): [run] for run in runs} | ({"Mean": runs} if runs[1:] else {})
    for seed, group in groups.items():
        for name, pick in _measured(runs[0]).items():
            cells = [seed, name, *_figures(group, pick), _gate(group) if name == "Ours" else ""]
            yield f"| {' | '.join(cells)} |"
    yield f"\n{_judgment(runs)} {_rows(runs)}"


def _rows(runs: list[Outcome]) -> str:
    scores = [value for run in runs for value in run.first.test]
    lost = f", less {scores.count(None)} that an outage left unscored" if None in scores else ""
    return f"The test has {len(scores)} rows in all{lost}."


def _figures(runs: list[Outcome], pick: Callable[[Outcome], Arm]) -> list[str]:
    arms = [pick(run) for run in runs]
    score = fmean(fmean(value for value in arm.test if value is not None) for arm in arms)
    length = f"{fmean(len(arm.prompt) for arm in arms):,.0f}"
    if arms[0] is runs[0].first:
        return [f"{score * 100:.1f}", "", "", "", length]
    pooled = [gain for run in runs for gain in gains(run.first, pick(run))]
    low, high = interval(pooled)
    return [
        f"{score * 100:.1f}",
        f"{fmean(pooled):+.1f} ({low:+.1f} to {high:+.1f})",
        "" if arms[0] is runs[0].control else f"{fmean(arm.dev_gain for arm in arms) * 100:+.1f}",
        f"{fmean(arm.tokens for arm in arms):,.0f}",
        length,
    ]


def _gate(runs: list[Outcome]) -> str:
    accepted = sum(run.verdict == "accepted" for run in runs)
    verdict = f"{accepted} of {len(runs)} accepted" if runs[1:] else runs[0].verdict
    return f"{verdict}, {fmean(run.gate_tokens for run in runs):,.0f} tokens"


def _judgment(runs: list[Outcome]) -> str:
    ours = [fmean(gains(run.first, run.ours)) for run in runs]
    shipped = [g if run.verdict == "accepted" else 0 for g, run in zip(ours, runs, strict=True)]
    said = (
        f"L2 and labelling took {fmean(run.diagnosis_tokens for run in runs):,.0f} of our tokens. "
        f"Counting only what the gate accepted, ours gains {fmean(shipped):+.1f}, and "
        f"{'a' if min(shipped) < 0 else 'no'} shipped prompt is worse than the first."
    )
    if not (both := [(run, run.stock) for run in runs if run.stock]):
        return said
    gain, theirs = fmean(ours), fmean(fmean(gains(run.first, stock)) for run, stock in both)
    share = sum(run.ours.tokens for run in runs) / max(sum(stock.tokens for _, stock in both), 1)
    met = gain > 0 and ((gain >= 1.5 * theirs and share <= 1) or (gain >= theirs and share <= 0.5))
    ahead = ", ".join(f"{fmean(gains(stock, run.ours)):+.1f}" for run, stock in both)
    return (
        f"Ours gains {gain:+.1f} and stock GEPA {theirs:+.1f}, for {share:.0%} of its tokens: "
        f"the target is {'met' if met else 'missed'}. Seed by seed, the difference is {ahead}. "
        + said
    )


def plot(outcomes: list[Outcome], path: Path) -> None:
    tasks = _by_task(outcomes)
    figure = Figure(figsize=(4.5 * len(tasks), 3.6), layout="constrained")
    for axes, (task, runs) in zip(
        figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True
    ):
        for name, marker in (("Stock GEPA", "s"), ("Ours", "o")):
            if not (pick := _measured(runs[0]).get(name)):
                continue
            arms = [(run.first, pick(run)) for run in runs]
            means = np.array([fmean(gains(*pair)) for pair in arms])
            ends = np.array([interval(gains(*pair)) for pair in arms])
            tokens = [arm.tokens / 1000 for _, arm in arms]
            axes.errorbar(tokens, means, abs(ends.T - means), fmt=marker, capsize=3, label=name)
        axes.axhline(0, color="grey", linewidth=1, label="First prompt")
        axes.set(xlabel="Thousands of tokens", ylabel="Gain on the test, in points")
        axes.set_title(task, parse_math=False)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)
