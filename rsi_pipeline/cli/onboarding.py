"""Commands that set an agent up."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.cli.common import (
    ApiBase,
    Encoding,
    Fields,
    Folder,
    Json,
    Model,
    Seed,
    encoding_of,
    fields_of,
    print_json,
    print_page,
    say_why_set_aside,
    warn,
)
from rsi_pipeline.config.agent import load_agent


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to start.")],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    sources: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="FILE...", help="Traces to draft the rubric from."),
    ] = None,
    field: Fields = None,
    encoding: Encoding = None,
    example: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="user_understanding, support_routing, hiring_assistant, doc_fixer or form_filler.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            help="For support_routing, the folder with train.csv; for doc_fixer, originals."
        ),
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Start an agent's folder: from your traces, from an example, or blank."""
    if (sources and example) or ((more or field or encoding) and not sources):
        raise RsiError("Give one DIR, and then either --from FILE... or --example NAME.")
    about: dict[str, Any] = {"folder": folder.resolve(), "example": example}
    if sources:
        from rsi_pipeline.onboarding.from_traces import adopt

        paths = [*sources, *(more or [])]
        made = adopt(folder, paths, fields_of(field), encoding_of(encoding), model, api_base)
        print_json(about | dict(made)) if as_json else print_page("draft", made=made, folder=folder)
        warn(made.warnings, made.set_aside)
    else:
        from rsi_pipeline.onboarding.starter import start

        files = start(folder, example, seed, data)
        if as_json:
            return print_json(about | {"files": files})
        tops = dict.fromkeys("".join(name.partition("/")[:2]) for name in files)
        print(f"Wrote {', '.join(tops)} in {folder}.")
        if not example:
            print("Put your prompt in prompt.md and your traces in traces/, and edit rubric.yaml.")
    if not as_json:
        quoted = shlex.quote(str(folder))
        print(f"Next: `rsi check {quoted}` for the cost, then `rsi run {quoted}`.")


def check(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Validate the files, reach each model once, and estimate calls and cost."""
    agent = load_agent(folder, model, api_base)
    from rsi_pipeline.onboarding.checkup import check_agent
    from rsi_pipeline.session import Session

    with Session(agent) as session:
        checkup = check_agent(agent, session.store, session.judge, session.program)
    print_json(checkup) if as_json else print_page("check", checkup=checkup)
    warn(checkup.warnings, checkup.set_aside)
    say_why_set_aside(checkup.set_aside)
