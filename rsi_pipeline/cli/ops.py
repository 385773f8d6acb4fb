"""Commands for a deployment: its services, its alerts, its store and its agents' names."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from rsi_pipeline._util.errors import RsiError, StorageFailed
from rsi_pipeline._util.text import count
from rsi_pipeline.cli.options import Folder, Json, Model, open_session
from rsi_pipeline.cli.output import print_json, tell
from rsi_pipeline.config.agent import load_agent

store = Typer(help="Move the store, prune it, or erase a subject.", no_args_is_help=True)
PORTS = {"code": 4000, "webserver": 3000}


def serve(
    service: Literal["code", "webserver", "daemon", "worker"],
    host: Annotated[str, Option(help="Where code or webserver listens.")] = "127.0.0.1",
    port: Annotated[int | None, Option(help="Default: 4000 for code, else 3000.")] = None,
    code: Annotated[
        str, Option(envvar="RSI_CODE_SERVER", metavar="HOST:PORT", help="The code server.")
    ] = "127.0.0.1:4000",
    steps: Annotated[int, Option(min=1, help="That a worker runs at once.")] = 1,
    check: Annotated[
        bool, Option("--check", help="Start nothing. Fail unless it is healthy.")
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
        return tell({"healthy": True}, as_json, f"The service `{service}` is healthy.")
    command = services.prepare(service, host, port, (code_host, code_port), steps)
    if as_json:
        print_json({"service": service, "command": command})
        sys.stdout.flush()
        os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, command)


def alerts(
    folder: Folder,
    test: Annotated[bool, Option("--test", help="Only try each webhook.")] = False,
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
    tell({"sent": sent}, as_json, f"Sent {count(len(sent), 'alert')}.")


def rename(
    folder: Folder,
    old: Annotated[
        str | None, Option("--agent", metavar="OLD", help="The agent's former name.")
    ] = None,
    dimension: Annotated[
        tuple[str, str] | None, Option(metavar="OLD NEW", help="A dimension's two names.")
    ] = None,
    new_agent: Annotated[
        bool, Option("--new-agent", help="It is another agent, and starts with nothing.")
    ] = False,
    drop: Annotated[
        str | None, Option(metavar="NAME", help="A dimension that is gone on purpose.")
    ] = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Carry the store over to a new name that you have given an agent or a dimension."""
    from rsi_pipeline.loop.validate import orphans
    from rsi_pipeline.ops.rename import rename_agent, rename_dimension, start_anew
    from rsi_pipeline.session import Session

    if sum(map(bool, (old, dimension, new_agent, drop))) != 1:
        raise RsiError("Give one of --agent, --dimension, --new-agent and --drop.")
    agent, moved, left, logs = load_agent(folder, model), dict[str, int](), dict[str, int](), 0
    if old:
        moved, logs = rename_agent(agent, old), _forget_runs(old)
        said = f"{agent.name} has all that {old} had."
    elif new_agent:
        former = ", ".join(start_anew(agent)) or "other agents"
        said = f"{agent.name} is apart from {former}. Proposals under another name stay open."
    elif dimension:
        with Session(agent) as session:
            moved = rename_dimension(agent, session.store, *dimension)
        said = "{1} has all that {0} had.".format(*dimension)
    elif drop:
        with Session(agent) as session:
            left = orphans.drop(agent.rubric, session.store, drop)
        told = ", ".join(count(number, kind) for kind, number in left.items())
        said = f"Rounds go on without {drop}. Kept, and not counted: {told}."
    rows = ", ".join(f"{table} {number:,}" for table, number in moved.items())
    deleted = f"Deleted Dagster's logs of {count(logs, 'run')}, which showed users' text."
    found = {"agent": agent.name, "rows": moved, "left": left, "logs_deleted": logs}
    tell(found, as_json, said, rows and f"Rows: {rows}", deleted if logs else "")


def _forget_runs(name: str) -> int:
    """Deletes Dagster's logs: it cannot rename an asset, so a later erasure would miss them."""
    from rsi_pipeline.defs import instance, retention

    with instance.open_instance() as dagster:
        return retention.forget_runs(dagster, name, lambda _: True)


@store.command()
def move(as_json: Json = False) -> None:
    """Copy the SQLite store in RSI_HOME to the empty Postgres database at RSI_DATABASE_URL."""
    from rsi_pipeline.store.move import move_to_postgres

    rows = move_to_postgres()
    said = f"Copied {count(sum(rows.values()), 'row')}, of which {rows['traces']:,} are traces."
    rest = "Once you trust the copy, delete rsi.db and dagster/ in RSI_HOME. Both hold users' text."
    tell({"rows": rows}, as_json, said, rest)


@store.command()
def prune(folder: Folder, as_json: Json = False) -> None:
    """Remove the text that is older than retention_weeks, as the daily job does."""
    from rsi_pipeline.defs import instance, retention

    with open_session(folder) as session, instance.open_instance() as dagster:
        removed = retention.forget_old(dagster, session.agent, session.store)
    told = ", ".join(f"{name}: {number:,}" for name, number in removed.items())
    tell(removed, as_json, f"Removed old text ({told}).")


@store.command()
def erase(
    subject: str,
    folders: Annotated[
        list[Path] | None, Argument(metavar="[DIR]...", help="Default: every agent of the store.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Erase one subject for good: traces, scores, reviews, failures, caches and Dagster's rows."""
    from rsi_pipeline.defs import instance, retention
    from rsi_pipeline.ops import erasure
    from rsi_pipeline.session import Session
    from rsi_pipeline.store.database import open_database

    if not subject.strip():
        raise RsiError("The subject is empty. Give it as the traces do.")
    found = {}
    with instance.open_instance() as dagster:
        for agent in list(map(load_agent, folders)) if folders else erasure.every_agent():
            with Session(agent) as session:
                erased = erasure.erase(session.store, subject.strip(), everywhere=not folders)
                runs = retention.forget_runs(dagster, agent.name, retention.showing(erased.marks))
            traces, failures = len(erased.traces), len(erased.failures)
            found[agent.name] = {"traces": traces, "failures": failures, "runs": runs}
    with open_database() as database:
        database.compact()
    retention.compact()
    if as_json:
        return print_json(found)
    for name, each in found.items():
        told = (count(number, kind.removesuffix("s")) for kind, number in each.items())
        print("{}: erased {}, {} and the logs of {} in Dagster.".format(name, *told))
    if not any(each["traces"] or each["failures"] for each in found.values()):
        print("Nothing of this subject was stored. Check that it is written as the traces have it.")
    print("The subject is not imported again. Your own trace files and backups are unchanged.")
