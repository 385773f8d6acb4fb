"""Recognises, in a text that a model wrote, what only a few subjects had written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any
from unicodedata import normalize

import regex

from rsi_pipeline._util.languages import BASIC, COMMONEST, EVERYDAY, language_of, vocabulary
from rsi_pipeline._util.text import as_data, shorten
from rsi_pipeline._util.words import THAI_LIKE, bare_words, folded, is_unspaced, sentences
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.census import Census, Seen

LEAST_FEW, MOST_FEW, FEW_SHARE = 2, 4, 0.02  # subjects
PASSAGE_WORDS, PASSAGE_CHARACTERS, SHORTEST_MESSAGE = 6, 10, 4
LONGEST_UNSPACED_WORD = 6
# Every word is counted. Past this much text, phrases are counted only in an excerpt of each trace.
ALL_PHRASES_CHARACTERS, EXCERPT_CHARACTERS = 10_000_000, 12_000
# An address, a link, or any token with four digits or with a mix of letters and digits.
IDENTIFIER = re.compile(
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|https?://[^\s\"'<>)]*\w|\d(?:[ ./-]?\d){3,}"
    r"|\b(?=\w*\d)(?=\w*[^\W\d])\w{5,}",
    re.ASCII,
)
_ACRONYM = re.compile("[A-Z]|[A-Z]{2,3}s?")
_THAI_LIKE = regex.compile(f"[{THAI_LIKE}]")


@dataclass(frozen=True)
class Word:
    """A word of the model's text, with what is known about it."""

    written: str
    place: int
    capital: bool  # capitalised, and not at the start of a sentence
    zipf: int  # how frequent it is in its language; 0 below EVERYDAY
    public: bool  # in the team's own text
    common: bool  # in the team's text, or among the subjects
    rare_key: str  # the form in which a few subjects wrote it; empty if none did, or many

    @property
    def everyday(self) -> bool:
        return self.zipf >= EVERYDAY

    @property
    def telling(self) -> bool:
        """Whether, beside another word, it may name a person or a place."""
        return bool(self.rare_key and self.zipf < BASIC) or not (self.everyday or self.public)


class UserData:
    def __init__(self, traces: Iterable[Trace], public: str) -> None:
        """Reads `traces` once. `public` is the team's own text, which an edit may repeat."""
        self._words, self._pairs = Census(MOST_FEW + 1), Census(MOST_FEW + 1)
        self._passages = Seen(megabytes=64)
        subjects, tools, read = set(), set(), 0
        for trace in traces:
            subjects.add(trace.subject)
            tools |= {step.name for step in trace.steps}
            texts = list(dict.fromkeys(_texts(_content(trace))))
            plain = _plain(" ".join(set(" ".join(texts).split())))
            self._words.add(trace.subject, _word_keys(plain, self._words.unsettled(set(plain))))
            read += sum(map(len, texts))
            self._add_phrases(trace, texts if read < ALL_PHRASES_CHARACTERS else _excerpt(texts))
        self._few = min(max(int(len(subjects) * FEW_SHARE), LEAST_FEW), MOST_FEW)
        plain = _plain("\n".join([public, *sorted(tools)]))
        self._public, self._public_keys = f" {' '.join(plain)} ", _word_keys(plain, set(plain))

    def copied(self, text: str) -> str | None:
        """The kind of thing that was copied. Never the thing itself: this goes into reports."""
        return next((kind for kind, _ in self._copies(text)), None)

    def may_name(self, text: str) -> bool:
        """Whether a sentence may start with a user's name, which `copied` takes for a verb."""
        return any(word.rare_key and word.written[0].isupper() for word in self._read(text))

    def is_shared(self, value: str) -> bool:
        """Whether more than a few subjects wrote it, or the team did.

        `copied` lets everyday words and small numbers pass, which may be one user's values.
        """
        plain = _plain(value)
        if self._is_public(" ".join(plain)):
            return True
        words = [*(word for word in plain if not is_unspaced(word)), *_character_keys(plain)]
        counts = [*map(self._words.count, words), *map(self._pairs.count, _pairs(plain))]
        return min(counts, default=0) > self._few

    def quoted(self, line: str) -> str | None:
        """As `copied`, for a line of code, where any word may be rare and an address made up."""
        found = (kind for kind, piece in self._quotations(line) if "@" not in piece)
        return next(found, None)

    def to_avoid(self, text: str) -> list[str]:
        """What was copied. Only the model that wrote the text may be shown this."""
        return list(dict.fromkeys(piece for _, piece in self._copies(text)))

    def masked(self, text: str) -> str:
        """Keeps only words known to be harmless, in a text that was written from other traces."""
        for word in self._read(text):
            if not word.common and (word.capital or not word.everyday):
                text = text.replace(word.written, "…")
        return text

    def _add_phrases(self, trace: Trace, texts: list[str]) -> None:
        plain = list(map(_plain, texts))
        self._pairs.add(trace.subject, {pair for each in plain for pair in _pairs(each)})
        short = (" ".join(p) for p in plain if SHORTEST_MESSAGE <= len(p) < PASSAGE_CHARACTERS)
        self._passages.add(passage for each in plain for passage in _passages(each))
        self._words.add(trace.subject, set(short))

    def _copies(self, text: str) -> Iterator[tuple[str, str]]:
        yield from self._quotations(text)
        yield from self._copied_words(self._read(text))

    def _quotations(self, text: str) -> Iterator[tuple[str, str]]:
        for found in IDENTIFIER.findall(folded(text)):
            plain = _plain(found)
            seen = all(p in self._pairs for p in _pairs(plain)) and plain[0] in self._words
            # Traces have their email addresses redacted, so any address counts as copied.
            if (seen or "@" in found) and not self._is_public(" ".join(plain)):
                yield "an identifier", found
        plain = _plain(text)
        for passage in _passages(plain):
            if passage in self._passages and not self._is_public(passage):
                yield "a passage", passage
        for length in range(SHORTEST_MESSAGE, PASSAGE_CHARACTERS):
            for start in range(len(plain) - length + 1):
                span = " ".join(plain[start : start + length])
                if self._words.writers(span) and self._is_rare(self._words, span):
                    yield "a passage", span

    def _copied_words(self, words: list[Word]) -> Iterator[tuple[str, str]]:
        rare = [word for word in words if word.rare_key]
        yield from (("a name", word.written) for word in rare if word.capital)
        yield from (("a rare word", word.written) for word in rare if not word.everyday)
        for first, second in pairwise(words):
            pair = " ".join(_plain(both := f"{first.written} {second.written}"))
            if second.place != first.place + 1 or self._is_public(pair):
                continue
            seldom = self._is_rare(self._pairs, pair)
            # The model may have transliterated a name, so unknown words count as names too.
            strange = any(not (word.common or word.everyday) for word in (first, second))
            starts_a_name = first.capital if strange else seldom and first.written.istitle()
            if starts_a_name and second.capital:
                yield "a name", both
            elif seldom and (first.telling or second.telling):
                yield "a phrase", both
        for first, second in combinations({word.rare_key: word for word in rare}.values(), 2):
            one, other = (set(self._words.writers(word.rare_key)) for word in (first, second))
            if one & other:
                yield from (("rare words", word.written) for word in (first, second))

    def _read(self, text: str) -> list[Word]:
        languages = {"en", language_of(text)} - {""}

        words, place = [], 0
        text = normalize("NFKC", regex.sub(r"\p{DI}", "", text))
        for sentence in sentences(text.replace(": ", "\n")):
            written = self._segmented(bare_words(sentence), languages)
            # In a heading, capitals mark no names.
            heading = 2 * sum(word.istitle() for word in written) > len(written) + 2
            for n, word in enumerate(written):
                place += 1
                capital = word[0].isupper() and n > 0 and not (heading or _ACRONYM.fullmatch(word))
                zipf = _zipf(word, languages)
                public = self._is_public(" ".join(_plain(word)))
                if zipf >= COMMONEST or (public and not capital) or _is_one_character(word):
                    continue  # it identifies nobody
                common, rare_key = self._frequency(word, zipf >= EVERYDAY, capital)
                rare_key = "" if public else rare_key
                words.append(Word(word, place, capital, zipf, public, common or public, rare_key))
        return words

    def _frequency(self, word: str, everyday: bool, capital: bool) -> tuple[bool, str]:
        """Whether the word is common, and if it is not, the form in which a few wrote it."""
        plain = _plain(word)
        if is_unspaced(word):
            keys = list(_character_keys(plain))
            rare = [key for key in keys if self._is_rare(self._words, key)]
            return all(map(self._is_common, keys)), next(iter(rare), "")
        forms = _stems(plain[0])
        # "Refunds" is as common as "refund", but the name "Parker" is no form of "parked".
        if any(map(self._is_common, forms[:1] if capital else forms)):
            return True, ""
        forms = forms[:1] if everyday and not capital else forms
        return False, next((key for key in forms if self._is_rare(self._words, key)), "")

    def _segmented(self, units: list[str], languages: set[str]) -> list[str]:
        """Joins the characters of unspaced scripts into known words, and into runs between them."""

        def known(characters: list[str]) -> bool:
            least = EVERYDAY if characters[1:] else COMMONEST
            return _zipf("".join(characters), languages) >= least

        words: list[str] = []
        start, in_run = 0, False
        while start < len(units):
            spans = (units[start : start + n] for n in range(LONGEST_UNSPACED_WORD, 0, -1))
            found = next(filter(known, spans), None) if is_unspaced(units[start]) else None
            was_in_run, in_run = in_run, is_unspaced(units[start]) and not found
            word = "".join(found := found or [units[start]])
            words.append(words.pop() + word if in_run and was_in_run else word)
            start += len(found)
        return words

    def _is_public(self, phrase: str) -> bool:
        return f" {phrase} " in self._public

    def _is_common(self, key: str) -> bool:
        return key in self._public_keys or self._words.count(key) > self._few

    def _is_rare(self, census: Census, key: str) -> bool:
        is_ours = key in self._public_keys or self._is_public(key)
        return 0 < census.count(key) <= self._few and not is_ours


def _zipf(word: str, languages: set[str]) -> int:
    if word.isdecimal():
        return EVERYDAY if len(word) < 4 else 0
    for zipf in (COMMONEST, BASIC, EVERYDAY):
        if any(folded(word) in vocabulary(language, zipf) for language in languages):
            return zipf
    return 0


def _content(trace: Trace) -> list[Any]:
    said = [step.result for step in trace.history + trace.steps if step.kind == "user"]
    parts = [trace.subject, as_data(trace.input), said, trace.output, trace.reference, trace.error]
    parts += [[step.arguments, step.result, step.error] for step in trace.steps + trace.history]
    parts += [trace.context]
    return parts + [[part.input, part.output, part.error, part.prompt] for part in trace.parts]


def _texts(content: list[Any]) -> Iterator[str]:
    """Every value and key, in order. A string of JSON is parsed, since escapes hide its words."""
    waiting = content[::-1]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and "\\" in value:
            value = as_data(value)
        if isinstance(value, dict):
            waiting += [*value, *reversed(value.values())]
        elif isinstance(value, list):
            waiting += reversed(value)
        elif value is not None:
            yield str(value)


def _excerpt(texts: list[str]) -> list[str]:
    kept, room = [], EXCERPT_CHARACTERS
    for text in texts:
        if room > 0:
            kept.append(shorten(text, EXCERPT_CHARACTERS // 4))
            room -= len(kept[-1])
    return kept


def _plain(text: str) -> list[str]:
    """Its words, without letter case or accents."""
    text = folded(text)
    if text.isascii():
        return re.findall("[a-z0-9]+", text)
    return bare_words(normalize("NFC", re.sub("[\u0300-\u036f]", "", normalize("NFD", text))))


def _is_one_character(word: str) -> bool:
    return not _plain(word) or (is_unspaced(word) and not _plain(word)[1:])


def _word_keys(plain: list[str], distinct: set[str]) -> set[str]:
    keys = {key for word in distinct if not is_unspaced(word) for key in _stems(word)}
    return keys if all(map(str.isascii, distinct)) else keys | set(_character_keys(plain))


def _stems(word: str) -> list[str]:
    """The word, then the word without its last letters: many languages put endings on names."""
    shortest = max(len(word) - (2 if len(word) < 9 else 3), 4 if len(word) < 6 else 5)
    ends = range(len(word) - 1, shortest - 1, -1) if word.isalpha() else ()
    return [word, *(word[:end] for end in ends)]


def _character_keys(plain: list[str]) -> Iterator[str]:
    """In a script without spaces, each run of a short word's length counts as a word."""
    for start, character in enumerate(plain):
        if is_unspaced(character):
            length = 4 if _THAI_LIKE.match(character) else 2
            run = plain[start : start + length]
            if len(run) == length and all(map(is_unspaced, run)):
                yield "".join(run)


def _pairs(plain: list[str]) -> Iterator[str]:
    return map(" ".join, pairwise(plain))


def _passages(plain: list[str]) -> Iterator[str]:
    for start, word in enumerate(plain):
        length = PASSAGE_WORDS
        if is_unspaced(word):
            length = PASSAGE_CHARACTERS * (2 if _THAI_LIKE.match(word) else 1)
        if start + length <= len(plain):
            yield " ".join(plain[start : start + length])
