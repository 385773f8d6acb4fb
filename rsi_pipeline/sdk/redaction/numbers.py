"""What the numbers of phones, cards and bank accounts look like."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from stdnum import iban, luhn
from stdnum.us import ssn

from rsi_pipeline.sdk.imports import IS_FULL_INSTALL
from rsi_pipeline.sdk.redaction.pattern import DIGITS, Pattern, either
from rsi_pipeline.sdk.redaction.stand_ins import CARD, PHONE

# The light install has a private copy, so that it never replaces the host's own.
PHONE_LIBRARY = "phonenumbers" if IS_FULL_INSTALL else "rsi_pipeline._phonenumbers"
# A number must not be part of an id or a decimal. A word in a script without spaces may touch it.
ALONE, ENDS = r"(?<![A-Za-z\d_+])(?<!\d[.-])", r"(?:(?=x\d)|(?![A-Za-z\d_]|[.-]\d))"
GAP = r"[ \xa0\u202f\u2010-\u2013.-]"
ANY_GAP = r"[\s\u2010-\u2015._/-]{0,3}"

PHONES = either(
    rf"\+1{GAP}?\(?\d{{3}}\)?{GAP}?\d{{3}}{GAP}?\d{{4}}",
    rf"\+[2-9]\d{{0,2}}{GAP}?(?:\(\d{{1,4}}\){GAP}?)?(?:\d{GAP}?){{6,11}}\d",
    rf"(?:1{GAP})?(?:\(\d{{3}}\) ?\d{{3}}{GAP}?|[2-9]\d\d{GAP}\d{{3}}{GAP})\d{{4}}",
    r"(?:\(0\d{1,4}\) ?|0\d{1,4}[ /-])\d{3,4}[ -]?\d{3,4}",
    r"0\d(?:[ .]\d\d){4}",
)
MORE_PHONES = either(
    rf"(?:00|%2B)[1-9](?:{GAP}?\d){{7,14}}",
    r"0[1-9]\d{1,2} \d{3} \d\d \d\d",
    r"0[1-9]\d{0,3}[ /-]\d{7,8}",
    r"\([1-9]\d\) ?\d{4,5}-\d{4}",
    r"8 ?\(\d{3}\) ?\d{3}[ -]\d\d[ -]\d\d",
    r"1[3-9]\d[ -]\d{4}[ -]\d{4}",
)
LABELLED_PHONE = r"(?i)\b(?:phone|tel|telephone|mobile|cell|whatsapp|call(?: me)?|text me)\b"
LABELLED_PHONE += r"(?: (?:number|is|on|at))*[\"':.= ]{1,4}(?P<value>\d{3,15}(?:[ -]\d{3,8}){0,3})"
PHONE_WORDS = ["phone", "tel", "mobile", "cell", "whatsapp", "call", "text me"]
SPACED_WORDS = r"t[eé]l(?:[eé](?:phone|fon\w{0,6}))?|phone|mobile?|m[oó]vil|cell?(?:ular\w?)?"
SPACED_WORDS += r"|handy\w{0,6}|portable|whatsapp|fax|sms|(?:call|text|reach|ring) (?:me|us)"
SPACED_WORDS += r"|my number|ll[aá]m[ae]n?me|mi n[uú]mero|appelez-moi|mon num[eé]ro|meine nummer"
SPACED_WORDS += r"|тел(?:ефон\w{0,2})?"
UNSPACED_WORDS = "电话|電話|手机|手機|携帯|전화|휴대폰|هاتف|جوال|फ़?ोन|मोबाइल|โทร"
# Up to three short words may come between, as in "phone number is".
WORDED_PHONE = rf"(?i)(?:\b(?:{SPACED_WORDS})\b|{UNSPACED_WORDS})[^\d\s,.;]{{0,4}}"
WORDED_PHONE += r"(?: [^\d\s,.;]{1,6}){0,3}[\"':.=# ]{0,4}(?<![A-Za-z+])"
WORDED_PHONE += rf"(?P<value>\(?\d(?:\)?{GAP}?\(?\d){{6,13}})"
PHONE_FIELD = re.compile(r"(?i)(?:phone|mobile|(?<![a-z])tel|fax)s?(?:[ _-]?(?:number|no))?$")

CARDS = either(
    r"[2-6]\d{12,18}", rf"[2-6]\d{{3}}(?:{GAP}\d{{4}}){{3}}", rf"3\d{{3}}{GAP}\d{{6}}{GAP}\d{{4,5}}"
)
# The first digits and the lengths that each card network uses.
ISSUED = re.compile(
    either(
        r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}",
        r"3[47]\d{13}",
        r"3(?:0[0-5]|[689]\d)\d{11}",
        r"62\d{15,17}",
    )
)
CARD_WORD = re.compile(
    r"(?i)card|visa|amex|maestro|\b(?:cc|pan)\b|karte|tarjeta|cart[aeã]|карт|卡|カード|카드"
)
THINGS = "order|invoice|ref(?:erence)?|tracking|ticket|case|serial|sku|part|item|booking|policy"
THINGS += "|receipt|transaction|shipment|parcel|isbn|ean|imei|po|rechnung|pedido|commande|facture"
OTHER_NUMBER = re.compile(
    rf"(?i)(?:(?<![a-z])(?:{THINGS})|订单|注文|заказ)(?:[ _-]?(?:id|no|nr|number|code|号|番号))?"
    r"(?: is)?[\"':#.= ]{0,4}$"
)
AMOUNT = re.compile(r"\+\d{1,3}(?:[ \xa0\u202f.]\d{3})+")
DECIMAL = re.compile(r"\d+\.\d{5,}(?!\.?\d)")
DATE = re.compile(r"(?:19|20)\d\d([.-])\d\d\1\d\d|\d\d([.-])\d\d\2(?:19|20)\d\d")


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _starts(text: str) -> list[str]:
    """The text up to the end of each group, longest first, since another number may follow."""
    return [text[: group.end()] for group in re.finditer(r"[A-Z\d]+", text)][::-1]


def _card(text: str) -> str:
    return digits if luhn.is_valid(digits := _digits(text)) else ""


def _fit_card(text: str, before: str) -> str:
    """One number in ten passes Luhn's check, so it must also be a network's, or called a card."""
    # Some stretch of a long list of small numbers would pass.
    is_small = not re.match(r"\d{4}", text)
    if is_small and re.search(r"\d\W{1,3}$", before[-4:]):
        return ""
    is_called = CARD_WORD.search(before)
    if not is_called and (OTHER_NUMBER.search(before) or DECIMAL.match(text)):
        return ""
    starts = [start for start in _starts(text) if len(_digits(start)) >= 13 and _card(start)]
    issued = [start for start in starts if ISSUED.fullmatch(_digits(start))]
    if is_called:
        return next(iter(issued or starts), "")
    if is_small:
        return text if text in issued else ""
    as_printed = [start for start in starts if re.fullmatch(r"(?:\d{4}\D){3,4}\d{1,4}", start)]
    return next(iter(issued or as_printed), "")


def _phone(text: str) -> str:
    """The digits, with the country's code if it is known. Ten alone are North American."""
    if re.fullmatch(r"\+\d+\.\d+", text):
        return ""
    text = text.replace("%2B", "+")
    if not 7 <= len(_digits(text)) <= 15 + 2 * text.startswith("00"):
        return ""
    # The last nine digits stay as they are written, since a short name is made of them.
    digits = _digits(re.sub(r"^00(?=(?:\D*\d){9})|\(0\)(?=(?:\D*\d){9})", "", text))
    is_american = re.fullmatch(r"[2-9]\d{9}", digits) and not text.startswith(("+", "00"))
    return f"1{digits}" if is_american else digits


def _fit_phone(text: str, before: str) -> str:
    phonenumbers = import_module(PHONE_LIBRARY)
    if not text.startswith(("+", "00", "%2B")):
        return "" if OTHER_NUMBER.search(before) else text
    if text.startswith("00") and OTHER_NUMBER.search(before):
        return ""
    if AMOUNT.fullmatch(text) and text.endswith("000"):
        return ""
    has_country = False
    for start in _starts(text):
        with suppress(phonenumbers.NumberParseException):
            if phonenumbers.is_valid_number(phonenumbers.parse(f"+{_phone(start)}")):
                return start
            has_country = True
    # A range that is newer than the library, or a mistyped number, is still private.
    return text if has_country and not (text.startswith("00") or AMOUNT.fullmatch(text)) else ""


def _fit_worded(text: str, before: str) -> str:
    return "" if DATE.match(text) or OTHER_NUMBER.search(before) else text


def national(phone: str) -> str:
    """A plain phone number as it is dialled at home, where that is with a leading 0."""
    phonenumbers = import_module(PHONE_LIBRARY)
    try:
        return f"0{phonenumbers.parse(f'+{phone}').national_number}"
    except phonenumbers.NumberParseException:
        return phone


def _fit_iban(text: str, _: str) -> str:
    return next((start for start in _starts(text) if iban.is_valid(start, False)), "")


def _fit_ssn(text: str, before: str) -> str:
    return text if ssn.is_valid(text) and not OTHER_NUMBER.search(before) else ""


def _number(kind: str, regex: str, *rest: Any, **more: Any) -> Pattern:
    return replace(Pattern(kind, re.compile(regex), *rest, **more), near=DIGITS)


NUMBERS = [
    _number("IBAN", r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}\b", iban.compact, _fit_iban),
    _number(CARD, rf"(?=[2-6]){ALONE}\d(?:{ANY_GAP}\d){{12,18}}{ENDS}", _card, _fit_card),
    _number(CARD, rf"(?=[2-6]){ALONE}{CARDS}{ENDS}", _card, _fit_card, names=True),
    _number(PHONE, rf"(?=[\d+(]){ALONE}{PHONES}{ENDS}", _phone, _fit_phone, names=True),
    _number(PHONE, rf"(?=[018%(]){ALONE}{MORE_PHONES}{ENDS}", _phone, _fit_phone),
    _number("SSN", rf"(?=\d){ALONE}\d{{3}}-\d\d-\d{{4}}{ENDS}", ssn.compact, _fit_ssn),
    _number(PHONE, WORDED_PHONE + ENDS, _phone, _fit_worded),
    _number(PHONE, LABELLED_PHONE + ENDS, _phone, hints=PHONE_WORDS, names=True),
]
PHONE_IN_FIELD = Pattern(PHONE, re.compile(r"[\d +()./-]+"), _phone)
