"""All that is redacted by default, in the order in which it is looked for."""

import re
from urllib.parse import unquote

from rsi_pipeline.sdk.redaction.credentials import CREDENTIAL_FIELDS, CREDENTIALS
from rsi_pipeline.sdk.redaction.numbers import NUMBERS, PHONE_FIELD, PHONE_IN_FIELD
from rsi_pipeline.sdk.redaction.pattern import Pattern
from rsi_pipeline.sdk.redaction.stand_ins import EMAIL

LETTER = r"[^\W\u0e00-\u0eff\u2e80-\U0003ffff]"
MAILBOX = rf"(?<!{LETTER}){LETTER}(?:{LETTER}|[.+%'-]){{0,63}}"
TOP = r"(?:[A-Za-z]{2,}|[\u0370-\u052f\u0620-\u064a]{2,})"  # also Greek, Cyrillic or Arabic
DOMAIN = rf"(?:(?:{LETTER}|-){{1,63}}\.){{1,8}}(?!(?:png|jpe?g|gif|svg|webp)\b){TOP}"
AT = r"(?:%40|&#64;| ?[\[(]at[\])] ?)"
ADDRESS, FROM_AT = re.compile(f"{MAILBOX}@{DOMAIN}"), re.compile(r"@[\w.-]*")
DISGUISED_ADDRESS = re.compile(MAILBOX + AT + DOMAIN)


def _address(text: str) -> str:
    return (text if "@" in text else unquote(re.sub(AT, "@", text))).casefold()


def _fit_address(text: str, _: str) -> str:
    return "" if text.startswith("git@") else text  # the user of every git server


PATTERNS = [
    *CREDENTIALS,
    Pattern(EMAIL, ADDRESS, _address, _fit_address, hints=["@"], near=FROM_AT, names=True),
    Pattern(EMAIL, DISGUISED_ADDRESS, _address, hints=["%40", "&#64;", "[at]", "(at)"]),
    *NUMBERS,
]
FIELDS = CREDENTIAL_FIELDS | {PHONE_FIELD.pattern: PHONE_IN_FIELD}
