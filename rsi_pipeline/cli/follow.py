"""Commands about what came of merged edits."""

from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.cli.common import Folder, Json, Model, print_json, print_page, warn
from rsi_pipeline.config.agent import load_agent

PICTURES = (".png", ".svg", ".pdf")


def slope(
    folder: Folder,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it in a .png, .svg or .pdf file.")
    ] = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Show quality by prompt version and by week, and what came of each merged edit."""
    from rsi_pipeline.loop.follow.slope import slope_of
    from rsi_pipeline.session import Session

    if plot and plot.suffix.lower() not in PICTURES:
        raise RsiError(f"{plot} is no picture's name. End it with one of {', '.join(PICTURES)}.")
    with Session(load_agent(folder, model)) as session:
        found = slope_of(session.agent, session.store)
    print_json(found) if as_json else print_page("slope", slope=found)
    if plot and found.weeks:
        from rsi_pipeline.loop.follow.plot import draw

        plot.write_bytes(draw(found, plot.suffix.lower()[1:]))
        say(f"Drew {plot}.")


def regressions(
    folder: Folder,
    add: Annotated[
        list[str] | None, typer.Option(metavar="TRACE_ID", help="Make this trace a case.")
    ] = None,
    retire: Annotated[
        list[str] | None, typer.Option(metavar="TRACE_ID", help="Stop checking this trace.")
    ] = None,
    dimension: Annotated[
        str | None, typer.Option(help="Add or retire on this dimension alone.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the cases that every candidate must keep, or add or retire some."""
    from rsi_pipeline.loop.validate.cases import cases_in_force, change_cases
    from rsi_pipeline.loop.validate.orphans import why_held
    from rsi_pipeline.session import Session

    with Session(load_agent(folder)) as session:
        change_cases(session.agent.rubric, session.store, add or [], retire or [], dimension)
        cases, checked = (
            session.store.cases.all(),
            [case for case, _ in cases_in_force(session.agent.rubric, session.store)],
        )
        warn(list(filter(None, [why_held(session.agent.rubric, session.store)])), [])
    print_json(cases) if as_json else print_page("cases", cases=cases, checked=checked)
