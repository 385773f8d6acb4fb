"""Causes from earlier weeks, so that L2 describes one problem in one way."""

from typing import Any

from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.records import Diagnosis

REMEMBERED = 500  # the newest diagnoses of a dimension
SHOWN = 2
LEAST_COSINE = 0.5


def recall(embed: Embedder, finding: str, earlier: list[Diagnosis]) -> list[dict[str, Any]]:
    causes = {d.sentence: d.cause for d in earlier}
    sentences = list(causes)
    nearest = embed.nearest(finding, sentences, SHOWN, LEAST_COSINE)
    return [{"mistake": sentences[n], "cause": causes[sentences[n]]} for n in nearest]
