"""Races edits on growing samples of training rows, and stops spending on the losers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean

from rsi_pipeline.core.prompts import edited
from rsi_pipeline.core.records import Issue, Rule, Trace
from rsi_pipeline.loop.optimize.adapter import Adapter

LEAST_AIMED = 1 / 3  # of a sample, so that a rare issue is seen in it
PATIENCE = 4  # times the first sample


@dataclass(eq=False)
class Edit:
    """One answer to an issue, and how it changed the issue's dimension on each row."""

    issue: Issue
    rules: list[Rule]
    changes: dict[str, float] = field(default_factory=dict)
    sweeping: bool = False  # it answers all the issues of its dimension, and has no rival
    own_rows: list[Trace] = field(default_factory=list)  # for guidance on one code, those with it

    @property
    def text(self) -> str:
        return " ".join(rule.text or f"(deleted) {rule.replaces}" for rule in self.rules)

    @property
    def growth(self) -> int:
        return sum(len(rule.text) - len(rule.replaces) for rule in self.rules)


def applied(prompt: str, edits: Iterable[Edit]) -> str:
    for edit in edits:
        for rule in edit.rules:
            prompt = edited(prompt, rule.text, rule.replaces)
    return prompt


class Sample:
    """Rows that an edit should mend, mixed with rows that it might break."""

    def __init__(self, rows: Sequence[Trace], aimed: set[str]) -> None:
        self._strata = [[r for r in rows if (r.id in aimed) == side] for side in (True, False)]
        share = max(len(self._strata[0]) / len(rows), LEAST_AIMED)
        places = [
            ((number + 0.5) / max(rate, 1e-9), row)
            for stratum, rate in zip(self._strata, (share, 1 - share), strict=True)
            for number, row in enumerate(stratum)
        ]
        self.rows = [row for _, row in sorted(places, key=lambda place: place[0])]

    def gain(self, edit: Edit) -> float:
        """Over all traffic. A plain mean would count the issue's own rows too heavily."""
        return sum(
            fmean(changes) * len(stratum) / len(self.rows)
            for stratum in self._strata
            if (changes := [edit.changes[row.id] for row in stratum if row.id in edit.changes])
        )


def race(
    adapter: Adapter,
    parent: str,
    edits: list[Edit],
    sample: Sample,
    first_rows: int,
    affordable: Callable[[list[str], list[Trace]], bool],
) -> list[Edit]:
    """Gives the best edit for each dimension, where that gains, the largest gain first.

    One prompt carries an edit for every dimension, and each edit answers for its own. So three
    dimensions race for the price of one.
    """
    names = list(dict.fromkeys(edit.issue.dimension for edit in edits))
    lanes = [[edit for edit in edits if edit.issue.dimension == name] for name in names]
    start, end = 0, first_rows
    while lanes and (rows := sample.rows[start:end]):
        heats = [[lane[n] for lane in lanes if lane[n:]] for n in range(max(map(len, lanes)))]
        prompts = [applied(parent, heat) for heat in heats]
        while prompts and not affordable([parent, *prompts], rows):
            prompts.pop()
        if len(prompts) < (min(2, len(heats)) if start else 1):
            break
        adapter.run([parent, *prompts], rows, names)
        for prompt, heat in zip(prompts, heats, strict=False):
            for edit in heat:
                _measure(adapter, parent, prompt, edit, rows)
        lanes = [_better_half(lane[: len(prompts)], sample) for lane in lanes]
        # A few rows cannot show that an edit is useless, so a leader with no gain runs on.
        patient = end < PATIENCE * first_rows
        if all(len(lane) == 1 if sample.gain(lane[0]) > 0 else not patient for lane in lanes):
            break
        start, end = end, 2 * end
    winners = [lane[0] for lane in lanes if sample.gain(lane[0]) > 0]
    return sorted(winners, key=sample.gain, reverse=True)


def race_by_code(
    adapter: Adapter,
    parent: str,
    edits: list[Edit],
    affordable: Callable[[list[str], list[Trace]], bool],
) -> list[Edit]:
    """The best guidance for each code, where that gains. Each is run on its code's rows alone."""
    lanes: dict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        lanes[edit.own_rows[0].id].append(edit)
    for entrants in zip_longest(*lanes.values()):
        heat = list(filter(None, entrants))
        prompt, rows = applied(parent, heat), [row for edit in heat for row in edit.own_rows]
        if not affordable([parent, prompt], rows):
            break
        adapter.run([parent, prompt], rows, {edit.issue.dimension for edit in heat})
        for edit in heat:
            _measure(adapter, parent, prompt, edit, edit.own_rows)
    best = (
        max(lane, key=lambda e: (sum(e.changes.values()), -e.growth)) for lane in lanes.values()
    )
    return [edit for edit in best if sum(edit.changes.values()) > 0]


def _measure(adapter: Adapter, parent: str, prompt: str, edit: Edit, rows: list[Trace]) -> None:
    found = {row.id: adapter.change(parent, prompt, row, edit.issue.dimension) for row in rows}
    edit.changes |= {row: change for row, change in found.items() if change is not None}


def _better_half(lane: list[Edit], sample: Sample) -> list[Edit]:
    ranked = sorted(lane, key=lambda edit: (-round(sample.gain(edit), 9), edit.growth))
    return ranked[: (len(ranked) + 1) // 2]
