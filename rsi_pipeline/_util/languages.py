"""The everyday words of about forty languages, from wordfreq."""

from collections.abc import Sequence
from functools import cache
from itertools import chain

from rsi_pipeline._util.words import bare_words, folded

# On the Zipf scale. About 7,000 words of a language reach 4, 1,000 reach 5, and 100 reach 6.
EVERYDAY, BASIC, COMMONEST = 4, 5, 6
ENOUGH_WORDS = 6  # to tell a language by
PLAINLY_ENGLISH = 0.7  # the share of everyday English words at which no other list is read


@cache
def vocabulary(language: str, least_zipf: int = EVERYDAY) -> frozenset[str]:
    import wordfreq

    # One band for each hundredth on the scale, from 9 down. The library's cache would keep all.
    bands = wordfreq.get_frequency_list.__wrapped__(language, "small")
    return frozenset(folded("\n".join(chain(*bands[: (9 - least_zipf) * 100 + 1]))).split())


def language_of(text: str) -> str:
    """The language that knows most of the words, or "" if none does. English wins a near tie."""
    import wordfreq

    words = [word for word in bare_words(folded(text)) if not word.isdecimal()]
    english = _known(words, "en")
    if english >= PLAINLY_ENGLISH * len(words):
        return "en"
    languages = sorted(wordfreq.available_languages("small"))
    best = max(languages, key=lambda language: (_known(words, language), language == "en"))
    if _known(words, best) <= english + 1 and all(map(str.isascii, words)):
        return "en"
    return best if _known(words, best) else ""


def _known(words: Sequence[str], language: str) -> int:
    return sum(map(vocabulary(language).__contains__, words))
