"""What emails, phone numbers, card numbers and keys look like."""

import re
from collections.abc import Callable
from dataclasses import dataclass

CARD = "CARD"
ALONE, ENDS = r"(?<![\w+/-])(?<!\d[.,])", r"(?![\w/]|[.,-]\w)"  # no part of an id or a decimal


@dataclass(frozen=True)
class Pattern:
    kind: str
    regex: re.Pattern[str]
    plain: Callable[[str], str] = str  # one form for each way to write it; empty if it is not one
    hint: str = ""  # text without this cannot match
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
    return "" if re.fullmatch(r"[A-Za-z][a-z]{0,13}[.!?]?", text) else text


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
    r"\+\d{1,3}[ .-]?(?:\(\d{1,4}\)[ .-]?)?(?:\d[ .-]?){5,11}\d",
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}",
    r"(?:\(\d{3}\) ?|[2-9]\d\d )\d{3} \d{4}",
    r"(?:\(0\d{1,4}\) ?|0\d{1,4}[ /-])\d{3,4}[ -]?\d{3,4}",
    r"0\d(?:[ .]\d\d){4}",
)
CARDS = _any(r"[2-6]\d{12,18}", r"[2-6]\d{3}(?:[ -]\d{4}){3}", r"3\d{3}[ -]\d{6}[ -]\d{4,5}")
PEM = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"

PATTERNS = [
    Pattern("SECRET", re.compile(PEM), hint="PRIVATE KEY", spans_lines=True),
    Pattern("SECRET", re.compile(rf"(?<![\w-]){KEYS}")),
    Pattern("SECRET", re.compile(r"://[^\s/:@]{0,64}:(?P<value>[^\s/@]{1,256})@"), hint="@"),
    Pattern("SECRET", re.compile(r"\b(?:Bearer|Basic) (?P<value>[\w.~+/=-]{16,})"), _secret),
    Pattern(
        "SECRET",
        re.compile(
            rf"(?i)(?:{SECRET_NAMES})[\"']?(?: ?[:=]| is) ?[\"']?(?P<value>[^\s\"',;&{{<]{{6,}})"
        ),
        _secret,
    ),
    Pattern(
        "EMAIL",
        re.compile(r"(?<![\w.+%-])\w[\w.+%'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,}"),
        str.casefold,
        hint="@",
    ),
    Pattern(CARD, re.compile(ALONE + CARDS + ENDS), _card),
    Pattern("PHONE", re.compile(ALONE + PHONES + ENDS), _phone),
    Pattern(
        "PHONE",
        re.compile(
            r"(?i)\b(?:phone|tel|telephone|mobile|cell|whatsapp|call(?: me)?|text me)\b"
            rf"(?: (?:number|is|on|at))*[\"':.= ]{{1,4}}(?P<value>\d{{7,15}}|\d{{3}}-\d{{4}}){ENDS}"
        ),
        _phone,
    ),
]
# Values that only the name of their field gives away.
FIELDS = [
    (re.compile(rf"(?i)(?:{SECRET_NAMES}|cv[vc])$"), Pattern("SECRET", re.compile(r"\S+"))),
    (
        re.compile(r"(?i)(?:phone|mobile|(?<![a-z])tel|fax)s?(?:[ _-]?(?:number|no))?$"),
        Pattern("PHONE", re.compile(r"[\d +()./-]+"), _phone),
    ),
]
