"""Tests lines against an issue's failures, with reruns that grow with the log of their number."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from scipy.stats import binom

from rsi_pipeline._util.text import count
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Blame, Suspect, Trace
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.blame.reruns import Reruns, Spent
from rsi_pipeline.loop.optimize.blame.shortlist import by_suspicion
from rsi_pipeline.loop.optimize.failures import gist
from rsi_pipeline.loop.optimize.likeness import most_like

PROBES, FAILURES, PASSES = 5, 8, 5  # cases that lead the search, test its end, and show harm
FEWEST = 3
MOST_CHANGE = 0.7  # the share of the failures that a guilty line changes, at least
BY_CHANCE = 0.01
PARTNERS = 3  # lines that are tried as the other side of a conflict
REASONS = {
    "line": "The agent follows this line into the mistake, and no right answer depends on it.",
    "twice": "The prompt says the wrong thing twice, so dropping either line alone changes little.",
    "conflict": "These two lines conflict. The agent follows the first, and the second is right.",
    "missing": "No line causes these failures: something is missing, or the model cannot do it.",
    "needed": (
        "No line is proven wrong, so probably something is missing. These lines sway the failures, "
        "but they may be right."
    ),
}


def blame_lines(
    reruns: Reruns, lines: list[Line], failures: list[Result], passes: list[Result], tries: int
) -> Blame:
    """`failures` and `passes` are training cases. Each of the `tries` finds and tests a suspect."""
    found: list[Suspect] = []
    about: dict[str, Any] = {"dimension": reruns.dimension.name, "prompt": reruns.wording.prompt}
    try:
        inquiry = Inquiry(reruns, failures[:FAILURES], passes)
        if len(inquiry.rows) < FEWEST:
            again = f"Only {count(len(inquiry.rows), 'training case')} can be made to fail again"
            return Blame(**about, finding="unknown", reason=f"{again}. It takes {FEWEST}.")
        order = by_suspicion(reruns.adapter, reruns.dimension, lines, inquiry.failures)
        while tries and (place := _first(len(order), inquiry.sways(order))) is not None:
            found += (suspects := inquiry.examine(order.pop(place), order[:place], lines))
            if suspects[0].confident:
                kind = (
                    "line"
                    if not suspects[1:]
                    else "conflict"
                    if suspects[1].contradicted
                    else "twice"
                )
                finding: Any = "conflict" if kind == "conflict" else "line"
                return Blame(**about, finding=finding, reason=REASONS[kind], lines=suspects)
            tries -= 1
    except Spent:
        if not found:
            return Blame(
                **about, finding="unknown", reason="The budget ended before a line was tested."
            )
    swaying = sorted((s for s in found if 2 * s.changed > s.failures), key=_doubt)
    reason = REASONS["needed" if swaying else "missing"]
    return Blame(**about, finding="missing", reason=reason, lines=swaying)


def _doubt(suspect: Suspect) -> float:
    return suspect.broken / max(suspect.passes, 1) - suspect.changed / suspect.failures


def _first(size: int, holds: Callable[[int], bool]) -> int | None:
    """The first place at which `holds` turns true. It doubles its reach, and then halves."""
    low, high = 0, 0
    while low < size:
        if holds(high):
            return low + bisect_left(range(low, high), True, key=holds)
        low, high = high + 1, min(2 * high + 1, size - 1)
    return None


class Inquiry:
    def __init__(self, reruns: Reruns, failures: list[Result], passes: list[Result]) -> None:
        self._reruns, self._passes = reruns, passes
        again = reruns.results((), [result.asked for result in failures])
        self.failures = [result for result in again if result.fails(reruns.dimension.name)]
        self.rows = [result.asked for result in self.failures]
        # How often an answer changes when nothing was dropped.
        gateway, pairs = reruns.adapter.judge.gateway, list(zip(failures, again, strict=True))
        unsteady = sum(gateway.map(reruns.differ, pairs, "Comparing answers"))
        self._noise = (unsteady + 0.5) / (len(failures) + 1)

    def sways(self, order: Sequence[Line], beside: Sequence[Line] = ()) -> Callable[[int], bool]:
        """Whether most answers change once the lines up to a place are dropped."""
        rows = self.rows[:PROBES]
        return lambda n: 2 * self._reruns.changed([*beside, *order[: n + 1]], rows) > len(rows)

    def examine(self, line: Line, earlier: list[Line], lines: list[Line]) -> list[Suspect]:
        """The line, and any other that it works with or against."""
        if earlier and not self.sways([line])(0):
            place = _first(len(earlier), self.sways(earlier, [line]))
            both = [earlier[place or 0], line]
            twins = [self._tested(each, both) for each in both]
            return twins if twins[0].confident else [self._tested(line, [line], is_alone=False)]
        suspect = self._tested(line, [line])
        if suspect.confident and 2 * suspect.fixed > suspect.failures:
            with suppress(Spent):
                return [suspect, *self._contradicted(line, lines)]
        return [suspect]

    def _tested(self, line: Line, dropped: list[Line], is_alone: bool = True) -> Suspect:
        reruns, rows = self._reruns, self.rows if is_alone else self.rows[:PROBES]
        changed, fixed = reruns.changed(dropped, rows), len(reruns.passing(dropped, rows))
        is_swayed = changed >= MOST_CHANGE * len(rows)
        is_proven = is_swayed and binom.sf(changed - 1, len(rows), self._noise) < BY_CHANCE
        near = self._passes_near(line) if is_swayed else []
        broken = reruns.passing((), reruns.failing(dropped, near))
        # With no right answer to break, a line that everything rests on would look guilty.
        is_harmless = not broken and (len(near) >= FEWEST or 2 * fixed > len(rows))
        counts = {"failures": len(rows), "changed": changed, "fixed": fixed}
        harm = {"passes": len(near), "broken": len(broken)}
        return _suspect(line, **counts, **harm, confident=bool(is_proven and is_harmless))

    def _passes_near(self, line: Line) -> list[Trace]:
        """The right answers that are likeliest to depend on the line."""
        texts = [gist(self._reruns.dimension, result) for result in self._passes]
        wrong = gist(self._reruns.dimension, self.failures[0])
        return [
            self._passes[n].asked for n in most_like(texts, [line.text, line.text, wrong])[:PASSES]
        ]

    def _contradicted(self, line: Line, lines: list[Line]) -> list[Suspect]:
        """A line like this one, without which the mended answers fail again."""
        reruns, others = self._reruns, [each for each in lines if each != line]
        rows = reruns.passing([line], self.rows)[:PROBES]
        mended = [gist(reruns.dimension, result) for result in reruns.results([line], rows)]
        for n in most_like([each.text for each in others], [*mended[:2], line.text])[:PARTNERS]:
            if 2 * (lost := len(reruns.failing([line, others[n]], rows))) > len(rows):
                counts = {"failures": len(rows), "changed": lost, "fixed": 0}
                return [_suspect(others[n], **counts, confident=True, contradicted=True)]
        return []


def _suspect(line: Line, **evidence: Any) -> Suspect:
    place = {"line": line.number, "start": line.start, "describes": line.describes}
    return Suspect(text=line.text, **place, **evidence)
