"""Commands that serve people and their assistants."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.cli import options
from rsi_pipeline.cli.options import ApiBase, Folder, Json, Model, open_session
from rsi_pipeline.cli.output import tell
from rsi_pipeline.config.agent import load_agent


def report(
    folder: Folder,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE")] = Path("report.html"),
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Write the scorecard, the slope, the proposals and agreement as one HTML file."""
    from rsi_pipeline.web.report import report_of

    if out.exists() and out.suffix.lower() not in (".html", ".htm"):
        raise RsiError(f"{out} is there already, and is no report. Name another file.")
    with open_session(folder, model) as session:
        out.write_text(report_of(session.agent, session.store), "utf-8")
    said = f"Wrote {out}. It works offline, and holds text from users' traces."
    tell({"agent": session.agent.name, "path": out.resolve()}, as_json, said)


def ui(
    folders: Annotated[
        list[Path] | None,
        Argument(metavar="[DIR]...", help="Default: the agents here, and those that ran."),
    ] = None,
    port: Annotated[int, Option(min=1, max=65535, help="Dagster's.")] = 3000,
    pages_port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the next one, if it is free.")
    ] = None,
    host: Annotated[
        str, Option(help="Where the pages listen. Beyond loopback, set RSI_UI_TOKEN.")
    ] = "127.0.0.1",
    pages_only: Annotated[
        bool, Option("--pages-only", help="Start neither Dagster nor its schedules.")
    ] = False,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Serve the review pages, and Dagster's UI with the daemon that runs the schedules."""
    from rsi_pipeline.defs.agents import agents_to_serve
    from rsi_pipeline.defs.instance import dagster_home, open_instance
    from rsi_pipeline.web import server

    if folders:
        os.environ["RSI_AGENTS"] = os.pathsep.join(str(folder.resolve()) for folder in folders)
    agents, _ = agents_to_serve()
    names = [agent.name for agent in agents]
    if pages_port == port and not pages_only:
        raise RsiError("--port and --pages-port are the same. Change one.")
    options.pass_to_jobs(model, api_base)
    url = None if pages_only else f"http://127.0.0.1:{port}"
    ports = [pages_port] if pages_port else [port % 65535 + 1, 0]
    pages = server.listen(agents, host, ports, url or os.environ.get("RSI_WEBSERVER_URL"))
    serving = f"Serving {', '.join(names)} until you press Ctrl-C.\nPages:   {pages.url}"
    dagster = f"Dagster: {url} (its schedules are running)" if url else ""
    tell({"url": url, "pages": pages.url, "agents": names}, as_json, serving, dagster)
    sys.stdout.flush()
    # A shell starts background jobs with SIGINT ignored, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if pages_only:
        return pages.serve()

    open_instance().dispose()
    os.dup2(2, 1)  # Dagster logs to stdout
    environment = os.environ | {"DAGSTER_HOME": str(dagster_home()), "RSI_PAGES_URL": pages.url}
    # This process becomes Dagster. When it exits, the pipe closes, and that ends the pages.
    ended, alive = os.pipe()
    if os.fork() == 0:
        os.close(alive)
        threading.Thread(target=pages.serve, daemon=True).start()
        os.read(ended, 1)
        os._exit(0)
    os.set_inheritable(alive, True)
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", "rsi_pipeline.definitions"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    os.execve(sys.executable, command, environment)


def mcp(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Offer the loop's steps to an assistant, as an MCP server on stdin and stdout."""
    load_agent(folder, model, api_base)
    from rsi_pipeline.web.assistant import make_server

    options.pass_to_jobs(model, api_base)
    make_server(folder, model, api_base).run()
