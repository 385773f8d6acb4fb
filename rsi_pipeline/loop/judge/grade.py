"""Scores traces that are in no store."""

import secrets
from contextlib import closing
from typing import Any

from rsi_pipeline._util.text import strings
from rsi_pipeline.config import Budget, Judging, Model, Models
from rsi_pipeline.core.records import Graded, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.sdk.redaction.redactor import Redactor


class NoLedger:
    """Keeps nothing, and limits nothing."""

    def cached(self, *_: Any, **__: Any) -> None:
        return None

    hold = release = record = wait_for_turn = pause = cached


def grade_traces(traces: list[Trace], rubric: Rubric, model: Model, votes: int) -> list[Graded]:
    rubric.load_graders()
    with closing(Gateway(Models(l1=model), Budget(calls=None), NoLedger())) as gateway:
        redactor = Redactor(seal=secrets.token_hex(), own=strings(rubric.model_dump()))
        judge = Judge(rubric, Judging(votes=votes), gateway, redactor.text)

        def one(trace: Trace) -> Graded:
            trace = redactor.restored(trace)  # the recorder may have redacted it
            scores = [
                judge.score(trace if dimension.is_coded else redactor.record(trace), dimension)
                for dimension in judge.dimensions_for(trace)
            ]
            return Graded(id=trace.id, scores=scores)

        return gateway.map(one, traces, "Grading")
