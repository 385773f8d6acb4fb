"""The first lines of a weekly asset's page: what it found, and a plot over the weeks."""

from collections.abc import Mapping
from datetime import date

import dagster as dg

from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.core.markdown import NUMBERS
from rsi_pipeline.core.records import WeekSummary
from rsi_pipeline.defs.display import Metadata, inline_image
from rsi_pipeline.loop.diagnose.scorecard import Scorecard


def traces(weeks: list[WeekSummary], set_aside: int) -> Metadata:
    found, rows = f"{count(weeks[-1].traces, 'trace')}.", count(set_aside, "row")
    found += f" Set aside in all files: {rows}." * bool(set_aside)
    return _opening(weeks, found, "Traces", {week.week: week.traces for week in weeks})


def scores(weeks: list[WeekSummary]) -> Metadata:
    now = weeks[-1]
    quality = f"Quality is {NUMBERS['quality'](now)} (95% interval {NUMBERS['span'](now.interval)})"
    found = f"{quality}, with {count(now.low, 'low score')}." if now.scored else _status(now)
    if now.picked:
        found += (
            f" Of {now.picked:,} more traces that the screen picked, {now.picked_low:,} are low."
        )
    scored = {week.week: 100 * week.quality for week in weeks if week.quality is not None}
    return _opening(weeks, found, "Quality out of 100", scored)


def diagnoses(weeks: list[WeekSummary], causes: Mapping[str, int]) -> Metadata:
    now = weeks[-1]
    found = f"L2 found the cause of {now.diagnosed:,} of {count(now.low, 'low score')}."
    found += " That is without the screen's picks." * bool(now.picked)
    found += f" It gave no usable answer for {now.l2_failed:,}." * bool(now.l2_failed)
    found += f" Held out, and so not read: {now.heldout_low:,}." * bool(now.heldout_low)
    if named := [cause for cause in causes if cause != "undiagnosed"]:
        found += f" The commonest cause is {max(named, key=causes.__getitem__)}."
    shown = {week.week: week.diagnosed for week in weeks}
    return _opening(weeks, found if now.low else _status(now), "Diagnoses", shown)


def issues(weeks: list[WeekSummary], card: Scorecard) -> Metadata:
    if not card.issues:
        return _opening(weeks, _status(weeks[-1]), "Issues", {w.week: w.issues for w in weeks})
    top = card.issues[0]
    size = count(top.subjects, "subject") + f" and {top.screened:,} screened" * bool(top.screened)
    found = f"{count(len(card.issues), 'issue')}. The largest, with {size}"
    return _opening(
        weeks, f"{found}: {one_line(top.title)}", "Issues", {w.week: w.issues for w in weeks}
    )


def _status(week: WeekSummary) -> str:
    return f"{week.status.capitalize()}."


def _opening(
    weeks: list[WeekSummary], found: str, title: str, by_week: Mapping[date, float]
) -> Metadata:
    found = f"Week of {weeks[-1].week}: {found}"
    if len(by_week) < 2:
        return {"found": found}
    from rsi_pipeline.web import plots

    picture = inline_image(title, plots.by_week(title, by_week))
    return {"found": found, "by week": dg.MetadataValue.md(picture)}
