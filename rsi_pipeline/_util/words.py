"""Text in any script: what counts as the same text, as a word, and as a sentence."""

import math
import unicodedata
from typing import Any

import regex

from rsi_pipeline._util.text import as_data, as_text, strings

HAN = r"\p{Han}"
KANA = r"\p{scx=Hiragana}\p{scx=Katakana}"
THAI_LIKE = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Nothing shows where their words end, so each character stands alone. Korean has spaces, but it
# joins particles to its words.
UNSPACED = rf"[[{HAN}{KANA}{THAI_LIKE}\p{{Hangul}}]&&\p{{L}}]"
SPACED = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]"
WORD = rf"{UNSPACED}\p{{M}}*|(?!\p{{M}}){SPACED}+"
TERM = rf"""
    {UNSPACED}\p{{M}}*
  | (?:(?<!{SPACED}|[-%)\]])-(?=\.?\d))?          # a sign, but not the dash of 10-20
    (?:(?<![\w.)\]])\.(?=\d))?                    # .5
    (?!\p{{M}}){SPACED}+
    (?:(?<=\d)[.,](?=\d){SPACED}+)*               # 7.5 and 1,200
    (?:(?:\+\+|(?<=\b\p{{L}}{{1,2}})[-+\#])(?!{SPACED}))?    # C++, C# and A-
  | [\p{{Sc}}%]
  | [<>≤≥≠]=?(?=\ ?[-\d\p{{Sc}}])
"""
CHARACTERS_PER_WORD = {HAN: 1.6, KANA: 2.5, THAI_LIKE: 3.3}  # roughly, in running text

_WORD = regex.compile(WORD, regex.V1)
_TERM = regex.compile(TERM, regex.V1 | regex.VERBOSE)
_UNSPACED = regex.compile(UNSPACED, regex.V1)
# Joiners, soft hyphens, and the vowel points that Hebrew and Arabic may leave out.
_OPTIONAL = regex.compile(r"[\p{DI}\u0640\u064b-\u0652\u05b0-\u05bc]|(?<=i)\u0307")
_ALIKE = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2013\u2212", "-")
    | {"\u066b": ".", "\u066c": ",", "\u066a": "%", "\u0131": "i"}
)


def folded(text: str) -> str:
    """The text in lower case, with one spelling for characters that a reader takes as the same."""
    if text.isascii():
        return text.lower()
    text = regex.sub(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))", "", text)
    text = regex.sub(r"\uff0c(?!\d{3}(?!\d))", ", ", text)  # a wide comma brings its own space
    # NFKC would turn ten squared into 102.
    text = regex.sub(r"\P{No}+", lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = _OPTIONAL.sub("", text.casefold()).translate(_ALIKE)
    return regex.sub(r"[^\D0-9]", lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


def terms(text: str) -> list[str]:
    """Words, with what changes their meaning: signs, decimals, currencies."""
    text = regex.sub(r"-(\p{Sc})(?=\d)", r"\1-", folded(text))
    return _TERM.findall(regex.sub(r"(?<=\d)\.00?(?!\.?\d)", "", text))


def bare_words(text: str) -> list[str]:
    """Letters and digits alone, as they are written."""
    return _WORD.findall(text)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_UNSPACED.match(word))


def word_count(text: str) -> int:
    """In a script without spaces, it is estimated from the characters."""
    total = 0.0
    for script, length in CHARACTERS_PER_WORD.items():
        text, found = regex.subn(rf"(?V1)[[{script}]&&\p{{L}}]\p{{M}}*\p{{P}}*", " ", text)
        total += found / length
    return math.ceil(total) + len(text.split())


def sentences(text: str) -> list[str]:
    parts = regex.split(r"(?<=\p{STerm})\s+|(?<=[\u3002\uff01\uff1f])(?!\p{P})|\n", text)
    return [part.strip() for part in parts if part.strip()]


def words(text: str) -> str:
    """Text without letter case and punctuation, for comparing. Numbers keep their meaning."""
    return " ".join(terms(text))


def quotes(source: Any, quotation: str) -> bool:
    """Whether the source holds the quotation's words, in order, with or without its JSON keys."""
    data = as_data(source)
    forms = [*strings(data), as_text(data)]
    if wanted := words(quotation):
        return any(f" {wanted} " in f" {words(form)} " for form in forms)
    symbols = folded(quotation).strip()
    return not symbols.isascii() and any(symbols in folded(form) for form in forms)
