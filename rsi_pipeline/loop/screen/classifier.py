"""A small classifier that ranks traces by their risk of a low score, and its test."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rsi_pipeline._util.text import as_text, count, is_blank
from rsi_pipeline.core.records import Screening, Trace
from rsi_pipeline.models.embeddings import Embedder

LONGEST = 600  # characters of a side. The embedding models read little more
OPENING = 100  # characters of a tool's result
NEIGHBOURS, CLOSEST = 10, 3
COUNTS_WEIGHT = 0.3  # of a standardised count, beside embeddings of length 1
TOP, LEAST_LIFT, CHANCE = 0.1, 2, 0.05


class Sketch(NamedTuple):
    """What the classifier knows of a trace. It never sees the reference."""

    asked: str
    did: str
    got: str  # from its tools
    counts: list[int]

    @classmethod
    def of(cls, trace: Trace) -> "Sketch":
        said = [trace.input, *(step.result for step in trace.steps if step.kind == "user")]
        asked, answer = " ".join(map(as_text, reversed(said))), as_text(trace.output)
        calls = trace.tool_calls
        tools = " ".join(dict.fromkeys(call.name for call in calls))
        ended = [(call.error, as_text(call.result)[:OPENING]) for call in reversed(calls)]
        results = [error or result for error, result in ended]
        # A chat log has no mark for a failed call, but its result nearly always has this word.
        errors = sum(bool(error) or "error" in result.lower() for error, result in ended)
        counts = [len(asked), len(answer), len(said), len(calls), errors, is_blank(trace.output)]
        did, got = f"{tools} {answer}".strip(), " ".join(results)
        return cls(asked[:LONGEST], did[:LONGEST], got[:LONGEST], counts)


def features(embed: Embedder, sketches: Sequence[Sketch], known: int) -> np.ndarray:
    """A row for each sketch. Only the first `known` serve as neighbours.

    The best sign of a mistake is an answer unlike those that similar questions got.
    """
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import StandardScaler

    texts = [getattr(sketch, side) for side in ("asked", "did", "got") for sketch in sketches]
    asked, did, got = np.split(embed(texts), 3)
    index = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute").fit(asked[:known])
    found = [index.kneighbors(), index.kneighbors(asked[known:])]  # none is its own neighbour
    distances, near = map(np.vstack, zip(*found, strict=True))
    alike = np.column_stack([(did * did[column]).sum(axis=1) for column in near.T])
    signs = [alike[:, :CLOSEST].mean(axis=1), alike.mean(axis=1), distances.mean(axis=1)]
    signs += [(asked * did).sum(axis=1), np.log1p([sketch.counts for sketch in sketches])]
    scaled = StandardScaler().fit(np.column_stack(signs)[:known]).transform(np.column_stack(signs))
    return np.hstack([asked, did, got, COUNTS_WEIGHT * scaled])


def risks(rows: np.ndarray, failed: Sequence[bool], weights: Iterable[float]) -> np.ndarray:
    """Learns from the first rows, whose outcomes are `failed`, and gives every row its risk."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    return model.fit(rows[: len(failed)], failed, list(weights)).decision_function(rows)


def tested(risk: np.ndarray, failed: Sequence[bool]) -> Screening:
    """It helps if the riskiest tenth fails twice as often as all do, beyond chance."""
    from scipy.stats import hypergeom

    top = np.argsort(-risk, kind="stable")[: round(TOP * len(failed))]
    hits, total = sum(failed[n] for n in top), sum(failed)
    is_sure = hypergeom.sf(hits - 1, len(failed), total, len(top)) < CHANCE
    reason = (
        f"Of {count(len(failed), 'held-out subject')}, {total} had a low score. "
        f"Of the {len(top)} that the screen ranked riskiest, {hits} had one."
    )
    helps = is_sure and hits * len(failed) >= LEAST_LIFT * total * len(top)
    if LEAST_LIFT * total > len(failed):
        reason += " Low scores are so common that a random sample finds enough."
    elif not helps:
        reason += " It must find twice as many as a random pick, beyond chance."
    return Screening(is_on=bool(helps), reason=reason)
