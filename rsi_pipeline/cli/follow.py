"""Commands about what came of merged edits."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.cli.options import Folder, Json, Model, open_session
from rsi_pipeline.cli.output import show, warn

PICTURES = (".png", ".svg", ".pdf")


def slope(
    folder: Folder,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it in a .png, .svg or .pdf file.")
    ] = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Show quality by prompt version and by week, and what came of each merged edit."""
    from rsi_pipeline.loop.follow.slope import slope_of

    if plot and plot.suffix.lower() not in PICTURES:
        raise RsiError(f"{plot} is no picture's name. End it with one of {', '.join(PICTURES)}.")
    with open_session(folder, model) as session:
        found = slope_of(session.agent, session.store)
    show(found, as_json, "slope", slope=found)
    if plot and found.weeks:
        from rsi_pipeline.web import plots

        plot.write_bytes(plots.quality(found, plot.suffix.lower()[1:]))
        say(f"Drew {plot}.")


def regressions(
    folder: Folder,
    add: Annotated[
        list[str] | None, Option(metavar="TRACE_ID", help="Make this trace a case.")
    ] = None,
    retire: Annotated[
        list[str] | None, Option(metavar="TRACE_ID", help="Stop checking this trace.")
    ] = None,
    dimension: Annotated[str | None, Option(help="Add or retire on this dimension alone.")] = None,
    as_json: Json = False,
) -> None:
    """List the cases that every candidate must keep, or add or retire some."""
    from rsi_pipeline.loop.validate.cases import cases_in_force, change_cases
    from rsi_pipeline.loop.validate.orphans import why_held

    with open_session(folder) as session:
        rubric, store = session.agent.rubric, session.store
        change_cases(rubric, store, add or [], retire or [], dimension)
        cases, checked = store.cases.all(), [case for case, _ in cases_in_force(rubric, store)]
        warn(why_held(rubric, store))
    show(cases, as_json, "cases", cases=cases, checked=checked)
