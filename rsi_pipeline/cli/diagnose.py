"""The commands that show the scorecard, and the lines behind an issue."""

from typing import Annotated

from typer import Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.cli.options import ApiBase, Folder, Json, Model, open_session
from rsi_pipeline.cli.output import TOP_ISSUES, ending, show, warn


def issues(
    folder: Folder,
    everything: Annotated[bool, Option("--all", help="List the small issues too.")] = False,
    rename: Annotated[
        tuple[str, str] | None, Option(metavar="ID TITLE", help="Give an issue a new title.")
    ] = None,
    merge: Annotated[
        tuple[str, str] | None, Option(metavar="ID INTO", help="Count two issues as one.")
    ] = None,
    dismiss: Annotated[
        str | None, Option(metavar="ID", help="Set an issue aside. No edit aims at it.")
    ] = None,
    restore: Annotated[
        str | None, Option(metavar="ID", help="Undo a merge or a dismissal.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the scorecard: the issues, ranked by the subjects that they affect."""
    from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
    from rsi_pipeline.reviews.agreement import flag_notes

    with open_session(folder) as session:
        if rename:
            session.store.decide(lambda made: made.renamed(*rename))
        if merge:
            session.store.decide(lambda made: made.merged(*merge))
        if dismiss:
            session.store.decide(lambda made: made.dismissed(dismiss))
        if restore:
            session.store.decide(lambda made: made.restored(restore))
        card = scorecard_of(session.agent, session.store)
        warn(*flag_notes(session.agent, session.store))
    most = len(card.issues) if everything else TOP_ISSUES
    show(card, as_json, "scorecard", card=card, most=most)


def blame(
    folder: Folder,
    issue: Annotated[str, Option(metavar="ID", help="As `rsi issues` lists it.")] = "",
    dimension: Annotated[
        str, Option(metavar="NAME", help="Default: the one with the most low scores.")
    ] = "",
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Name the lines of the prompt that cause an issue, by rerunning its failures without them."""
    if issue and dimension:
        raise RsiError("Give --issue or --dimension, and not both.")
    with open_session(folder, model, api_base) as run:
        run.agent.rubric.names(dimension or None)  # raises for one that the rubric lacks
        from rsi_pipeline.core.weeks import weeks_between
        from rsi_pipeline.loop import round as loop
        from rsi_pipeline.loop.ingest.inputs import weeks_waiting

        warn(rows=loop.ingest(run, weeks_waiting(run.agent, run.store)))
        with_traces = run.store.traces.per_week()
        loop.score(run, [w for w in weeks_between(*run.store.window()) if w in with_traces])
        found, cost = loop.blame(run, issue, dimension), run.store.ledger.spent()
    document = {
        "agent": run.agent.name,
        **found.model_dump(exclude={"prompt", "baseline"}),
        "cost": cost,
    }
    show(document, as_json, "blame", ending(cost), blame=found)
