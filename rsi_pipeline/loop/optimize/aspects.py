"""A contest in which each edit is measured on the one aspect of a run that it is about.

One wrong argument fails a call, so the score would hide a line that mends another argument.
"""

from itertools import islice

from more_itertools import interleave_longest, map_reduce, unique_everseen

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.pruning import CONTRADICTS, contradicting
from rsi_pipeline.loop.optimize.race import Contest, Edit, heats_of, rules_of
from rsi_pipeline.loop.optimize.rows import Sample
from rsi_pipeline.loop.optimize.wording import Wording

MINIBATCHES = 3
LEAST_MENDED = 3  # subjects. Any line sways one or two by luck, and may harm other aspects


def _by_aspect(
    problem: Problem, turn: list[Target], parent: Wording, edits: list[Edit]
) -> list[Edit]:
    """Gives the best edit of each aspect, where that gains. One wording carries one of each."""
    lanes = list(map_reduce(edits, lambda e: (e.issue.id, e.aspect and e.aspect.name)).values())
    heats, rows = heats_of(lanes), _rows_for(problem, lanes)
    wordings = [parent.edited(rules_of(heat)) for heat in heats]
    while rows and not problem.affords([parent, *wordings], rows, turn):
        if len(wordings) > 1 and len(rows) <= problem.settings.train_rows:
            wordings.pop()
        else:
            rows.pop()
    problem.adapter.run([parent, *wordings], rows, {edit.issue.dimension for edit in edits})
    gains = {
        edit: _measure(problem, edit, (parent, wording), rows)
        for wording, heat in zip(wordings, heats, strict=False)
        for edit in heat
    }

    def earns(edit: Edit) -> bool:
        mended = {row.subject for row in rows if edit.changes.get(row.id, 0) > 0}
        return gains.get(edit, 0) > 0 and len(mended) >= LEAST_MENDED

    def agrees(edit: Edit) -> bool:
        if found := contradicting(problem, parent, edit):
            edit.detail += CONTRADICTS
        return not found

    ranked = (
        sorted(filter(earns, own), key=lambda e: (-gains[e], e.size(parent))) for own in lanes
    )
    return [edit for lane in ranked for edit in islice(filter(agrees, lane), 1)]


def _rows_for(problem: Problem, lanes: list[list[Edit]]) -> list[Trace]:
    """Each aspect's failures in turn. Every third row is another one, which an edit might break."""
    own = list(unique_everseen(interleave_longest(*(e.rows for e, *_ in lanes)), lambda r: r.id))
    aimed = {row.id for row in own}
    others = [row for row in problem.rows.train if row.id not in aimed]
    mixed = interleave_longest(own[::2], own[1::2], others)
    return list(islice(mixed, MINIBATCHES * problem.settings.train_rows))


def _measure(
    problem: Problem, edit: Edit, sides: tuple[Wording, Wording], rows: list[Trace]
) -> float:
    assert edit.aspect
    for row in rows:
        runs = (problem.adapter.results[wording, row.id].rollout for wording in sides)
        old, new = (edit.aspect.is_right(run) if run else None for run in runs)
        if old is not None and new is not None:
            edit.changes[row.id] = new - old
    edit.report(gain := Sample(problem.rows.train, [{r.id for r in edit.rows}]).gain(edit.changes))
    return round(gain, 9)


BY_ASPECT = Contest(_by_aspect, dev_note=", together with the other lines about calls")
