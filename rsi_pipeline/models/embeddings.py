"""Sentence embeddings. They shortlist what might be alike; they never decide."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.languages import language_of
from rsi_pipeline._util.progress import say

# The English model cannot tell two Chinese or Russian sentences apart.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SIZES = {ENGLISH: " (90 MB)", MULTILINGUAL: " (480 MB)"}
LOWER_FLOOR = {MULTILINGUAL: 0.15}  # it puts two wordings of one thing further apart
# The second file is fetched last, so an unfinished download lacks it.
PARTS = ("model.safetensors", "1_Pooling/config.json")

_IN_USE = threading.Lock()  # neither loading a model nor its tokeniser is safe across threads


class Embedder:
    def __init__(self, name: str | None) -> None:
        self._name = name
        self._vectors: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        self._language = cache(language_of)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, so that a dot product is a cosine. Compare only within one call."""
        known = self._vectors[name := self._model_for(texts)]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            with _IN_USE:
                model = _load(name)
                vectors = model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            known.update(zip(new, vectors, strict=True))
        return np.array([known[text] for text in texts])

    def nearest(self, text: str, among: Sequence[str], most: int, floor: float = -1) -> list[int]:
        return self.nearest_each([text], among, most, floor)[0]

    def nearest_each(
        self, texts: Sequence[str], among: Sequence[str], most: int, floor: float = -1
    ) -> list[list[int]]:
        """One row of cosines at a time, so that no table of all pairs is held."""
        if not among:
            return [[] for _ in texts]
        both = [*texts, *among]
        own, others = np.split(self(both), [len(texts)])
        floor -= self.slack(both)
        return [
            [int(n) for n in np.argsort(-cosines, kind="stable")[:most] if cosines[n] >= floor]
            for cosines in (others @ vector for vector in own)
        ]

    def slack(self, texts: Sequence[str]) -> float:
        """How much lower a least cosine must be for these texts than for English ones."""
        return LOWER_FLOOR.get(self._model_for(texts), 0)

    def _model_for(self, texts: Sequence[str]) -> str:
        if self._name:
            return self._name
        return ENGLISH if all(self._language(text) == "en" for text in texts) else MULTILINGUAL


@cache
def _load(name: str) -> Any:
    from huggingface_hub import try_to_load_from_cache
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        at_hand = Path(name).is_dir() or all(try_to_load_from_cache(name, f) for f in PARTS)
        if not at_hand:
            say(f"Downloading the embedding model {name}{SIZES.get(name, '')} from Hugging Face.")
        return SentenceTransformer(name, device="cpu", local_files_only=at_hand)
    except (OSError, ValueError) as error:
        raise RsiError(
            f"The embedding model {name} cannot be loaded ({type(error).__name__}). "
            "Check the network, or set models.embeddings to a folder that holds it."
        ) from error
