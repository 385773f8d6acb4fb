"""Commands that set an agent up."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline.cli.common import ApiBase, Folder, Json, Model, Seed, print_json, print_page, warn
from rsi_pipeline.config import load_agent


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to start.")],
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="user_understanding or support_routing.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="For support_routing: the folder with train.csv.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Start an agent's folder, blank or from an example."""
    from rsi_pipeline.workflow.starting import start

    files = start(folder, example, seed, data)
    if as_json:
        return print_json({"folder": folder.resolve(), "example": example, "files": files})
    print(f"Wrote {', '.join(files)} in {folder}.")
    if not example:
        print("Put your prompt in prompt.md and your traces in traces/, and edit rubric.yaml.")
    quoted = shlex.quote(str(folder))
    print(f"Next: `rsi check {quoted}` for the cost, then `rsi run {quoted}`.")


def check(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Validate the files, reach each model once, and estimate calls and cost."""
    agent = load_agent(folder, model, api_base)
    from rsi_pipeline.workflow import checking
    from rsi_pipeline.workflow.session import Session

    with Session(agent) as session:
        checkup = checking.check(session)
    print_json(checkup) if as_json else print_page("check", checkup=checkup)
    warn(checkup.warnings, checkup.set_aside)
