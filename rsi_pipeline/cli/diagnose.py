"""The command that shows the scorecard."""

from typing import Annotated

from typer import Option

from rsi_pipeline.cli.options import Folder, Json, open_session
from rsi_pipeline.cli.output import TOP_ISSUES, show, warn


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
