"""Commands for golden sets."""

import uuid
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Option, Typer

from rsi_pipeline._util.errors import BadFile, RsiError
from rsi_pipeline.cli.options import ApiBase, Folder, Json, Model, open_session
from rsi_pipeline.cli.output import MOST_FAILURES, show, warn
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import explain, read_text

golden = Typer(
    help="Make cases from known-good originals, and run the agent on them.", no_args_is_help=True
)
SetName = Annotated[str | None, Option("--set", metavar="NAME", help="Default: the current one.")]
Several = list[str] | None


@golden.command()
def make(folder: Folder, as_json: Json = False) -> None:
    """Check the originals, inject each violation, and freeze the set."""
    from rsi_pipeline.golden.current import make_set

    made = make_set(load_agent(folder))
    show(made, as_json, "golden_set", made=made)
    warn(*made.warnings)


@golden.command()
def coverage(folder: Folder, name: SetName = None, as_json: Json = False) -> None:
    """Name the validator's rules, and the codes in production traces, that have no case."""
    from rsi_pipeline.golden.coverage import coverage_of
    from rsi_pipeline.loop.ingest.imports import import_traces

    with open_session(folder) as session:
        warn(rows=import_traces(session.agent, session.store))
        found = coverage_of(session.agent, session.store, name)
    show(found, as_json, "golden_coverage", coverage=found)


@golden.command()
def run(
    folder: Folder,
    case: Annotated[Several, Option(metavar="ID", help="Only this case.")] = None,
    rule: Annotated[Several, Option(metavar="CODE", help="Only this rule or group.")] = None,
    split: Annotated[Several, Option(metavar="NAME", help="train, dev or heldout.")] = None,
    last_failed: Annotated[
        bool, Option("--last-failed", help="Only those that did not pass when last run.")
    ] = False,
    name: SetName = None,
    candidate: Annotated[
        str | None, Option(metavar="ID", help="Run a round's edit, not the folder's prompt.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Use no cached run or reply.")] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    min_pass: Annotated[
        float | None, Option(min=0, max=1, help="Fail under this pass rate.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Fail on a drop from this --json output.")
    ] = None,
    max_drop: Annotated[
        float, Option(min=0, max=1, help="The share of cases by which it may drop.")
    ] = 0,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Run the agent on the cases, each in a folder of its own, and grade it."""
    from rsi_pipeline.golden import results
    from rsi_pipeline.golden.runs import Choice, prompt_of, run_cases

    try:
        earlier = results.Results.model_validate_json(read_text(baseline)) if baseline else None
    except ValidationError as error:
        cause = explain(error)
        raise BadFile(f"{baseline} is not from `rsi golden run --json`: {cause}.") from error
    choice = Choice(case or (), rule or (), split or (), last_failed, name)
    with open_session(folder, model, api_base) as session:
        agent, store, scope = session.agent, session.store, uuid.uuid4().hex if fresh else ""
        # The default is the prompt in the agent's folder, because CI tests its checkout.
        prompt = prompt_of(store, candidate) if candidate else session.prompt_on_disk()
        found = run_cases(agent, store, session.judge, session.program, choice, prompt, scope)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(results.junit(found))
    show(found, as_json, "golden_results", results=found, most=MOST_FAILURES)
    is_a_gate = found.cases and (min_pass is not None or earlier)
    if is_a_gate and (why := results.objection(found, min_pass, earlier, max_drop)):
        raise RsiError(why)
