"""What L1's input is billed at, by each provider's price rules. The votes are scripted."""

import json
import os
import random
from collections.abc import Hashable
from contextlib import closing
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import typer

from rsi_pipeline.config import Budget, Judging, Model, Models
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.ingest.readers.files import read_files
from rsi_pipeline.loop.judge.grade import NoLedger
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.models import provider, requests
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.limits import THINKING
from rsi_pipeline.models.profiles import profile_of
from rsi_pipeline.models.tasks import instructions, schema_of
from rsi_pipeline_tests.support.providers import PROVIDERS

DISSENT = 0.1  # the chance that a vote differs from the rest
LEVELS = {1: "It is broken.", 2: "It is met in part.", 3: "It is met."}
GATHER = ["What the user asked for", "What the agent changed"]
QUESTIONS = [{"ask": "Did the user agree first?"}, {"ask": "Was nothing else changed?"}]
RUBRIC = Rubric.model_validate(
    {
        "dimensions": [
            {"name": "resolved", "description": "The request is dealt with.", "levels": LEVELS},
            {"name": "grounded", "description": "Each fact comes from a tool.", "levels": LEVELS},
            {"name": "tone", "description": "The agent is brief and polite.", "levels": LEVELS},
            {
                "name": "consent",
                "description": "A booking is changed only with consent.",
                "checklist": {"gather": GATHER, "questions": QUESTIONS},
            },
            {
                "name": "identity",
                "description": "The user is known before a booking is read.",
                "checklist": {"gather": ["The id"], "questions": [{"ask": "Was the id given?"}]},
            },
        ]
    }
)


def billed(kind: Any, traces: list[Trace]) -> tuple[float, float]:
    """Dollars for input: with each vote sent alone, its rule first and unmarked, and as L1 does."""
    dollars, rng = [], random.Random(0)

    def grade(_: Any) -> dict[str, Any]:
        agrees = rng.random() > DISSENT
        answers = dict.fromkeys(["answer_1", "answer_2"], "yes" if agrees else "no")
        evidence: dict[str, Any] = {"evidence_1": [], "evidence_2": []}
        return evidence | answers | {"note": "It is so.", "level": 3 if agrees else 1}

    for arm in (_each_vote_alone, _as_l1):
        profile_of.cache_clear()
        with closing(kind()) as server, patch.dict(os.environ, server.environment):
            server.script["grade"] = grade
            gateway = Gateway(Models(l1=Model(name=kind.name)), Budget(calls=None), NoLedger())
            for trace in traces:
                arm(Judge(RUBRIC, Judging(), gateway), trace)
            dollars.append(server.billed_input)
    return dollars[0], dollars[1]


def _as_l1(judge: Judge, trace: Trace) -> None:
    judge.score_all(trace)


def _each_vote_alone(judge: Judge, trace: Trace) -> None:
    """A provider's automatic cache still serves the second vote and the third."""
    model = judge.gateway.models.l1
    profile_of(model).refused.add("cache mark")
    for dimension in RUBRIC.dimensions:
        task, fields = (
            judge.voting.task(dimension.name, "run"),
            judge.evidence(trace, dimension).fields,
        )
        lines = (f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in fields.items() if v)
        messages = [
            {"role": "system", "content": instructions(task)},
            {"role": "user", "content": "\n".join(lines)},
        ]
        request = requests.request_for(messages, schema_of(cast(Hashable, task)), THINKING)
        for _ in range(judge.settings.votes):
            provider.complete_alone(model, dict(request))


def main(file: Path, runs: int = 50) -> None:
    """Judges the first traces of FILE on five dimensions, with three votes."""
    traces = [trace for trace in read_files([file])[0] if trace.output][:runs]
    print("| Provider | Each vote alone | L1 | Share |\n|---|--:|--:|--:|")
    for kind in (kind for kind in PROVIDERS if kind.prices):
        before, after = billed(kind, traces)
        print(f"| {kind.title} | ${before:.2f} | ${after:.2f} | {after / before:.0%} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
