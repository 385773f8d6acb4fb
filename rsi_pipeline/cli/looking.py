"""Commands that show what is there."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import ApiBase, Folder, Json, Model, print_json, print_page, warn
from rsi_pipeline.config import load_agent
from rsi_pipeline.errors import RsiError
from rsi_pipeline.records import Trace
from rsi_pipeline.text import as_text, count, one_line

SHOWN_TRACES = 5


def issues(
    folder: Folder,
    everything: Annotated[bool, typer.Option("--all", help="List the small issues too.")] = False,
    as_json: Json = False,
) -> None:
    """Show the scorecard: the issues, ranked by the subjects that they affect."""
    from rsi_pipeline.workflow.overview import scorecard
    from rsi_pipeline.workflow.session import Session

    with Session(load_agent(folder)) as session:
        card = scorecard(session)
    most = len(card.issues) if everything else common.TOP_ISSUES
    print_json(card) if as_json else print_page("scorecard", card=card, most=most)


def inspect(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Trace files or folders.")],
    as_json: Json = False,
) -> None:
    """Show how trace files are read. Needs no agent, store or model."""
    from rsi_pipeline.ingest.files import files_in, read_files

    traces, bad_rows = read_files([path for given in files for path in files_in(given)])
    if bad_rows and not traces:
        first = str(bad_rows[0]).rstrip(".")
        raise RsiError(f"No row could be read. The first fault of {len(bad_rows):,}: {first}.")
    warn([], bad_rows, most=None)
    if as_json:
        return print_json([_with_tool_calls(trace) for trace in traces])
    for trace in traces[:SHOWN_TRACES]:
        print(one_line(trace.id))
        shown = trace.model_dump(mode="json", exclude={"id", "steps"}, exclude_none=True)
        shown |= {"tools": [call.name for call in trace.tool_calls]} if trace.tool_calls else {}
        for name, value in shown.items():
            print(f"  {name:<15}{one_line(as_text(value), 82)}")
    subjects = count(len({trace.subject for trace in traces}), "subject")
    print(f"{count(len(traces), 'trace')} of {subjects}; {count(len(bad_rows), 'row')} set aside.")
    if len(traces) > SHOWN_TRACES:
        print(f"The first {SHOWN_TRACES} are shown; --json gives them all.")


def _with_tool_calls(trace: Trace) -> dict[str, Any]:
    calls = [call.model_dump(exclude={"kind"}) for call in trace.tool_calls]
    return trace.model_dump() | {"tool_calls": calls}


def ui(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Default: the agents here, and those that ran."),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Serve Dagster's UI on loopback, with the daemon that runs the schedules."""
    from rsi_pipeline.defs.agents import find_agents
    from rsi_pipeline.defs.launch import dagster_home

    if folders:
        os.environ["RSI_AGENTS"] = os.pathsep.join(str(folder.resolve()) for folder in folders)
    agents, faults = find_agents()
    warn([f"This agent will not run: {one_line(fault, 1000)}" for fault in faults], [])
    if not (names := [agent.name for agent in agents]):
        raise RsiError("No agent was found here. Name its folder: rsi ui DIR.")
    common.pass_to_jobs(model, api_base)
    url, home = f"http://127.0.0.1:{port}", dagster_home()
    if as_json:
        print_json({"url": url, "agents": names})
    else:
        print(f"Serving {', '.join(names)} at {url}. Schedules run until you press Ctrl-C.")
    sys.stdout.flush()
    os.dup2(2, 1)  # Dagster logs to stdout
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", "rsi_pipeline.definitions"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    # A shell starts background jobs with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, os.environ | {"DAGSTER_HOME": str(home)})
