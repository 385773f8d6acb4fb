"""Draws the slope, a verdict's evidence, and a judge's agreement with people."""

import io
from collections.abc import Mapping
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.records import Trial, Verdict
from rsi_pipeline.loop.follow.slope import Slope
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.verdicts import tested_gain
from rsi_pipeline.reviews.measures import Interval
from rsi_pipeline.reviews.study import Agreement

BLUE, GREY, RED = "#1f5fbf", "#667085", "#b42318"
STATUS_COLOURS = {"calibrated": BLUE, "flagged": RED, "uncalibrated": GREY, "code": GREY}
MOST_LOOKS, MOST_LEVELS, MOST_TICKS = 25, 12, 4
MOST_VERSIONS = 10  # the colours that can be told apart
Span = tuple[float, float, float, str]  # an estimate, its two bounds, and a colour


def quality(slope: Slope, kind: str) -> bytes:
    """A band for each prompt version's weeks, a point for each week, and a line for each merge."""
    figure = Figure(figsize=(5.6, 4), layout="constrained")
    axes = figure.subplots()
    for number, version in enumerate(slope.versions[-MOST_VERSIONS:]):
        # A version's label comes from a trace, and a dollar sign would start a formula.
        label = "Prompt " + one_line(version.name, 24).replace("$", r"\$")
        colour = f"C{number}"
        starts = _days(version.live_weeks, -3.5)  # a week's point stands at its middle
        levels, ends = [version.quality * 100] * len(starts), [start + 7 for start in starts]
        axes.hlines(levels, starts, ends, colors=colour, label=label)
        band = version.low * 100, (version.high - version.low) * 100
        axes.broken_barh([(s, 7) for s in starts], band, facecolors=colour, alpha=0.15)
    for is_revert, name, colour in ((False, "Merge", GREY), (True, "Revert", RED)):
        days = [merge.day for merge in slope.merges if merge.is_revert == is_revert]
        for number, day in enumerate(_days(days, -3.5)):
            axes.axvline(day, color=colour, linestyle="--", label=None if number else name)
    weeks = slope.weeks
    axes.errorbar(
        _days([week.first_week for week in weeks]),
        [week.quality * 100 for week in weeks],
        [[(w.quality - w.low) * 100 for w in weeks], [(w.high - w.quality) * 100 for w in weeks]],
        fmt="o",
        color="black",
        capsize=3,
        label="Week",
    )
    ticks = [week.first_week for week in weeks[:: len(weeks) // MOST_TICKS + 1]]
    axes.set_xticks(_days(ticks), map(str, ticks), fontsize="small")
    axes.set(title=f"{slope.agent}: quality, with 95% intervals", ylabel="Quality out of 100")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return _picture(figure, kind)


def by_week(title: str, values: Mapping[date, float]) -> bytes:
    figure = Figure(figsize=(6, 2), layout="constrained")
    axes, ticks = figure.subplots(), list(values)[:: len(values) // 5 + 1]
    axes.bar(_days(list(values)), list(values.values()), width=5, color=BLUE)
    axes.set_xticks(_days(ticks), map(str, ticks), fontsize="small")
    axes.set(title=f"{title}, by week")
    return _picture(figure, "png")


def evidence(trial: Trial, verdict: Verdict) -> bytes:
    figure = _figure(len(verdict.dimensions))
    changes, *growth = figure.subplots(1, 2 if trial.pairs else 1, squeeze=False)[0]
    aim = trial.candidate.aim
    spans = {
        name: (c.mean * 100, c.low * 100, c.high * 100, BLUE if name in aim else GREY)
        for name, c in verdict.dimensions.items()
    }
    _intervals(changes, spans)
    changes.axvline(0, color="black", linewidth=0.8)
    label = f"Points, with {trial.candidate.confidence} intervals"
    changes.set(title="Change by dimension (the aim in blue)", xlabel=label)
    for axes in growth:
        _growth(axes, trial, verdict.pairs_used)
    return _picture(figure)


def agreement(found: Agreement) -> bytes:
    kappas = {
        name: (d.kappa, *_bounds(d.kappa, d.intervals.get("kappa")), STATUS_COLOURS[d.status])
        for name, d in found.by_dimension.items()
        if d.kappa is not None
    }
    figure = _figure(len(kappas))
    by_dimension, by_score, confusion = figure.subplots(1, 3)
    _intervals(by_dimension, kappas)
    by_dimension.axvline(found.min_kappa, color=RED, linestyle=":", linewidth=1)
    by_dimension.set(title="By dimension", xlabel="Weighted kappa, and its floor")
    by_dimension.set_xlim(min(by_dimension.get_xlim()[0], -0.05), 1.05)
    exact = {
        score: (m.exact, *_bounds(m.exact, m.intervals.get("exact")), BLUE)
        for score, m in found.by_score.items()
        if m.exact is not None
    }
    _intervals(by_score, exact)
    by_score.set(title="By the judge's score", xlabel="Exact agreement", xlim=(-0.05, 1.05))
    by_score.xaxis.set_major_formatter("{x:.0%}")
    _confusion(confusion, found)
    return _picture(figure)


def _days(dates: list[date], shift: float = 0) -> list[float]:
    return [float(date2num(day)) + shift for day in dates]


def _bounds(estimate: float, interval: Interval | None) -> tuple[float, float]:
    return (interval.low, interval.high) if interval else (estimate, estimate)


def _intervals(axes: Axes, spans: Mapping[str, Span]) -> None:
    for row, (estimate, low, high, colour) in enumerate(spans.values()):
        axes.plot([low, high], [row, row], color=colour, linewidth=2)
        axes.plot(estimate, row, "o", color=colour)
    axes.set_yticks(range(len(spans)), list(spans))
    axes.set_ylim(max(len(spans), 1) - 0.5, -0.5)


def _growth(axes: Axes, trial: Trial, used: int) -> None:
    seen, looks = Differences(), []
    for pair in (pair for pair in trial.pairs if not pair.only_for):
        if (gain := tested_gain(pair, trial.candidate)) is not None and len(seen) < used:
            seen.add(gain)
            if (used - len(seen)) % (used // MOST_LOOKS + 1) == 0:
                looks.append((len(seen), seen.mean, *seen.bounds(trial.candidate.alpha)))
    subjects, *lines = np.array(looks).reshape(-1, 4).T
    mean, low, high = (line * 100 for line in lines)
    axes.fill_between(subjects, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(subjects, mean, color=BLUE)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title="The gain as evidence came in", xlabel="Held-out subjects", ylabel="Points")


def _confusion(axes: Axes, found: Agreement) -> None:
    table, names = np.array(found.table()), [f"{level:g}" for level in found.levels]
    axes.imshow(table, cmap="Blues", vmin=0, vmax=table.max() * 1.8)
    if len(names) <= MOST_LEVELS:
        axes.set_xticks(range(len(names)), names)
        axes.set_yticks(range(len(names)), names)
        for (row, column), number in np.ndenumerate(table):
            axes.text(column, row, str(number), ha="center", va="center")
    axes.set(title="Reviews", xlabel="People's score", ylabel="The judge's score")


def _figure(rows: int) -> Figure:
    return Figure(figsize=(10, max(3, 1.2 + 0.28 * rows)), layout="constrained")


def _picture(figure: Figure, kind: str = "svg") -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := io.BytesIO(), format=kind, dpi=100)
    return picture.getvalue()
