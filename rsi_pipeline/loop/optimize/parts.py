"""GEPA's view of a wording: a component for each section of the prompt, and each description."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

from gepa.core.adapter import EvaluationBatch

from rsi_pipeline.core.lines import Line, section_starts
from rsi_pipeline.core.records import Rewording, Trace
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.wording import Wording


class Parts:
    """GEPA's adapter."""

    propose_new_texts = None

    def __init__(self, adapter: Adapter, baseline: str, descriptions: Mapping[str, str]) -> None:
        self._adapter, self._descriptions = adapter, descriptions
        self._rows, starts = baseline.splitlines(keepends=True), section_starts(baseline)
        offsets = accumulate(map(len, self._rows), initial=0)
        self._section_of = [f"section {bisect(starts, offset)}" for offset in offsets]

    def split(self, wording: Wording) -> dict[str, str]:
        """Every wording has the baseline's sections, whatever became of their headings."""
        found = dict.fromkeys(self._section_of, "")
        for name, row in self._placed(wording.prompt):
            found[name] += row
        described = wording.descriptions(self._descriptions)
        return found | {f"tool {place}": text for place, text in described.items()}

    def join(self, candidate: Mapping[str, str]) -> Wording:
        today = self._descriptions.items()
        found = (Rewording(place, old, candidate[f"tool {place}"]) for place, old in today)
        prompt = "".join(candidate[name] for name in dict.fromkeys(self._section_of))
        return Wording(prompt, tuple(sorted(each for each in found if each.old != each.new)))

    def name_of(self, line: Line, wording: Wording) -> str:
        if line.describes:
            return f"tool {line.describes}"
        before = wording.prompt[: line.start + 1].splitlines()
        return self._placed(wording.prompt)[len(before) - 1][0]

    def evaluate(
        self, batch: list[Trace], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Result, None]:
        adapter, wording = self._adapter, self.join(candidate)
        adapter.run([wording], batch)
        return EvaluationBatch(
            outputs=[None] * len(batch),
            scores=[adapter.score(wording, row) for row in batch],
            trajectories=[adapter.results[wording, row.id] for row in batch],
        )

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Result, None],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {}  # each kind of edit gets a `Brief`, which holds more than the minibatch

    def _placed(self, prompt: str) -> list[tuple[str, str]]:
        """Each line with its section. A new line is in that of the line before it."""
        rows, found = prompt.splitlines(keepends=True), []
        matcher = SequenceMatcher(None, self._rows, rows, autojunk=False)
        for _, start, end, first, last in matcher.get_opcodes():
            for n, row in enumerate(rows[first:last]):
                found.append((self._section_of[max(min(start + n, end - 1), 0)], row))
        return found
