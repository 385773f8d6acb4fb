"""Commands that launch the Dagster jobs."""

import shlex
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import countdown, say
from rsi_pipeline.cli import options, output
from rsi_pipeline.cli.options import ApiBase, Folder, Json, Model, Seed
from rsi_pipeline.cli.output import TOP_ISSUES, ending, show, warn
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.weeks import this_week, week_of

DEMO_CALLS = 450  # about what the demo takes


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: rsi-demo-SEED.")
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Make an example agent, run it for traces, run a round, and show the result."""
    from rsi_pipeline.onboarding.starter import start

    folder = folder or Path(f"rsi-demo-{seed}")
    if (folder / "agent.yaml").exists():
        say(f"Going on with the agent in {folder}. No finished call is made again.")
    else:
        start(folder, "store_help", seed, is_demo=True)
        say(f"Made an agent in {folder}. It answers generated questions about a shop's policies.")
    say("One line of its prompt was planted as out of date. The loop is not told which.")
    _run(folder, model, api_base, as_json, DEMO_CALLS)
    say(f"To see this run, and to review its scores: rsi ui {shlex.quote(str(folder))}")


def run(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Observe new traces, run a round, and propose the edit if its gain is proven."""
    _run(folder, model, api_base, as_json)


def _run(
    folder: Path, model: str | None, api_base: str | None, as_json: bool, calls: int = 0
) -> None:
    """If the number of `calls` is known beforehand, it says how long is left."""
    agent = load_agent(folder, model, api_base)  # a typo is reported before the slow imports
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
    from rsi_pipeline.loop.ingest.imports import import_traces
    from rsi_pipeline.loop.publish import proposals
    from rsi_pipeline.onboarding.notes import notes_on
    from rsi_pipeline.ops.ticks import weeks_to_observe
    from rsi_pipeline.reviews import agreement
    from rsi_pipeline.session import Session

    options.pass_to_jobs(model, api_base)
    with Session(agent) as session, ExitStack() as stack:
        store, budget = session.store, session.store.ledger.run
        if calls and not store.rounds.latest():
            stack.enter_context(countdown(lambda: store.ledger.spent().calls, calls))
        bad_rows = import_traces(agent, store)
        warn(*notes_on(agent, store, session.program), rows=bad_rows)
        launch(agent, "observe", budget, weeks_to_observe(agent, store, this_week(), imported=True))
        known = store.marks.code_fixes()
        launch(agent, "improve", budget)
        if store.rounds.awaiting_proposal():
            launch(agent, "publish", budget)

        warn(*agreement.flag_notes(agent, store))
        card, cost = scorecard_of(agent, store), store.ledger.spent()
        round_, trial = store.rounds.latest_with_trial()
        submission = proposals.submission(agent, store, trial) if trial and not as_json else None
        fixes = [each for each in store.marks.code_fixes() if each not in known or each.is_open]
    outcome = output.outcome(round_, trial) | {"fix": fixes[-1] if fixes else None}
    title = submission.title if submission else None
    found = {"agent": agent.name, "set_aside": bad_rows, "scorecard": card, **outcome, "cost": cost}
    page = {"card": card, "most": TOP_ISSUES, "title": title, **outcome}
    show(found, as_json, "run", ending(cost, trial), **page)


def fix(
    folder: Folder,
    issue: Annotated[
        str, Option(metavar="ID", help="Default: the largest in a tool or the data.")
    ] = "",
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Give an issue to the coding agent, test its change, and open a pull request."""
    with options.open_session(folder, model, api_base) as session:
        from rsi_pipeline.loop.optimize.examiner import REJECTED
        from rsi_pipeline.loop.round import mend_code

        found, cost = mend_code(session, issue), session.store.ledger.spent()
    document = {"agent": session.agent.name, "fix": found, "cost": cost}
    show(document, as_json, "code_fix", ending(cost), fix=found)
    if found.issue_id and not found.proposal:
        raise Exit(3 if found.outcome.startswith(REJECTED) else 1)


def backfill(
    folder: Folder,
    first: Annotated[datetime, Option("--from", formats=["%Y-%m-%d"], metavar="DATE")],
    last: Annotated[datetime, Option("--to", formats=["%Y-%m-%d"], metavar="DATE")],
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Observe the weeks that hold these dates, and those between. Never proposes."""
    agent = load_agent(folder, model, api_base)
    weeks = week_of(first.date()), min(week_of(last.date()), this_week())
    if first > last or weeks[0] > weeks[1]:
        raise RsiError("--from lies after --to, or in a week that has not begun. Check the dates.")
    if weeks[0] < agent.first_week:
        raise RsiError(f"--from lies before {agent.config.since}. Set an earlier `since`.")
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.defs.resources import OWN_BACKFILL_TAG
    from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
    from rsi_pipeline.loop.ingest.imports import import_traces
    from rsi_pipeline.session import Session

    options.pass_to_jobs(model, api_base)
    with Session(agent) as session:
        store = session.store
        warn(rows=(bad_rows := import_traces(agent, store)))
        launch(agent, "observe", store.ledger.run, weeks, {OWN_BACKFILL_TAG: "true"})
        card, cost = scorecard_of(agent, store, weeks), store.ledger.spent()
    found = {"agent": agent.name, "set_aside": bad_rows, "scorecard": card, "cost": cost}
    show(found, as_json, "scorecard", ending(cost), card=card, most=TOP_ISSUES)
