"""Deletes a line that is blamed with confidence."""

from functools import partial

from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft


def drafts(brief: Brief) -> list[Draft]:
    """Blame has rerun the failures without it, so it is known whether this can gain."""
    blame, lines = brief.target.blame, [line for line in brief.suspects if not line.describes]
    if not (brief.is_sure and blame and lines and blame.lines[0].mends_most):
        return []
    # Where another line says the right thing, a rewrite would only repeat that one.
    covers = brief.own if blame.finding == "conflict" else ()
    return [Draft([partial(brief.instead_of, line, "") for line in lines], covers=covers)]
