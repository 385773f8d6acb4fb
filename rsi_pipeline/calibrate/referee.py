"""Casts a judge as the agent and people as its judge, so that the search and the gate apply."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline._util.text import one_line
from rsi_pipeline.calibrate.guidance import guided, parse
from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.core.records import MENDABLE, Review, Score, Trace
from rsi_pipeline.core.subjects import review_subject
from rsi_pipeline.loop.diagnose import causes
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.reviews.queue import Key, ticket
from rsi_pipeline.reviews.tuned import L2, guidance_of

LONGEST_NOTE = 400


@dataclass(frozen=True)
class Reviewed:
    trace: Trace
    score: Score  # by today's judge
    reviews: list[Review]


class Referee(Judge):
    """Scores an answer of L1 on a dimension, or of L2, by the share of reviewers who agree."""

    def __init__(self, judge: Judge, target: str, rows: Mapping[Key, Reviewed]) -> None:
        self.target, self.judge = target, judge
        self.answer = "cause" if target == L2 else "level"
        self._rows = {ticket(key): row for key, row in rows.items()}
        goal = f"Give the {self.answer} that a careful person would give."
        self.goal = Dimension.model_construct(name=target, description=goal)
        rubric = Rubric.model_construct(dimensions=[self.goal])
        super().__init__(rubric, judge.settings, judge.gateway)

    def questions(self) -> list[Trace]:
        """What the judge is shown is the input, and what people said is the reference."""
        return [
            Trace(
                id=name,
                subject=review_subject(row.trace.subject),
                input=self._shown(row),
                reference=[getattr(review, self.answer) for review in row.reviews],
            )
            for name, row in self._rows.items()
        ]

    def instructions(self) -> str:
        """The judge's rule as a prompt. Only guidance starts with a dash, so only it is edited."""
        rubric = self.judge.rubric
        if self.target == L2:
            rule = [f"Cause '{cause}': {meaning}." for cause, meaning in causes.CAUSES.items()]
        else:
            dimension = rubric.dimension(self.target)
            questions = dimension.checklist.questions if dimension.checklist else []
            rule = [f"The rule: {dimension.description}", *(f"Ask: {q.ask}" for q in questions)]
            rule += [f"Level {n}: {text}" for n, text in rubric.meanings(dimension).items()]
        head = "\n".join(" ".join(line.split()) for line in [self.goal.description, *rule])
        lines = [f"- {' '.join(line.split())}" for line in guidance_of(rubric, self.target)]
        return "\n\n".join(filter(None, [head, "\n".join(lines)])) + "\n"

    def run_instructions(self, instructions: str, asked: Trace, scope: str) -> Any:
        rubric = guided(self.judge.rubric, self.target, rules_in(instructions))
        return self._run(rubric, self._rows[asked.id], scope)

    def run_rubric(self, text: str, asked: Trace, scope: str) -> Any:
        """The gate tests the very file that would be shipped."""
        return self._run(parse(text), self._rows[asked.id], scope)

    def score(self, trace: Trace, dimension: Dimension, scope: str = "") -> Score:
        about = {"trace_id": trace.id, "dimension": self.target, "judge": "people"}
        if trace.output is None:
            return Score(**about, note=trace.error or "")
        given = trace.output[self.answer]
        share = fmean(_same(given, wanted) for wanted in trace.reference)
        note = " ".join(
            f"A person gave the {self.answer} {getattr(review, self.answer)}. "
            f"{one_line(review.note, LONGEST_NOTE)}".strip()
            for review in self._rows[trace.id].reviews
        )
        return Score(**about, level=round(share), value=share, low=not share, note=note)

    def _shown(self, row: Reviewed) -> dict[str, Any]:
        dimension = self.judge.rubric.dimension(row.score.dimension)
        shown = evidence_for(dimension, row.trace, self.settings.short_view).fields
        rule = {"rule": dimension.description} if self.target == L2 else {}
        return rule | {name: value for name, value in shown.items() if value is not None}

    def _run(self, rubric: Rubric, row: Reviewed, scope: str) -> dict[str, Any]:
        if self.target != L2:
            dimension = rubric.dimension(self.target)
            alone = rubric.model_copy(update={"dimensions": [dimension]})
            score = self.judge.of(alone).score(row.trace, dimension, scope)
            if score.level is not None:
                return {"note": score.note, "level": score.level}
        else:
            judge = self.judge.of(rubric)
            case = causes.regrade(judge, row.trace, row.score)
            found = case and causes.diagnose(judge, case, row.trace.prompt or "", scope=scope)
            if found and found.cause:
                return {"note": found.sentence, "cause": found.cause}
        raise CallFailed("the judge gave no answer")


def _same(given: Any, wanted: Any) -> bool:
    """`prompt` and `model` have one consequence, so no edit is spent on telling them apart."""
    return given == wanted or (given in MENDABLE and wanted in MENDABLE)
