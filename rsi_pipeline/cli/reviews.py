"""Commands that compare the judges with people's reviews, and calibrate them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count
from rsi_pipeline.cli import options, output
from rsi_pipeline.cli.options import ApiBase, Encoding, Folder, Json, Model, open_session
from rsi_pipeline.cli.output import ending, show, warn
from rsi_pipeline.config import MIN_KAPPA
from rsi_pipeline.config.agent import load_agent


def reviews(
    folder: Folder,
    draw: Annotated[
        int | None, Option(min=1, metavar="N", help="Add this many scores to the queue.")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the waiting rows as CSV.")
    ] = None,
    answers: Annotated[
        Path | None, Option("--import", metavar="FILE", help="Read answers from a CSV file.")
    ] = None,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Who reviews, where a row does not say.")
    ] = None,
    dimension: Annotated[str | None, Option(help="Draw and export this one alone.")] = None,
    random: Annotated[
        bool, Option("--random", help="Imported rows from outside the queue are a random sample.")
    ] = False,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Draw a queue of scores for people to review, export it, or import their answers."""
    from rsi_pipeline.reviews import sheets
    from rsi_pipeline.reviews.answers import USUAL_DRAW, add, corrected_since, draw_queue, progress

    done = {}
    with open_session(folder) as session:
        agent, rubric, store = session.agent, session.agent.rubric, session.store
        rubric.names(dimension)  # raises for one that the rubric lacks
        if answers:
            encoding = options.encoding_of(encoding)
            given = sheets.read_answers(rubric, store, answers, reviewer, encoding)
            if old := corrected_since(rubric, store, given):
                left = f"Left out: {count(len(old), 'answer')} that a later one corrected."
                warn(f"{left} To go back to one, give it a new note.")
            new = [review for review in given if review not in old]
            done["imported"] = add(rubric, store, new, random=random)
        if draw or (export and not store.reviews.queue()):
            done["drawn"] = draw_queue(rubric, store, draw or USUAL_DRAW, dimension)
        if export:
            done["exported"] = sheets.export(agent, store, export, reviewer, dimension)
        state = progress(rubric, store)
    found = {"imported": 0, "drawn": 0, "exported": 0} | done | dict(state)
    show(found, as_json, "reviews", done=done, state=state)


def agreement(
    source: Annotated[
        Path, Argument(metavar="FILE.csv|DIR", help="Scores and reviews, or an agent's folder.")
    ],
    min_kappa: Annotated[
        float | None, Option(min=-1, max=1, help="For a file: flag a dimension below this.")
    ] = None,
    encoding: Encoding = None,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Measure a judge against people. A file has the columns id, dimension, judge and human."""
    if source.is_dir():
        from rsi_pipeline.reviews.agreement import measured

        if min_kappa is not None:
            raise RsiError("--min-kappa is for a file. Set calibration.min_kappa in agent.yaml.")
        with open_session(source, model, api_base) as session:
            found = measured(session.agent, session.store, session.judge)
    else:
        from rsi_pipeline.reviews.sheets import read_ratings
        from rsi_pipeline.reviews.study import study

        ratings, unscored = read_ratings(source, options.encoding_of(encoding))
        if unscored:
            warn(f"Left out: {count(unscored, 'row')} with no judge's score.")
        found = study(ratings, MIN_KAPPA if min_kappa is None else min_kappa)
    show(found, as_json, "agreement", agreement=found)


def calibrate(
    folder: Folder,
    dimension: Annotated[
        str | None, Option(help="Edit this dimension's judge, or with `L2` the diagnoses'.")
    ] = None,
    variance: Annotated[bool, Option(help="Rerun agent and judge, to study noise.")] = True,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Find the judges' faults, and propose an edit if it agrees better with held-out reviews."""
    agent = load_agent(folder, model, api_base)
    from rsi_pipeline.calibrate.faults import Faults
    from rsi_pipeline.calibrate.variance import Variance
    from rsi_pipeline.defs.calibrate import CURING, JUDGE_TAG
    from rsi_pipeline.defs.launch import launch
    from rsi_pipeline.reviews.agreement import agreement
    from rsi_pipeline.reviews.tuned import L2
    from rsi_pipeline.session import Session

    only = dimension and (L2 if dimension in ("L2", L2) else agent.rubric.names(dimension)[0])
    options.pass_to_jobs(model, api_base)
    with Session(agent) as session:
        store, budget = session.store, session.store.ledger.run
        steps = None if variance else CURING
        launch(agent, "calibrate", budget, tags={JUDGE_TAG: only} if only else {}, assets=steps)
        if store.judge_rounds.awaiting_proposal():
            launch(agent, "publish", budget)
        round_, trial = store.judge_rounds.latest_with_trial()
        found = {
            "agreement": agreement(agent, store),
            "faults": store.reviews.study(Faults),
            **output.outcome(round_, trial),
            "variance": store.reviews.study(Variance) if variance else None,
        }
        cost = store.ledger.spent()
    document = {"agent": agent.name, **found, "cost": cost}
    show(document, as_json, "calibration", ending(cost, trial), **found)
