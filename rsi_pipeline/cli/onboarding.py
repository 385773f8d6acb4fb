"""Commands that set an agent up."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.cli import options, output
from rsi_pipeline.cli.options import (
    ApiBase,
    Encoding,
    Fields,
    Folder,
    Json,
    Model,
    Seed,
    open_session,
)
from rsi_pipeline.cli.output import show, tell, warn


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to start.")],
    more: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    sources: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE...", help="Traces to draft the rubric from."),
    ] = None,
    field: Fields = None,
    encoding: Encoding = None,
    example: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="user_understanding, event_desk, support_routing, hiring_assistant, "
            "doc_fixer or form_filler.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(help="The data set of event_desk or support_routing; for doc_fixer, originals."),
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
    quoted = shlex.quote(str(folder))
    next_step = f"Next: `rsi check {quoted}` for the cost, then `rsi run {quoted}`."
    if sources:
        from rsi_pipeline.onboarding.from_traces import adopt

        paths, fields = [*sources, *(more or [])], options.fields_of(field)
        made = adopt(folder, paths, fields, options.encoding_of(encoding), model, api_base)
        show(about | dict(made), as_json, "draft", next_step, made=made, folder=folder)
        return warn(*made.warnings, rows=made.set_aside)
    from rsi_pipeline.onboarding.starter import start

    files = start(folder, example, seed, data)
    tops = dict.fromkeys("".join(name.partition("/")[:2]) for name in files)
    blank = "Put your prompt in prompt.md and your traces in traces/, and edit rubric.yaml."
    said = f"Wrote {', '.join(tops)} in {folder}.", "" if example else blank, next_step
    tell(about | {"files": files}, as_json, *said)


def check(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Validate the files, reach each model once, and estimate calls and cost."""
    with open_session(folder, model, api_base) as session:
        from rsi_pipeline.onboarding.checkup import check_agent

        checkup = check_agent(session.agent, session.store, session.judge, session.program)
    show(checkup, as_json, "check", checkup=checkup)
    warn(*checkup.warnings, rows=checkup.set_aside)
    output.say_why_set_aside(checkup.set_aside)
