"""Commands that other programs talk to."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import ApiBase, Folder, Json, Model, print_json
from rsi_pipeline.config import load_agent


def receive(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]...", help="Default: as `rsi ui`.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 4318,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, set RSI_RECEIVER_TOKEN.")
    ] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Take OpenTelemetry spans over OTLP/HTTP, and failures from `watch`, and store them."""
    from rsi_pipeline.web import receiver
    from rsi_pipeline.workflow.session import Session

    if folders:
        agents, is_whole = list(map(load_agent, folders)), True
    else:
        from rsi_pipeline.defs.agents import agents_to_serve

        agents, faults = agents_to_serve()
        is_whole = not faults
    with ExitStack() as stack:
        sessions = [stack.enter_context(Session(agent)) for agent in agents]
        server = receiver.listen(sessions, host, port, is_whole)
        endpoints = {
            session.agent.name: f"{server.url}/{session.agent.name}" for session in sessions
        }
        if as_json:
            print_json({"url": server.url, "endpoints": endpoints})
        else:
            print("Receiving spans until you press Ctrl-C. Where the agent runs, set:")
            for endpoint in endpoints.values():
                print(f"OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}")
        sys.stdout.flush()
        server.serve()


def mcp(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Offer the loop's steps to an assistant, as an MCP server on stdin and stdout."""
    load_agent(folder, model, api_base)
    from rsi_pipeline.web.assistant import make_server

    common.pass_to_jobs(model, api_base)
    make_server(folder, model, api_base).run()
