"""The command that follows a change of name in agent.yaml or in the rubric."""

from typing import Annotated

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count
from rsi_pipeline.cli.common import Folder, Json, Model, print_json
from rsi_pipeline.config.agent import load_agent


def rename(
    folder: Folder,
    old: Annotated[
        str | None, typer.Option("--agent", metavar="OLD", help="The agent's former name.")
    ] = None,
    dimension: Annotated[
        tuple[str, str] | None, typer.Option(metavar="OLD NEW", help="A dimension's two names.")
    ] = None,
    new_agent: Annotated[
        bool, typer.Option("--new-agent", help="It is another agent, and starts with nothing.")
    ] = False,
    drop: Annotated[
        str | None, typer.Option(metavar="NAME", help="A dimension that is gone on purpose.")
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
            moved = rename_dimension(session, *dimension)
        said = "{1} has all that {0} had.".format(*dimension)
    elif drop:
        with Session(agent) as session:
            left = orphans.drop(session.agent.rubric, session.store, drop)
        told = ", ".join(count(number, kind) for kind, number in left.items())
        said = f"Rounds go on without {drop}. Kept, and not counted: {told}."
    if as_json:
        return print_json({"agent": agent.name, "rows": moved, "left": left, "logs_deleted": logs})
    print(said)
    if moved:
        print("Rows:", ", ".join(f"{table} {number:,}" for table, number in moved.items()))
    if logs:
        print(f"Deleted Dagster's logs of {count(logs, 'run')}, which showed users' text.")


def _forget_runs(name: str) -> int:
    """Dagster cannot rename an asset, and no erasure would find its rows under the old name."""
    from rsi_pipeline.defs import instance, retention

    with instance.open_instance() as dagster:
        return retention.forget_runs(dagster, name, lambda _: True)
