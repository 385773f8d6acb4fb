"""Commands that launch the Dagster jobs."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import ApiBase, Folder, Json, Model, Seed, print_json, print_page, warn
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.weeks import this_week, week_of


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: rsi-demo-SEED.")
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
        start(folder, "user_understanding", seed, small=True)
        say(f"Made an agent in {folder}. It infers the job preferences of generated members.")
    run(folder, model, api_base, as_json)
    say(f"To see this run, and to review its scores: rsi ui {shlex.quote(str(folder))}")


def run(
    folder: Folder, model: Model = None, api_base: ApiBase = None, as_json: Json = False
) -> None:
    """Observe new traces, run a round, and propose the edit if its gain is proven."""
    agent = load_agent(folder, model, api_base)
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
    from rsi_pipeline.loop.ingest.imports import import_traces
    from rsi_pipeline.loop.publish import proposals
    from rsi_pipeline.onboarding.notes import notes_on
    from rsi_pipeline.ops import ticks
    from rsi_pipeline.reviews import agreement
    from rsi_pipeline.session import Session

    common.pass_to_jobs(model, api_base)
    with Session(agent) as session:
        bad_rows = import_traces(session.agent, session.store)
        warn(notes_on(session.agent, session.store, session.program), bad_rows)
        budget = session.store.ledger.run
        launch(
            agent,
            "observe",
            budget,
            ticks.weeks_to_observe(session.agent, session.store, this_week(), imported=True),
        )
        launch(agent, "improve", budget)
        if session.store.rounds.awaiting_proposal():
            launch(agent, "publish", budget)

        warn(agreement.flag_notes(session.agent, session.store), [])
        card, cost = (
            scorecard_of(session.agent, session.store),
            session.store.ledger.spent(),
        )
        round_, trial = session.store.rounds.latest_with_trial()
        outcome = common.outcome(round_, trial)
        if as_json:
            about = {"agent": agent.name, "set_aside": bad_rows, "scorecard": card}
            return print_json(about | outcome | {"cost": cost})
        submission = proposals.submission(session.agent, session.store, trial) if trial else None
    title = submission.title if submission else None
    print_page("run", card=card, most=common.TOP_ISSUES, title=title, **outcome)
    common.print_ending(trial, cost)


def backfill(
    folder: Folder,
    first: Annotated[datetime, typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE")],
    last: Annotated[datetime, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DATE")],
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

    common.pass_to_jobs(model, api_base)
    with Session(agent) as session:
        bad_rows = import_traces(session.agent, session.store)
        warn([], bad_rows)
        launch(agent, "observe", session.store.ledger.run, weeks, {OWN_BACKFILL_TAG: "true"})
        card, cost = (
            scorecard_of(session.agent, session.store, weeks),
            session.store.ledger.spent(),
        )
    if as_json:
        about = {"agent": agent.name, "set_aside": bad_rows}
        return print_json(about | {"scorecard": card, "cost": cost})
    print_page("scorecard", card=card, most=common.TOP_ISSUES)
    print(f"\nThis run: {cost}.")
