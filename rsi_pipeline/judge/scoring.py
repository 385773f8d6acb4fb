"""Scores a trace on each dimension of a rubric."""

from typing import Any

from rsi_pipeline.config import Judging, Role
from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.judge import checks, coded, criteria, votes
from rsi_pipeline.judge.evidence import Evidence, evidence_for
from rsi_pipeline.judge.parts import has_run, narrowed
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask, instructions
from rsi_pipeline.records import Score, Trace
from rsi_pipeline.rubric import Dimension, Rubric
from rsi_pipeline.text import digest, is_blank, lowered
from rsi_pipeline.workspace import files_after, original

SAMPLING_TEMPERATURE = 0.7


class Judge:
    def __init__(self, rubric: Rubric, settings: Judging, gateway: Gateway) -> None:
        self.rubric, self.settings, self.gateway = rubric, settings, gateway
        self._tasks = {
            d.name: criteria.task_for(d, rubric) for d in rubric.dimensions if not d.is_coded
        }
        self.versions = {d.name: self._version(d) for d in rubric.dimensions}

    def score_all(self, trace: Trace, scope: str = "") -> list[Score]:
        return [self.score(trace, dimension, scope) for dimension in self.dimensions_for(trace)]

    def dimensions_for(self, trace: Trace) -> list[Dimension]:
        return [d for d in self.rubric.dimensions if checks.concerns(d, trace)]

    def values(
        self, asked: Trace, rollout: Trace | None, scope: str = ""
    ) -> dict[str, float | None]:
        """A rollout's scores from 0 to 1, on the dimensions that apply to its input."""
        return {
            d.name: self.score(rollout, d, scope).value if rollout else None
            for d in self.rubric.dimensions
            if checks.applies(d, asked) and not (rollout and _was_passed_by(d, rollout))
        }

    def score(self, trace: Trace, dimension: Dimension, scope: str = "") -> Score:
        def result(level: int | None, note: str, **more: Any) -> Score:
            if level is not None:
                more |= {"value": self.rubric.value_of(level), "low": self.rubric.is_low(level)}
            names = {"trace_id": trace.id, "dimension": dimension.name}
            return Score(
                **names, judge=self.versions[dimension.name], level=level, note=note, **more
            )

        if not checks.applies(dimension, trace):
            return result(None, "The trace has no reference to check against.")
        if trace.unrecorded:
            return result(None, f"It called {', '.join(trace.unrecorded)}, with nothing to replay.")
        if _was_passed_by(dimension, trace):
            return result(None, f"The component {dimension.component} did not run.")
        dimension, trace = narrowed(dimension, trace)
        if is_blank(trace.output) and trace.error:
            return result(self.rubric.levels[0], f"The agent failed: {trace.error[:300]}")
        if is_blank(trace.output) and not dimension.is_about_path:
            return result(None, "The trace holds no answer.")
        if dimension.is_coded:
            share, note = coded.grade(dimension, trace)
            return result(None if share is None else self.rubric.level_for(share), note)
        if dimension.original_passes and files_after(trace) == original(trace):
            return result(self.rubric.levels[-1], "The files are the originals, byte for byte.")

        evidence = self.evidence(trace, dimension)
        if not evidence.whole:
            return result(None, "The evidence is longer than judge.max_characters.")

        ballot = [
            self.vote("l1", dimension, evidence, n, scope) for n in range(self.settings.votes)
        ]
        cast = [level for level, _ in ballot]
        level, majority = votes.decide(cast)
        note = next(note for vote, note in ballot if vote == level)
        if not majority and any(vote is not None for vote in cast):
            note = f"The votes have no majority. {note}"
        return result(level, note, votes=cast, majority=majority)

    def evidence(self, trace: Trace, dimension: Dimension) -> Evidence:
        return evidence_for(dimension, trace, self.settings.max_characters)

    def vote(
        self, role: Role, dimension: Dimension, evidence: Evidence, sample: int, scope: str
    ) -> tuple[int | None, str]:
        """Sample 0 is the model's likeliest answer; the others are drawn at random."""
        try:
            answers = ask(
                self.gateway,
                role,
                self._tasks[dimension.name],
                lowered(evidence.fields) if dimension.ignore_case else evidence.fields,
                temperature=SAMPLING_TEMPERATURE if sample else 0,
                sample=sample,
                scope=scope,
            )
        except (CallFailed, BadReply) as error:
            return None, f"The judge failed: {error}."
        return criteria.read_answers(dimension, self.rubric, answers)

    def _version(self, dimension: Dimension) -> str:
        # Defaults are left out, so that a new optional key does not have history judged again.
        rule = [
            dimension.model_dump(exclude={"invariant"}, exclude_defaults=True),
            self.rubric.scale,
            self.rubric.passing,
        ]
        if dimension.is_coded:
            return digest(rule)
        prompt = instructions(self._tasks[dimension.name])
        return digest(rule, prompt, self.gateway.models.l1.name, self.settings.votes)


def _was_passed_by(dimension: Dimension, trace: Trace) -> bool:
    """A run that failed before it could tell of any part counts against them all."""
    return not has_run(dimension, trace) and bool(trace.parts or not trace.error)
