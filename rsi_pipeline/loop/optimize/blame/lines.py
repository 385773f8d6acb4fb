"""Tests lines against an issue's failures, with reruns that grow with the log of their number."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from scipy.stats import binom

from rsi_pipeline._util.text import count, strings
from rsi_pipeline._util.words import quotes
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Blame, Suspect, Trace
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.loop.optimize.blame.fallbacks import is_fallback
from rsi_pipeline.loop.optimize.blame.reruns import Reruns, Spent, without
from rsi_pipeline.loop.optimize.blame.shortlist import by_suspicion
from rsi_pipeline.loop.optimize.failures import by_right_answer, gist, loses_any
from rsi_pipeline.loop.optimize.likeness import most_like

PROBES, FAILURES, PASSES = 5, 8, 5  # cases that lead the search, test its end, and show harm
FEWEST, ALONE = 3, 3
MOST_CHANGE = 0.7  # the share of the failures that a guilty line changes, at least
MARGIN = 0.5  # by which that share exceeds a harmless line's
BY_CHANCE = 0.01
PARTNERS = 3  # lines that are tried as the other side of a conflict
UNSWAYED = "too few answers change, compared with dropping a harmless line"
REASONS = {
    "line": "The agent follows this line into the mistake, and no right answer depends on it.",
    "twice": "The prompt says the wrong thing twice, so dropping either line alone changes little.",
    "conflict": (
        "These two lines conflict for this agent, whether or not they do for a reader. It follows "
        "the second, which is right, only when the first is gone."
    ),
    "missing": "No line causes these failures: something is missing, or the model cannot do it.",
    "fallback": "The agent falls back on its default for these cases, so a line is missing.",
    "spent": "The budget ended before a line was proven. Raise budget.rollouts.",
    "needed": (
        "No line is proven wrong, so probably something is missing. These lines sway the failures, "
        "but they may be right."
    ),
}


def blame_lines(
    reruns: Reruns, lines: list[Line], failures: list[Result], seen: list[Result], tries: int
) -> Blame:
    """`seen` holds all the training cases. Each of the `tries` finds and tests a suspect."""
    found: list[Suspect] = []
    lead: list[Suspect] = []
    about: dict[str, Any] = {"dimension": reruns.dimension.name, "prompt": reruns.wording.prompt}
    try:
        inquiry = Inquiry(reruns, failures[:FAILURES], seen)
        if len(inquiry.rows) < FEWEST:
            again = f"Only {count(len(inquiry.rows), 'training case')} can be made to fail again"
            return Blame(**about, finding="unknown", reason=f"{again}. It takes {FEWEST}.")
        order = by_suspicion(reruns.adapter, reruns.dimension, lines, inquiry.failures)
        for line, earlier in islice(inquiry.swaying(order), tries):
            lead = [] if earlier else inquiry.lead(line)
            suspects = inquiry.examine(line, earlier, lines)
            if not suspects[0].mends_most:
                suspects = [s for s in suspects if not is_fallback(reruns.adapter, s.text)]
            if not suspects:
                return Blame(**about, finding="missing", reason=REASONS["fallback"])
            found += suspects
            if suspects[0].confident:
                is_conflict = suspects[-1].contradicted
                reason = REASONS["conflict" if is_conflict else "twice" if suspects[1:] else "line"]
                about |= {"finding": "conflict" if is_conflict else "line", "reason": reason}
                return Blame(**about, lines=suspects)
    except Spent:
        if not found:
            return Blame(**about, finding="unknown", reason=REASONS["spent"], lines=lead)
    swaying = sorted((s for s in found if 2 * s.changed > s.failures), key=_rank)
    reason = REASONS["needed" if swaying else "missing"]
    return Blame(**about, finding="missing", reason=reason, lines=swaying)


def _rank(suspect: Suspect) -> float:
    return suspect.broken / max(suspect.passes, 1) - suspect.changed / suspect.failures


class Inquiry:
    def __init__(self, reruns: Reruns, failures: list[Result], seen: list[Result]) -> None:
        self._reruns, self._order = reruns, list[Line]()
        self._passes = [result for result in seen if result.passes(reruns.dimension.name)]
        self._answers = by_right_answer(reruns.dimension, (result.asked for result in seen))
        again = reruns.results((), [result.asked for result in failures])
        self.failures = [result for result in again if result.fails(reruns.dimension.name)]
        self.rows = [result.asked for result in self.failures]
        # How often an answer changes when nothing was dropped.
        gateway, pairs = reruns.adapter.judge.gateway, list(zip(failures, again, strict=True))
        unsteady = sum(gateway.map(reruns.differ, pairs, "Comparing answers"))
        self._noise = (unsteady + 0.5) / (len(failures) + 1)

    def swaying(self, order: list[Line]) -> Iterator[tuple[Line, list[Line]]]:
        """Each line whose loss changes most answers, with those that were dropped beside it.

        The first few go alone, since dropping both sides of a conflict may change nothing. Then
        come groups that double, and last the first few together, in case they repeat each other.
        """
        ends = [*range(ALONE), *(ALONE * 2**n for n in range(len(order).bit_length() + 1))]
        groups = [*(order[start:end] for start, end in pairwise(ends)), order[: ALONE + 1]]
        self._order, seen = order, list[Line]()
        for group in groups:
            while (group := [line for line in group if line not in seen]) and self._sways(group):
                seen.append(group[place := self._first(group)])
                yield group[place], group[:place]

    def _first(self, group: list[Line], beside: Sequence[Line] = ()) -> int:
        """Halves a group that sways the answers, down to the line that tips them."""
        places = range(len(group) - 1)
        return bisect_left(places, True, key=lambda n: self._sways([*beside, *group[: n + 1]]))

    def _sways(self, dropped: list[Line]) -> bool:
        """Whether most of the probes change. The last are run only if they could decide it."""
        rows = self.rows[:PROBES]
        most = len(rows) // 2 + 1
        changed = self._reruns.changed(dropped, rows[:most])
        return changed + (0 < changed < most and self._reruns.changed(dropped, rows[most:])) >= most

    def lead(self, line: Line) -> list[Suspect]:
        """What its first reruns showed, so that edits can try it if the budget ends now."""
        reruns, rows = self._reruns, self.rows[: len(self.rows[:PROBES]) // 2 + 1]
        changed, fixed = reruns.changed([line], rows), len(reruns.passing([line], rows))
        counts = {"failures": len(rows), "changed": changed, "fixed": fixed}
        return [_suspect(line, **counts, doubt="the budget ended")] * bool(changed)

    def examine(self, line: Line, earlier: list[Line], lines: list[Line]) -> list[Suspect]:
        """The line, and any other that it works with or against."""
        if earlier and not self._sways([line]):
            both = [earlier[self._first(earlier, [line])], line]
            twins = [twin for each in both if (twin := self._tested(each, both)).confident]
            return twins or [self._tested(line, [line], is_alone=False)]
        suspect = self._tested(line, [line])
        if suspect.confident and suspect.mends_most:
            with suppress(Spent):
                return [suspect, *self._contradicted(line, lines)]
        return [suspect]

    def _tested(self, line: Line, dropped: list[Line], is_alone: bool = True) -> Suspect:
        reruns, rows = self._reruns, self.rows if is_alone else self.rows[:PROBES]
        changed, fixed = reruns.changed(dropped, rows), len(reruns.passing(dropped, rows))
        is_swayed = changed >= MOST_CHANGE * len(rows)
        is_swayed = is_swayed and changed / len(rows) - self._placebo(dropped) >= MARGIN
        near = self._passes_near(line) if is_swayed else []
        broken = reruns.passing((), failed := reruns.failing(dropped, near))
        near = reruns.passing(dropped, near) + failed  # not the unscored
        counts = {"failures": len(rows), "changed": changed, "fixed": fixed}
        harm = {"passes": len(near), "broken": len(broken)}
        found = _suspect(line, **counts, **harm, has_twin=len(dropped) > 1)
        doubt = self._doubt(line, dropped, found) if is_swayed else UNSWAYED
        return found.but(confident=not doubt, doubt=doubt)

    def _doubt(self, line: Line, dropped: list[Line], found: Suspect) -> str:
        """Why a line that sways the failures is not proven wrong, or nothing if it is."""
        if found.broken:
            return "right answers depend on it"
        if found.failures < PROBES:  # a few may be one question, reworded
            return f"proof takes {PROBES} failures"
        if binom.sf(found.changed - 1, found.failures, self._noise) >= BY_CHANCE:
            return "the answers often change when nothing is dropped"
        if self._holds_an_answer(dropped):
            return "it is the only mention of another case's right answer"
        if found.mends_most:
            return ""
        # With no right answer to break, a line that everything rests on would look guilty.
        if found.passes < FEWEST:
            return "too few right answers could be rerun"
        return "it seems to be meant for other cases" if self._is_for_other_cases(line) else ""

    def _holds_an_answer(self, dropped: list[Line]) -> bool:
        """Reruns can miss this, since the agent may guess such an answer, or never find it."""
        wording = self._reruns.wording
        return loses_any(self._answers, wording.text, without(wording, dropped).text)

    def _is_for_other_cases(self, line: Line) -> bool:
        """Whether it is more like the cases that need the answer it names than the failures."""
        named = (rows for text, rows in self._answers.items() if quotes(line.text, text))
        theirs = [row for rows in named for row in rows[:FAILURES]]
        if not theirs or any(row in self.rows for row in theirs):
            return False
        asked = [" ".join(strings(row.last_message)) for row in (*self.rows, *theirs)]
        return most_like(asked, [line.text])[0] >= len(self.rows)

    def _placebo(self, dropped: list[Line]) -> float:
        """The share of answers that change without a harmless line, since a guess is unsteady."""
        others = [line for line in reversed(self._order[ALONE:]) if line not in dropped]
        others.sort(key=lambda line: line.section != dropped[0].section)
        rows = self.rows[: PROBES - 1]
        return self._reruns.changed(others[:1], rows) / len(rows) if others else 0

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
