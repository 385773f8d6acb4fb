"""Ranks texts by the spelling that they share with others. It needs no model, in any language."""

from collections.abc import Sequence

from rsi_pipeline._util.words import words

LONGEST = 2000  # characters of a text that are read


def _likeness(texts: Sequence[str], others: Sequence[str]) -> list[float]:
    """For each text, its mean cosine to the others."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    ours, theirs = ([words(text[:LONGEST]) or "-" for text in side] for side in (texts, others))
    if not (ours and theirs):
        return [0.0] * len(ours)
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    cosines = vectorizer.fit_transform(ours) @ vectorizer.transform(theirs).T
    return list(cosines.toarray().mean(axis=1))


def most_like(texts: Sequence[str], others: Sequence[str]) -> list[int]:
    """The positions of the texts, the most alike first."""
    found = _likeness(texts, others)
    return sorted(range(len(texts)), key=lambda n: -found[n])
