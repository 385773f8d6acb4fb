"""The contests in which rival edits are compared on training rows, before any runs on dev."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean

from more_itertools import map_reduce

from rsi_pipeline._util.text import count
from rsi_pipeline.core.records import Issue, Rule, Trace
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.problem import Problem, Target
from rsi_pipeline.loop.optimize.wording import Wording

PATIENCE = 4  # a leader that has no gain runs on this many times the first rows
MANY_ROWS = 5
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Aspect:
    """A part of a dimension that code can check alone, such as one argument of a call."""

    name: str
    is_right: Callable[[Trace], bool | None]  # None where the run does not show it


@dataclass(eq=False)
class Edit:
    """One answer to an issue, and how it changed the issue's dimension on each row."""

    issue: Issue
    rules: list[Rule]
    contest: "Contest"
    rows: Sequence[Trace]
    aspect: Aspect | None = None
    changes: dict[str, float] = field(default_factory=dict)
    detail: str = NOT_MEASURED  # how it did in its contest, for the round's report

    @property
    def text(self) -> str:
        texts = (rule.text or f"(deleted) {rule.replaces}" for rule in self.rules)
        return " ".join(dict.fromkeys(texts))  # several descriptions may get the same words

    def size(self, parent: Wording) -> tuple[int, ...]:
        return parent.edited(self.rules).distance(parent)

    def measure(
        self, adapter: Adapter, parent: Wording, wording: Wording, rows: Sequence[Trace]
    ) -> None:
        found = {row.id: adapter.change(parent, wording, row, self.issue.dimension) for row in rows}
        self.changes |= {row: change for row, change in found.items() if change is not None}

    def report(self, gain: float) -> None:
        if self.changes:
            self.detail = f"{gain * 100:+.0f} on {count(len(self.changes), 'training row')}"


@dataclass(frozen=True)
class Contest:
    winners: Callable[[Problem, list[Target], Wording, list[Edit]], list[Edit]]
    sweeps: bool = False  # its winners answer all the issues of their dimension
    dev_note: str = ""  # follows an edit's gain on dev in the round's report


def rules_of(edits: Iterable[Edit]) -> list[Rule]:
    return [rule for edit in edits for rule in edit.rules]


def _race(problem: Problem, turn: list[Target], parent: Wording, edits: list[Edit]) -> list[Edit]:
    """Gives the best edit for each dimension, where that gains, the largest gain first.

    The better half of the edits go on to twice as many rows. One prompt carries an edit for every
    dimension, and each edit is measured on its own, so three dimensions race for the price of one.
    """
    by_name = map_reduce(edits, lambda edit: edit.issue.dimension)
    lanes, dimensions = list(by_name.values()), list(map(problem.rubric.dimension, by_name))
    relevant = [row for row in problem.rows.train if any(d.concerns(row) for d in dimensions)]
    sample, first_rows = problem.sample(turn, relevant), problem.settings.train_rows

    def gain(edit: Edit) -> float:
        return sample.gain(edit.changes)

    def better_half(lane: list[Edit]) -> list[Edit]:
        ranked = sorted(lane, key=lambda edit: (-round(gain(edit), 9), edit.size(parent)))
        # The strata's weights can part edits that differ by less than one row.
        least = max(gain(ranked[0]) - 0.99 * _step(lane), 0)
        equal = [edit for edit in ranked if gain(edit) > least]
        ranked = sorted(equal, key=lambda edit: edit.size(parent)) + ranked[len(equal) :]
        if gain(ranked[0]) > 0 and _mends_all(problem, parent, ranked[0]):
            return ranked[:1]
        return ranked[: (len(ranked) + 1) // 2]

    start, end = 0, first_rows
    while rows := sample.rows[start:end]:
        heats = heats_of(lanes)
        wordings = [parent.edited(rules_of(heat)) for heat in heats]
        while wordings and not problem.affords([parent, *wordings], rows, turn):
            wordings.pop()
        if len(wordings) < (min(2, len(heats)) if start else 1):
            break
        problem.adapter.run([parent, *wordings], rows, by_name)
        for wording, heat in zip(wordings, heats, strict=False):
            for edit in heat:
                edit.measure(problem.adapter, parent, wording, rows)
                edit.report(gain(edit))
        lanes = [better_half(lane[: len(wordings)]) for lane in lanes]
        # A few rows cannot show that an edit is useless, so a leader with no gain runs on.
        patient = end < PATIENCE * first_rows
        if all(len(lane) == 1 if gain(lane[0]) > 0 else not patient for lane in lanes):
            break
        start, end = end, 2 * end
    return sorted((lane[0] for lane in lanes if gain(lane[0]) > 0), key=gain, reverse=True)


def _step(lane: list[Edit]) -> float:
    """What the smallest change of one row adds to a gain."""
    steps = (abs(c) / len(edit.changes) for edit in lane for c in edit.changes.values() if c)
    return min(steps, default=0)


def _mends_all(problem: Problem, parent: Wording, edit: Edit) -> bool:
    """No rival can pass an edit that has mended many rows, and got none wrong."""
    before = (problem.adapter.results[parent, row].values for row in edit.changes)
    after = (
        v[edit.issue.dimension] + c for v, c in zip(before, edit.changes.values(), strict=True)
    )
    return sum(change > 0 for change in edit.changes.values()) >= MANY_ROWS and min(after) > 0.999


def _on_own_rows(
    problem: Problem, turn: list[Target], parent: Wording, edits: list[Edit]
) -> list[Edit]:
    """Edits with the same rows are rivals. Gives the best of each such group, where that gains."""
    lanes = map_reduce(edits, lambda edit: edit.rows[0].id).values()
    for heat in heats_of(lanes):
        wording, rows = parent.edited(rules_of(heat)), [row for e in heat for row in e.rows]
        if not problem.affords([parent, wording], rows, turn):
            break
        problem.adapter.run([parent, wording], rows, {edit.issue.dimension for edit in heat})
        for edit in heat:
            edit.measure(problem.adapter, parent, wording, edit.rows)
            edit.report(fmean(edit.changes.values() or [0]))
    best = (min(lane, key=lambda e: (-sum(e.changes.values()), e.size(parent))) for lane in lanes)
    return [edit for edit in best if sum(edit.changes.values()) > 0]


def _unopposed(
    problem: Problem, turn: list[Target], parent: Wording, edits: list[Edit]
) -> list[Edit]:
    for edit in edits:
        edit.detail = "had no rival"
    return edits


def heats_of(lanes: Iterable[list[Edit]]) -> list[list[Edit]]:
    """The first edit of each lane, then the second of each, and so on."""
    return [list(filter(None, heat)) for heat in zip_longest(*lanes)]


RACE = Contest(_race)
ON_OWN_ROWS = Contest(_on_own_rows, True, ", together with the other codes' guidance")
UNOPPOSED = Contest(_unopposed, sweeps=True)
