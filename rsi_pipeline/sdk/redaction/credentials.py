"""What keys, tokens and passwords look like."""

import re
from typing import Any

from rsi_pipeline.sdk.redaction.pattern import Pattern, either
from rsi_pipeline.sdk.redaction.stand_ins import SECRET

KEYS = either(
    r"[spr]k[-_](?=[\w-]{0,60}\d)[\w-]{16,}",
    r"(?:gh[pousr]|github_pat|hf|npm|gsk|lsv2|whsec)_(?=\w{0,60}[A-Z\d])\w{20,}",
    r"(?:glpat|xox[abeprs]|xai)-[\w-]{16,}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}",
    r"AIza[\w-]{35}",
    # Within a word the search is bounded, or each `_eyJ` of a long one would read all the rest.
    r"(?:(?<!\w)eyJ[\w-]{8,}+|eyJ[\w-]{8,200}+)\.eyJ[\w-]{8,}+\.[\w-]*",
)
MORE_KEYS = either(
    r"(?:shp(?:at|ss|ca)|do[por]_v1|r8|ntn|lin_api|sbp)_[A-Za-z\d]{30,}",
    r"(?:pypi|pplx|tvly|xapp|GOCSPX|sq0atp|sq0csp)-(?=[\w-]{0,60}\d)[\w-]{20,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"ya29\.[\w-]{20,}",
    r"hooks\.slack\.com/services/(?P<value>[\w/]{20,})",
)
KEY_HINTS = ["shp", "_v1_", "r8_", "ntn_", "lin_", "sbp_", "pypi-", "pplx-", "tvly-", "xapp-"]
KEY_HINTS += ["gocspx", "sq0", "sg.", "ya29", "hooks."]
IN_URL = r"://[^\s/:@]{0,64}:(?P<value>[^\s/@]{1,256})@"
BEARER = r"\b(?:Bearer|Basic) (?P<value>[\w.~+/=-]{16,})"
NAMES = r"pass(?:word|wd|code)|secret|(?:api|access|private|secret)[ _-]?key"
NAMES += r"|(?:access|refresh|auth|api|bearer)[ _-]?token"
HINTS = ["passw", "passcode", "secret", "token", "api", "access", "private"]
MORE_NAMES = r"passphrase|(?<![a-z])pwd|_pass\b|passwort|kennwort|contraseña|mot de passe|senha"
MORE_NAMES += "|пароль|密码|密碼|パスワード|비밀번호"
MORE_HINTS = ["passphrase", "_pass", "passwort", "de passe", "pwd", "kennwort", "contraseña"]
MORE_HINTS += ["senha", "пароль", "密", "パス", "비밀"]
VALUE = r"(?P<value>[^\s\"',;{<*](?:(?!&\w+=)[^\s\"',;]){5,})"
LABELLED = rf"(?i)(?:{NAMES})(?:[\"'*]* *[:=]| is:?)[ \"'*]*{VALUE}"
MORE_LABELLED = rf"(?i)(?:{MORE_NAMES})(?:[\"'*]* *[:=是は]| (?:is|ist|es|est|é):?)[ \"'*]*"
MORE_LABELLED += r"(?P<value>[!#-&(-+\--:=-z|~]{6,})"
# These words have other meanings too, so the value must look random.
WEAK_NAMES = r"(?i:(?<!page)(?<!page_)(?<!next)(?<!next_)token|signature|session_?id|accountkey)"
WEAK_NAMES += r"|[A-Z]_KEY|(?<=[?&])(?:key|sig)"
WEAK_HINTS = ["token", "_key", "key=", "accountkey", "sig=", "signature", "session"]
RANDOM = r"(?=[\w.~+/=%-]{0,60}\d)(?=[\w.~+/=%-]{0,60}[A-Za-z])(?a:[\w.~+/=%-]{16,})"
WEAKLY_LABELLED = rf"(?:{WEAK_NAMES})(?:[\"'*]* *[:=]| is:?| )[ \"'*]*(?P<value>{RANDOM})"
HEADER = r"(?i)\bauthorization[\"']? *[:=][ \"']*(?:[a-z-]{3,12} )?"
HEADER += r"(?P<value>(?=\S{0,60}\d)[\w.~+/=:%-]{12,})"
CRUMB = r"[\w.-]{1,60}=[\w.~+/=:%|-]*"
COOKIES = rf"(?i)\bcookie: *(?P<value>{CRUMB}(?:; ?{CRUMB})*)"
SHORT_CODE = r"(?i)\b(?:cv[vc]2?|security code|pin"
SHORT_CODE += (
    r"|c[oó]digo de seguridad|code de s[eé]curit[eé]|sicherheitscode|prüf(?:ziffer|nummer))"
)
SHORT_CODE += r"(?: number| is)*[\"':=# ]{1,4}"
SHORT_CODE += r"(?P<value>\d{3,6})(?!\w|[.,]\d)"
CODE_HINTS = ["cvv", "cvc", "security c", "pin", "de s", "sicherheits", "prüf"]
PEM = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----.*?"
PEM += r"(?:-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----|\Z)"
PROSE = re.compile(r"[A-Za-z][a-z/-]*[.!?]?|https?:.*")
CODE = re.compile(
    either(
        r"[A-Za-z_.]+(?:\(|\[(?!\d)).*",  # a call, or a type
        r"[A-Za-z_]+(?:\.[A-Za-z_]+)+\W*",
        r"\$\(?[A-Z_]+\W*",
        r"(?i:[a-z_-]*(?:pass(?:word|wd)|secret|key|token)(?:str|[_-][a-z_-]+)?|string|undefined)\W*",
    )
)


def _fit_bearer(text: str, _: str) -> str:
    return "" if PROSE.fullmatch(text) or CODE.fullmatch(text) else text


def _fit_labelled(text: str, before: str) -> str:
    """A word after "password:" may be prose, as in "password: please reset it", or code."""
    is_assigned = re.search(r"(?:[A-Z]=|[:=] ?[\"'])$", before) and not text.startswith("http")
    return "" if CODE.fullmatch(text) or (PROSE.fullmatch(text) and not is_assigned) else text


def _any_code(_: str) -> str:
    """All short codes get one stand-in: there are so few that a hash would reveal each."""
    return "code"


def _secret(regex: str, **more: Any) -> Pattern:
    return Pattern(SECRET, re.compile(regex), **more)


CREDENTIALS = [
    _secret(PEM, hints=["private key"], spans_lines=True, names=True),
    _secret(rf"(?=[sprghnlxAe])(?<![A-Za-z\d-]){KEYS}", names=True),
    _secret(rf"(?<![A-Za-z\d-]){MORE_KEYS}", hints=KEY_HINTS),
    _secret(IN_URL, hints=["://"], names=True),
    _secret(BEARER, fit=_fit_bearer, hints=["bearer ", "basic "], names=True),
    _secret(HEADER, hints=["authorization"]),
    _secret(COOKIES, hints=["cookie:"]),
    _secret(LABELLED, fit=_fit_labelled, hints=HINTS, names=True),
    _secret(MORE_LABELLED, fit=_fit_labelled, hints=MORE_HINTS),
    _secret(WEAKLY_LABELLED, hints=WEAK_HINTS),
    _secret(SHORT_CODE, plain=_any_code, hints=CODE_HINTS),
]
# Values that only the name of their field gives away, by the pattern of that name.
CREDENTIAL_FIELDS = {
    rf"(?i)(?:{NAMES}|{MORE_NAMES})$": _secret(r"(?i)(?!(?:yes|no|true|false)$).+"),
    r"(?i)(?:cv[vc]2?|^pin)$": _secret(r"\d{3,6}", plain=_any_code),
    r"(?:(?<![Pp]age)(?<!page_)(?<!next_)(?<!next)(?i:token)|[A-Z]_KEY)$": _secret(RANDOM),
    r"(?i)(?:authorization|cookie)$": _secret(r"(?=.*\d)(?=.*[\w.~+/=%-]{16})[^\[]+"),
}
