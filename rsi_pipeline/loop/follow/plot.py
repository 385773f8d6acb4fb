"""Draws the slope."""

import io
from datetime import date

from matplotlib.dates import date2num
from matplotlib.figure import Figure

from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop.follow.slope import Slope

MOST_VERSIONS = 10  # the colours that can be told apart
MOST_TICKS = 8


def draw(slope: Slope, kind: str = "png") -> bytes:
    """A band for each prompt version, and a point for each week."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, version in enumerate(slope.versions[-MOST_VERSIONS:]):
        span = _days([version.first_week, version.last_week + WEEK], -3.5)
        # A version's label comes from a trace, and a dollar sign would start a formula.
        label = "Prompt " + one_line(version.name, 24).replace("$", r"\$")
        colour = f"C{number}"
        axes.plot(span, [version.quality * 100] * 2, color=colour, label=label)
        axes.fill_between(span, version.low * 100, version.high * 100, color=colour, alpha=0.15)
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
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(picture := io.BytesIO(), format=kind, dpi=100)
    return picture.getvalue()


def _days(dates: list[date], shift: float = 0) -> list[float]:
    return [float(date2num(day)) + shift for day in dates]
