"""Commands for golden sets."""

import uuid
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from rsi_pipeline._util.errors import BadFile, RsiError
from rsi_pipeline.cli.common import (
    MOST_FAILURES,
    ApiBase,
    Folder,
    Json,
    Model,
    print_json,
    print_page,
    warn,
)
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import explain, read_text

golden = typer.Typer(
    help="Make cases from known-good originals, and run the agent on them.", no_args_is_help=True
)
SetName = Annotated[
    str | None, typer.Option("--set", metavar="NAME", help="Default: the current one.")
]
Several = list[str] | None


@golden.command()
def make(folder: Folder, as_json: Json = False) -> None:
    """Check the originals, inject each violation, and freeze the set."""
    from rsi_pipeline.golden.current import make_set

    made = make_set(load_agent(folder))
    print_json(made) if as_json else print_page("golden_set", made=made)
    warn(made.warnings, [])


@golden.command()
def coverage(folder: Folder, name: SetName = None, as_json: Json = False) -> None:
    """Name the validator's rules, and the codes in production traces, that have no case."""
    from rsi_pipeline.golden.current import coverage_of
    from rsi_pipeline.loop.ingest.imports import import_traces
    from rsi_pipeline.session import Session

    with Session(load_agent(folder)) as session:
        warn([], import_traces(session.agent, session.store))
        found = coverage_of(session.agent, session.store, name)
    print_json(found) if as_json else print_page("golden_coverage", coverage=found)


@golden.command()
def run(
    folder: Folder,
    case: Annotated[Several, typer.Option(metavar="ID", help="Only this case.")] = None,
    rule: Annotated[Several, typer.Option(metavar="CODE", help="Only this rule or group.")] = None,
    split: Annotated[Several, typer.Option(metavar="NAME", help="train, dev or heldout.")] = None,
    last_failed: Annotated[
        bool, typer.Option("--last-failed", help="Only those that did not pass when last run.")
    ] = False,
    name: SetName = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="ID", help="Run a round's edit, not the folder's prompt.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Use no cached run or reply.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    min_pass: Annotated[
        float | None, typer.Option(min=0, max=1, help="Fail under this pass rate.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail on a drop from this --json output.")
    ] = None,
    max_drop: Annotated[
        float, typer.Option(min=0, max=1, help="The share of cases by which it may drop.")
    ] = 0,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Run the agent on the cases, each in a folder of its own, and grade it."""
    from rsi_pipeline.golden import results
    from rsi_pipeline.golden.runs import Choice, prompt_of, run_cases
    from rsi_pipeline.session import Session

    try:
        earlier = results.Results.model_validate_json(read_text(baseline)) if baseline else None
    except ValidationError as error:
        raise BadFile(
            f"{baseline} is not from `rsi golden run --json`: {explain(error)}."
        ) from error
    choice = Choice(case or (), rule or (), split or (), last_failed)
    with Session(load_agent(folder, model, api_base)) as session:
        # By default the prompt in the agent's folder, since CI tests its checkout.
        prompt = prompt_of(session.store, candidate) if candidate else session.prompt_on_disk()
        found = run_cases(
            session.agent,
            session.store,
            session.judge,
            session.program,
            choice,
            prompt,
            name=name,
            scope=uuid.uuid4().hex * fresh,
        )
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(results.junit(found))
    print_json(found) if as_json else print_page(
        "golden_results", results=found, most=MOST_FAILURES
    )
    is_a_gate = found.cases and (min_pass is not None or earlier)
    if is_a_gate and (why := results.objection(found, min_pass, earlier, max_drop)):
        raise RsiError(why)
