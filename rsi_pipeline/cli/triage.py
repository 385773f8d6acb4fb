"""Commands that label failures and act on their clusters."""

import getpass
import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.cli import options
from rsi_pipeline.cli.options import ApiBase, Encoding, Folder, Json, Model, open_session
from rsi_pipeline.cli.output import ending, print_json, show, tell, warn
from rsi_pipeline.config import load_config
from rsi_pipeline.core.failures import Action

triage = Typer(help="Label failures, list their clusters, and decide.", no_args_is_help=True)
Name = Annotated[str, Argument(metavar="CLUSTER")]
By = Annotated[str | None, Option(metavar="NAME", help="Default: your login name.")]
MOST_CLUSTERS = 30


@triage.command()
def label(
    folder: Folder,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Playwright's trace.zip, trace files or folders."),
    ] = None,
    failed: Annotated[
        str | None, Option(metavar="REGEX", help="A tool's result that is an error too.")
    ] = None,
    site: Annotated[str | None, Option(help="The site of the files' failures.")] = None,
    encoding: Encoding = None,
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
    with open_session(folder, model, api_base) as session:
        agent, store, settings = session.agent, session.store, session.agent.config.require_triage()
        site, encoding = site and one_line(site), encoding and options.encoding_of(encoding)
        read, bad_rows = inbox.read_saved(agent, store, files or [], pattern, site, encoding)
        if bad_rows and not read:
            raise RsiError(f"No failure could be read. {bad_rows[0]}")
        warn(rows=bad_rows)
        if files:
            hint = " If errors are tools' results, name them with --failed."
            say(f"Read {count(read, 'failure')}.{'' if read or failed else hint}")
        labels.label_and_group(agent.config, store, session.gateway)
        board, cost = clusters.board(settings, store), store.ledger.spent()
    found = dict(board) | {"read": read, "set_aside": bad_rows, "cost": cost}
    show(found, as_json, "clusters", ending(cost), board=board, most=MOST_CLUSTERS)


@triage.command()
def run(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Do once what the sensor does: label, group, and act on the bursts."""
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.defs.triage import ACTION_TAG
    from rsi_pipeline.triage import clusters, decisions

    options.pass_to_jobs(model, api_base)
    with open_session(folder, model, api_base) as session:
        agent, store, settings = session.agent, session.store, session.agent.config.require_triage()
        launch(agent, "triage", store.ledger.run)
        due = decisions.plan(settings, store)
        for action in due:
            launch(agent, "act", store.ledger.run, tags={ACTION_TAG: action.id})
        board, done = clusters.board(settings, store), [store.actions.get(a.id) for a in due]
    summaries = "\n".join(map(_summary, filter(None, done)))
    found = dict(board) | {"actions": done}
    show(found, as_json, "clusters", summaries, board=board, most=MOST_CLUSTERS)


@triage.command("list")
def list_(folder: Folder, as_json: Json = False) -> None:
    """List the clusters, the busiest first."""
    from rsi_pipeline.triage import clusters, inbox

    with open_session(folder) as session:
        settings = session.agent.config.require_triage()
        inbox.collect(session.store)
        board = clusters.board(settings, session.store)
    show(board, as_json, "clusters", board=board, most=MOST_CLUSTERS)


@triage.command("show")
def show_cluster(
    folder: Folder,
    name: Name,
    most: Annotated[int, Option(min=1, help="Failures in the JSON, the newest first.")] = 20,
    as_json: Json = False,
) -> None:
    """Print a cluster's brief: its count, trend, decisions and evidence."""
    from rsi_pipeline.triage import actions, clusters

    with open_session(folder) as session:
        settings, store = session.agent.config.require_triage(), session.store
        standing = clusters.standing(settings, store, name)
        if as_json:
            return print_json(dict(standing) | {"examples": clusters.shown(store, name, most)})
        print(actions.brief(settings, store, standing), end="")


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

    with open_session(folder) as session:
        settings, store = session.agent.config.require_triage(), session.store
        action = decisions.decide(settings, store, name, decision, by or getpass.getuser())
        action = actions.carry_out(session.examiner(), action.id)
    if action.state == "failed":
        raise RsiError(action.outcome)
    tell(action, as_json, _summary(action))


@triage.command()
def correct(folder: Folder, failure: str, cause: str, by: By = None, as_json: Json = False) -> None:
    """Give a failure its right cause. It becomes a case for `rsi triage test`."""
    from rsi_pipeline.triage import decisions

    with open_session(folder) as session:
        settings, store = session.agent.config.require_triage(), session.store
        action = decisions.correct(settings, store, failure, cause, by or getpass.getuser())
        tell(action, as_json, decisions.describe_correction(store, action))


@triage.command()
def test(
    folder: Folder,
    min_pass: Annotated[float, Option(min=0, max=1, help="Fail under this share.")] = 1,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Label the corrected failures again, with today's causes and model."""
    from rsi_pipeline.triage import labels

    with open_session(folder, model, api_base) as session:
        cases = labels.check_corrections(session.agent.config, session.store, session.gateway)
    wrong = [case for case in cases if case.found != case.expected]
    passed = len(cases) - len(wrong)
    right = f"{passed} of {count(len(cases), 'corrected failure')} get their cause."
    lines = [f"{c.id}: {c.found or 'no answer'}, and not {c.expected}" for c in wrong]
    tell({"passed": passed, "cases": cases}, as_json, *lines, right)
    if passed < min_pass * len(cases):
        raise RsiError(f"Only {right} Reword or reorder the causes, or use a stronger model.")


@triage.command()
def send(folder: Folder, as_json: Json = False) -> None:
    """Send the failures that wait on this disk to RSI_RECEIVER_URL, or to the store."""
    from rsi_pipeline.sdk.failures import delivery

    sent = delivery.send(load_config(folder))
    tell({"sent": sent}, as_json, f"Sent {count(sent, 'failure')}.")


def _summary(action: Action) -> str:
    about = f"Cluster {action.cluster}, {action.kind} by {action.by}"
    return one_line(f"{about}: {action.state}. {action.outcome}", 1000)
