"""What embeddings say of diagnoses: which lie together, and which issues each lies near."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from more_itertools import map_reduce

from rsi_pipeline.core.records import Diagnosis
from rsi_pipeline.models.embeddings import Embedder

CLUSTER_COSINE = 0.45


def _vectors(embed: Embedder, sentences: list[str]) -> np.ndarray:
    """What the agent should do counts twice, or sentences would cluster by their topic."""
    advice = [sentence.split(" should ", 1)[-1] for sentence in sentences]
    sums = np.add(*np.split(embed([*sentences, *advice]), 2))
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def clusters_of(embed: Embedder, diagnoses: list[Diagnosis]) -> list[list[Diagnosis]]:
    """The largest comes first, and in each its most typical diagnosis."""
    from sklearn.cluster import AgglomerativeClustering

    times = Counter(each.sentence for each in diagnoses)
    if len(sentences := sorted(times)) < 2:
        return [diagnoses] * len(sentences)
    vectors = _vectors(embed, sentences)
    numbers = AgglomerativeClustering(
        None, metric="cosine", linkage="average", distance_threshold=1 - CLUSTER_COSINE
    ).fit_predict(vectors)
    weighted = vectors * np.array([[times[sentence]] for sentence in sentences])
    centres = {number: weighted[numbers == number].sum(axis=0) for number in set(numbers)}
    place = {
        sentence: (number, -round(float(vector @ centres[number]), 5), sentence)
        for sentence, vector, number in zip(sentences, vectors, numbers, strict=True)
    }
    in_order = sorted(diagnoses, key=lambda each: place[each.sentence])
    found = map_reduce(in_order, lambda each: place[each.sentence][0])
    return sorted(found.values(), key=len, reverse=True)


def likeness(embed: Embedder, sentences: list[str], groups: Sequence[list[str]]) -> np.ndarray:
    """A row for each sentence, with its mean cosine to each group's texts."""
    vectors = _vectors(embed, [*sentences, *(text for group in groups for text in group)])
    ends = np.cumsum([len(sentences), *map(len, groups)])
    own, *others = np.split(vectors, ends[:-1])
    return own @ np.array([group.mean(axis=0) for group in others]).T
