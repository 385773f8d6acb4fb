"""Which failures stand for an issue, and what a model is shown of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from more_itertools import map_reduce, unique_everseen

from rsi_pipeline._util.text import strings
from rsi_pipeline._util.words import quotes, words
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.graders.check import Check
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Result

EXAMPLES, PARTS_OF_A_VIEW = 3, 12  # each example gets one part
ENOUGH_ALIKE = 4
GIST_CHARACTERS = 1500


def typical(failures: Sequence[Result], dimension: str, own: Collection[str]) -> list[Result]:
    """One failure of each subject, among those likeliest to have one cause.

    Those are the issue's `own`, and any other that a check faults in the same words.
    """
    ordered = sorted(failures, key=lambda result: result.asked.id not in own)
    ordered = list(unique_everseen(ordered, lambda result: result.asked.subject))
    alike = map_reduce(ordered, lambda result: words(result.scores[dimension].note)).values()
    groups = [group for group in alike if not own or group[0].asked.id in own]
    groups.sort(key=lambda group: (-sum(r.asked.id in own for r in group), -len(group)))
    if groups and len(groups[0]) >= ENOUGH_ALIKE:
        return groups[0]
    return [result for group in groups for result in group]


def shown(dimension: Dimension, result: Result, characters: int) -> dict[str, Any]:
    fields = evidence_for(dimension, result.rollout or result.asked, characters).fields
    return {name: value for name, value in fields.items() if value is not None}


def gist(dimension: Dimension, result: Result) -> str:
    """Its question, its answer and the judge's note, for finding lines that bear on it."""
    fields = shown(dimension, result, GIST_CHARACTERS)
    said = strings([fields.get("input"), fields.get("output")])
    return " ".join([*said, result.scores[dimension.name].note])


def by_right_answer(dimension: Dimension, rows: Iterable[Trace]) -> dict[str, list[Trace]]:
    """Empty unless a check knows the texts that an answer must be, or hold."""
    check, found = dimension.grader, defaultdict(list)
    if isinstance(check, Check) and check.kind in ("equals", "contains"):
        for row in rows:
            for text in strings(check.expected(row)):
                found[text].append(row)
    return dict(found)


def loses_any(answers: Iterable[str], before: str, after: str) -> bool:
    """Whether a change to the prompt takes out its last mention of one of these."""
    return any(quotes(before, text) and not quotes(after, text) for text in answers)
