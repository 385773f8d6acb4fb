"""Commands that set the judges beside people."""

from pathlib import Path
from typing import Annotated

import typer

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count
from rsi_pipeline.cli import common
from rsi_pipeline.cli.common import (
    ApiBase,
    Encoding,
    Folder,
    Json,
    Model,
    encoding_of,
    print_json,
    print_page,
    warn,
)
from rsi_pipeline.config import MIN_KAPPA
from rsi_pipeline.config.agent import load_agent


def reviews(
    folder: Folder,
    draw: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Add this many scores to the queue.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the waiting rows as CSV.")
    ] = None,
    answers: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", help="Read answers from a CSV file.")
    ] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who reviews, where a row does not say.")
    ] = None,
    dimension: Annotated[str | None, typer.Option(help="Draw and export this one alone.")] = None,
    random: Annotated[
        bool,
        typer.Option("--random", help="Imported rows from outside the queue are a random sample."),
    ] = False,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Draw a queue of scores for people to review, export it, or import their answers."""
    from rsi_pipeline.reviews import sheets
    from rsi_pipeline.reviews.answers import USUAL_DRAW, add, corrected_since, draw_queue, progress
    from rsi_pipeline.session import Session

    done = {}
    with Session(load_agent(folder)) as session:
        session.agent.rubric.names(dimension)
        if answers:
            given = sheets.read_answers(
                session.agent.rubric, session.store, answers, reviewer, encoding_of(encoding)
            )
            if old := corrected_since(session.agent.rubric, session.store, given):
                left = f"Left out: {count(len(old), 'answer')} that a later one corrected."
                warn([f"{left} To go back to one, give it a new note."], [])
            new = [review for review in given if review not in old]
            done["imported"] = add(session.agent.rubric, session.store, new, random=random)
        if draw or (export and not session.store.reviews.queue()):
            done["drawn"] = draw_queue(
                session.agent.rubric, session.store, draw or USUAL_DRAW, dimension
            )
        if export:
            done["exported"] = sheets.export(
                session.agent, session.store, export, reviewer, dimension
            )
        state = progress(session.agent.rubric, session.store)
    if as_json:
        return print_json({"imported": 0, "drawn": 0, "exported": 0} | done | dict(state))
    print_page("reviews", done=done, state=state)


def agreement(
    source: Annotated[
        Path,
        typer.Argument(metavar="FILE.csv|DIR", help="Scores and reviews, or an agent's folder."),
    ],
    min_kappa: Annotated[
        float | None, typer.Option(min=-1, max=1, help="For a file: flag a dimension below this.")
    ] = None,
    encoding: Encoding = None,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Measure a judge against people. A file has the columns id, dimension, judge and human."""
    if source.is_dir():
        from rsi_pipeline.reviews.agreement import measured
        from rsi_pipeline.session import Session

        if min_kappa is not None:
            raise RsiError("--min-kappa is for a file. Set calibration.min_kappa in agent.yaml.")
        with Session(load_agent(source, model, api_base)) as session:
            found = measured(session.agent, session.store, session.judge)
    else:
        from rsi_pipeline.reviews.sheets import read_ratings
        from rsi_pipeline.reviews.study import study

        ratings, unscored = read_ratings(source, encoding_of(encoding))
        warn([f"Left out: {count(unscored, 'row')} with no judge's score."] if unscored else [], [])
        found = study(ratings, MIN_KAPPA if min_kappa is None else min_kappa)
    print_json(found) if as_json else print_page("agreement", agreement=found)


def calibrate(
    folder: Folder,
    dimension: Annotated[
        str | None, typer.Option(help="Edit this dimension's judge, or with `L2` the diagnoses'.")
    ] = None,
    variance: Annotated[bool, typer.Option(help="Rerun agent and judge, to study noise.")] = True,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Find the judges' faults, and propose an edit if it agrees better with held-out reviews."""
    agent = load_agent(folder, model, api_base)
    from rsi_pipeline.calibrate.faults import Faults
    from rsi_pipeline.calibrate.variance import Variance
    from rsi_pipeline.defs.calibrate import JUDGE_TAG
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.reviews.agreement import agreement
    from rsi_pipeline.reviews.tuned import L2
    from rsi_pipeline.session import Session

    only = dimension and (L2 if dimension in ("L2", L2) else agent.rubric.names(dimension)[0])
    common.pass_to_jobs(model, api_base)
    with Session(agent) as session:
        budget = session.store.ledger.run
        steps = None if variance else ["judge_agreement", "judge_faults", "judge_edits"]
        launch(agent, "calibrate", budget, tags={JUDGE_TAG: only} if only else {}, assets=steps)
        if session.store.judge_rounds.awaiting_proposal():
            launch(agent, "publish", budget)
        round_, trial = session.store.judge_rounds.latest_with_trial()
        found = {
            "agreement": agreement(session.agent, session.store),
            "faults": session.store.reviews.study(Faults),
            **common.outcome(round_, trial),
            "variance": session.store.reviews.study(Variance) if variance else None,
        }
        cost = session.store.ledger.spent()
    if as_json:
        return print_json({"agent": agent.name} | found | {"cost": cost})
    print_page("calibration", **found)
    common.print_ending(trial, cost)
