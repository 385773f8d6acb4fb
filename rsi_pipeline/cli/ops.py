"""Commands for a deployment: its services, its alerts and its store."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from rsi_pipeline._util.errors import RsiError, StorageFailed
from rsi_pipeline._util.text import count
from rsi_pipeline.cli.common import Folder, Json, print_json
from rsi_pipeline.config.agent import load_agent

store = typer.Typer(help="Move the store, prune it, or erase a subject.", no_args_is_help=True)
PORTS = {"code": 4000, "webserver": 3000}


def serve(
    service: Literal["code", "webserver", "daemon", "worker"],
    host: Annotated[str, typer.Option(help="Where code or webserver listens.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: 4000 for code, else 3000.")] = None,
    code: Annotated[
        str, typer.Option(envvar="RSI_CODE_SERVER", metavar="HOST:PORT", help="The code server.")
    ] = "127.0.0.1:4000",
    steps: Annotated[int, typer.Option(min=1, help="That a worker runs at once.")] = 1,
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing. Fail unless it is healthy.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Become one service of a deployment on Postgres."""
    from rsi_pipeline.defs import services
    from rsi_pipeline.store.database import postgres_url

    if not postgres_url():
        raise RsiError("Services share Postgres. Set RSI_DATABASE_URL, or use `rsi ui`.")
    code_host, _, code_port = code.rpartition(":")
    if not (code_host and code_port.isdecimal()):
        raise RsiError("--code is not HOST:PORT. Mend it.")
    port = port or PORTS.get(service, 0)
    if check:
        services.require_healthy(service, port)
        said = f"The service `{service}` is healthy."
        return print_json({"healthy": True}) if as_json else print(said)
    command = services.prepare(service, host, port, (code_host, code_port), steps)
    if as_json:
        print_json({"service": service, "command": command})
        sys.stdout.flush()
        os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, command)


def alerts(
    folder: Folder,
    test: Annotated[bool, typer.Option("--test", help="Only try each webhook.")] = False,
    as_json: Json = False,
) -> None:
    """Send the alerts that are due. From cron, this also notices a daemon or store that is down."""
    from rsi_pipeline.defs import instance, watchdog
    from rsi_pipeline.ops.alerts import load_or_tell, tell_without_the_store, try_webhooks

    agent = load_or_tell(folder)
    if not agent.config.alerts:
        raise RsiError(f"{agent.name} has no webhook. Set alerts.webhook_env in its agent.yaml.")
    if test:
        sent = try_webhooks(agent)
    else:
        try:
            with instance.open_instance() as dagster:
                sent = watchdog.watch(dagster, agent)
        except StorageFailed as error:
            tell_without_the_store(agent, error)
            raise
    print_json({"sent": sent}) if as_json else print(f"Sent {count(len(sent), 'alert')}.")


@store.command()
def move(as_json: Json = False) -> None:
    """Copy the SQLite store in RSI_HOME to the empty Postgres database at RSI_DATABASE_URL."""
    from rsi_pipeline.ops.move import move_to_postgres

    rows = move_to_postgres()
    if as_json:
        return print_json({"rows": rows})
    print(f"Copied {count(sum(rows.values()), 'row')}, of which {rows['traces']:,} are traces.")
    print("Once you trust the copy, delete rsi.db and dagster/ in RSI_HOME. Both hold users' text.")


@store.command()
def prune(folder: Folder, as_json: Json = False) -> None:
    """Remove the text that is older than retention_weeks, as the daily job does."""
    from rsi_pipeline.defs import instance, retention
    from rsi_pipeline.session import Session

    with Session(load_agent(folder)) as session, instance.open_instance() as dagster:
        removed = retention.forget_old(dagster, session.agent, session.store)
    told = ", ".join(f"{name}: {number:,}" for name, number in removed.items())
    print_json(removed) if as_json else print(f"Removed old text ({told}).")


@store.command()
def erase(
    subject: str,
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Default: every agent of the store."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Erase one subject for good: traces, scores, reviews, failures, caches and Dagster's rows."""
    from rsi_pipeline.defs import instance, retention
    from rsi_pipeline.ops import erasure
    from rsi_pipeline.session import Session

    if not subject.strip():
        raise RsiError("The subject is empty. Give it as the traces do.")
    found = {}
    with instance.open_instance() as dagster:
        for agent in list(map(load_agent, folders)) if folders else erasure.every_agent():
            with Session(agent) as session:
                erased = erasure.erase(session.store, subject.strip(), everywhere=not folders)
                runs = retention.forget_runs(dagster, agent.name, retention.showing(erased.marks))
            found[agent.name] = {
                "traces": len(erased.traces),
                "failures": len(erased.failures),
                "runs": runs,
            }
    erasure.compact()
    retention.compact()
    if as_json:
        return print_json(found)
    for name, each in found.items():
        told = (count(number, kind.removesuffix("s")) for kind, number in each.items())
        print("{}: erased {}, {} and the logs of {} in Dagster.".format(name, *told))
    if not any(each["traces"] or each["failures"] for each in found.values()):
        print("Nothing of this subject was stored. Check that it is written as the traces have it.")
    print("The subject is not imported again. Your own trace files and backups are unchanged.")
