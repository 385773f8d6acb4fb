"""Commands of the fast lane."""

import getpass
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import ApiBase, Folder, Json, Model, print_json, print_page, warn
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.failures import Action

triage = typer.Typer(help="Label failures, list their clusters, and decide.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="CLUSTER")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Default: your login name.")]
MOST_CLUSTERS = 30


@triage.command()
def label(
    folder: Folder,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Playwright's trace.zip, trace files or folders."),
    ] = None,
    failed: Annotated[
        str | None, typer.Option(metavar="REGEX", help="A tool's result that is an error too.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="The site of the files' failures.")] = None,
    encoding: common.Encoding = None,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Label and group the failures that wait, and those in files. Acts on none."""
    from rsi_pipeline.triage import clusters, inbox, labels

    try:
        pattern = re.compile(failed) if failed else None
    except re.error as error:
        raise RsiError(f"--failed is no regular expression: {error}. Mend it.") from error
    with _session(folder, model, api_base) as session:
        site, encoding = site and one_line(site), encoding and common.encoding_of(encoding)
        read, bad_rows = inbox.read_saved(
            session.agent, session.store, files or [], pattern, site, encoding
        )
        if bad_rows and not read:
            raise RsiError(f"No failure could be read. {bad_rows[0]}")
        warn([], bad_rows)
        if files:
            hint = (
                "" if read or failed else " If errors are tools' results, name them with --failed."
            )
            say(f"Read {count(read, 'failure')}.{hint}")
        labels.label_and_group(session.agent.config, session.store, session.gateway)
        board, cost = (
            clusters.board(session.agent.config.fast_lane, session.store),
            session.store.ledger.spent(),
        )
    if as_json:
        return print_json(dict(board) | {"read": read, "set_aside": bad_rows, "cost": cost})
    print_page("clusters", board=board, most=MOST_CLUSTERS)
    common.print_ending(None, cost)


@triage.command()
def run(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Do once what the sensor does: label, group, and act on the bursts."""
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.defs.triage import ACTION_TAG
    from rsi_pipeline.triage import clusters, decisions

    common.pass_to_jobs(model, api_base)
    with _session(folder, model, api_base) as session:
        launch(session.agent, "triage", session.store.ledger.run)
        due = decisions.plan(session.agent.config.fast_lane, session.store)
        for action in due:
            launch(session.agent, "act", session.store.ledger.run, tags={ACTION_TAG: action.id})
        board, done = (
            clusters.board(session.agent.config.fast_lane, session.store),
            [session.store.actions.get(a.id) for a in due],
        )
    if as_json:
        return print_json(dict(board) | {"actions": done})
    print_page("clusters", board=board, most=MOST_CLUSTERS)
    for action in filter(None, done):
        print(_told(action))


@triage.command("list")
def list_(folder: Folder, as_json: Json = False) -> None:
    """List the clusters, the busiest first."""
    from rsi_pipeline.triage import clusters, inbox

    with _session(folder) as session:
        inbox.collect(session.store)
        board = clusters.board(session.agent.config.fast_lane, session.store)
    print_json(board) if as_json else print_page("clusters", board=board, most=MOST_CLUSTERS)


@triage.command()
def show(
    folder: Folder,
    name: Name,
    most: Annotated[int, typer.Option(min=1, help="Failures in the JSON, the newest first.")] = 20,
    as_json: Json = False,
) -> None:
    """Print a cluster's brief: its count, trend, decisions and evidence."""
    from rsi_pipeline.triage import actions, clusters

    with _session(folder) as session:
        standing = clusters.standing(session.agent.config.fast_lane, session.store, name)
        if as_json:
            return print_json(
                dict(standing) | {"examples": clusters.shown(session.store, name, most)}
            )
        print(actions.brief(session.agent.config.fast_lane, session.store, standing), end="")


@triage.command()
def decide(
    folder: Folder,
    name: Name,
    decision: Literal["retry", "dispatch", "fixed", "dismiss", "restore"],
    by: By = None,
    as_json: Json = False,
) -> None:
    """Retry or dispatch a cluster now, mark it fixed, dismiss it, or undo a dismissal."""
    from rsi_pipeline.triage import actions, decisions

    with _session(folder) as session:
        action = decisions.decide(
            session.agent.config.fast_lane, session.store, name, decision, by or getpass.getuser()
        )
        action = actions.carry_out(session.agent, session.store, session.judge, action.id)
    if action.state == "failed":
        raise RsiError(action.outcome)
    print_json(action) if as_json else print(_told(action))


@triage.command()
def correct(folder: Folder, failure: str, cause: str, by: By = None, as_json: Json = False) -> None:
    """Give a failure its right cause. It becomes a case for `rsi triage test`."""
    from rsi_pipeline.triage import decisions

    with _session(folder) as session:
        action = decisions.correct(
            session.agent.config.fast_lane, session.store, failure, cause, by or getpass.getuser()
        )
        print_json(action) if as_json else print(
            decisions.told_of_correction(session.store, action)
        )


@triage.command()
def test(
    folder: Folder,
    min_pass: Annotated[float, typer.Option(min=0, max=1, help="Fail under this share.")] = 1,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Label the corrected failures again, with today's causes and model."""
    from rsi_pipeline.triage import labels

    with _session(folder, model, api_base) as session:
        cases = labels.check_corrections(session.agent.config, session.store, session.gateway)
    wrong = [case for case in cases if case.found != case.expected]
    right = (
        f"{len(cases) - len(wrong)} of {count(len(cases), 'corrected failure')} get their cause."
    )
    if as_json:
        print_json({"passed": len(cases) - len(wrong), "cases": cases})
    else:
        lines = [f"{c.id}: {c.found or 'no answer'}, and not {c.expected}" for c in wrong]
        print("\n".join([*lines, right]))
    if len(cases) - len(wrong) < min_pass * len(cases):
        raise RsiError(f"Only {right} Reword or reorder the causes, or use a stronger model.")


@triage.command()
def send(folder: Folder, as_json: Json = False) -> None:
    """Send the failures that wait on this disk to RSI_RECEIVER_URL, or to the store."""
    from rsi_pipeline.sdk.failures import delivery

    sent = delivery.send(load_config(folder))
    print_json({"sent": sent}) if as_json else print(f"Sent {count(sent, 'failure')}.")


def _session(folder: Path, model: str | None = None, api_base: str | None = None) -> Any:
    agent = load_agent(folder, model, api_base)
    agent.config.fast_lane  # noqa: B018  (raises where there is none)
    from rsi_pipeline.session import Session

    return Session(agent)


def _told(action: Action) -> str:
    said = (
        f"Cluster {action.cluster}, {action.kind} by {action.by}: {action.state}. {action.outcome}"
    )
    return one_line(said, 1000)
