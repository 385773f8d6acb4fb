"""What emails, phone numbers, card numbers and keys look like."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

CARD = "CARD"
# No part of an id or a decimal. A word of a script without spaces may touch it.
ALONE, ENDS = r"(?<![A-Za-z\d_+])(?<!\d[.-])", r"(?:(?=x\d)|(?![A-Za-z\d_]|[.-]\d))"
GAP = r"[ \xa0\u202f\u2010-\u2013.-]"
LETTER = r"[^\W\u0e00-\u0eff\u2e80-\U0003ffff]"


@dataclass(frozen=True)
class Pattern:
    kind: str
    regex: re.Pattern[str]
    plain: Callable[[str], str] = str  # one form for each way to write it; empty if it is not one
    hints: Sequence[str] = ("",)  # in lower case. Text with none of these cannot match
    spans_lines: bool = False


def _card(text: str) -> str:
    digits = re.sub(r"\D", "", text)
    doubled = (int(digit) * (1 + n % 2) for n, digit in enumerate(reversed(digits)))
    return digits if sum(sum(divmod(n, 10)) for n in doubled) % 10 == 0 else ""  # Luhn's check


def _phone(text: str) -> str:
    """Its last nine digits, which are the same with and without the country's code."""
    digits = re.sub(r"\D", "", text)
    is_amount = re.fullmatch(r"\+\d+\.\d+", text)
    return digits[-9:] if 7 <= len(digits) <= 15 and not is_amount else ""


def _secret(text: str) -> str:
    """A word after "password:" may be prose, as in "password: please reset it"."""
    is_prose = re.fullmatch(r"[A-Za-z][a-z/-]*[.!?]?|https?:.*", text)
    return "" if is_prose else text


def _any(*forms: str) -> str:
    return f"(?:{'|'.join(forms)})"


KEYS = _any(
    r"[spr]k[-_](?=[\w-]{0,60}\d)[\w-]{16,}",
    r"(?:gh[pousr]|github_pat|hf|npm|gsk|lsv2|whsec)_(?=\w{0,60}[A-Z\d])\w{20,}",
    r"(?:glpat|xox[abeprs]|xai)-[\w-]{16,}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
)
SECRET_NAMES = r"pass(?:word|wd|code)|secret|(?:api|access|private|secret)[ _-]?key"
SECRET_NAMES += r"|(?:access|refresh|auth|api|bearer)[ _-]?token"
PHONES = _any(
    rf"\+1{GAP}?\(?\d{{3}}\)?{GAP}?\d{{3}}{GAP}?\d{{4}}",
    rf"\+[2-9]\d{{0,2}}{GAP}?(?:\(\d{{1,4}}\){GAP}?)?(?:\d{GAP}?){{6,11}}\d",
    rf"(?:1{GAP})?(?:\(\d{{3}}\) ?\d{{3}}{GAP}?|[2-9]\d\d{GAP}\d{{3}}{GAP})\d{{4}}",
    r"(?:\(0\d{1,4}\) ?|0\d{1,4}[ /-])\d{3,4}[ -]?\d{3,4}",
    r"0\d(?:[ .]\d\d){4}",
)
CARDS = _any(
    r"[2-6]\d{12,18}", rf"[2-6]\d{{3}}(?:{GAP}\d{{4}}){{3}}", rf"3\d{{3}}{GAP}\d{{6}}{GAP}\d{{4,5}}"
)
LABELLED_SECRET = rf"(?i)(?:{SECRET_NAMES})(?:[\"'*]* *[:=]| is:?)[ \"'*]*"
LABELLED_SECRET += r"(?P<value>[^\s\"',;{<*](?:(?!&\w+=)[^\s\"',;]){5,})"
LABELLED_PHONE = r"(?i)\b(?:phone|tel|telephone|mobile|cell|whatsapp|call(?: me)?|text me)\b"
LABELLED_PHONE += r"(?: (?:number|is|on|at))*[\"':.= ]{1,4}(?P<value>\d{3,15}(?:[ -]\d{3,8}){0,3})"
PHONE_WORDS = ["phone", "tel", "mobile", "cell", "whatsapp", "call", "text me"]
EMAIL = rf"(?<!{LETTER}){LETTER}(?:{LETTER}|[.+%'-]){{0,63}}@(?:(?:{LETTER}|-){{1,63}}\.){{1,8}}"
EMAIL += r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,}"
PHONE_FIELD = re.compile(r"(?i)(?:phone|mobile|(?<![a-z])tel|fax)s?(?:[ _-]?(?:number|no))?$")
PEM = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"

PATTERNS = [
    Pattern("SECRET", re.compile(PEM), hints=["private key"], spans_lines=True),
    Pattern("SECRET", re.compile(rf"(?<![A-Za-z\d-]){KEYS}")),
    Pattern("SECRET", re.compile(r"://[^\s/:@]{0,64}:(?P<value>[^\s/@]{1,256})@"), hints=["@"]),
    Pattern(
        "SECRET",
        re.compile(r"\b(?:Bearer|Basic) (?P<value>[\w.~+/=-]{16,})"),
        _secret,
        ["bearer ", "basic "],
    ),
    Pattern("SECRET", re.compile(LABELLED_SECRET), _secret, ["pass", "secret", "key", "token"]),
    Pattern("EMAIL", re.compile(EMAIL), str.casefold, hints=["@"]),
    Pattern(CARD, re.compile(ALONE + CARDS + ENDS), _card),
    Pattern("PHONE", re.compile(ALONE + PHONES + ENDS), _phone),
    Pattern("PHONE", re.compile(LABELLED_PHONE + ENDS), _phone, PHONE_WORDS),
]
# Values that only the name of their field gives away.
FIELDS = [
    (
        re.compile(rf"(?i)(?:{SECRET_NAMES}|cv[vc])$"),
        Pattern("SECRET", re.compile(r"(?i)(?!(?:yes|no|true|false)$).+")),
    ),
    (PHONE_FIELD, Pattern("PHONE", re.compile(r"[\d +()./-]+"), _phone)),
]
