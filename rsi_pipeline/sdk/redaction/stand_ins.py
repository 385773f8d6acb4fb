"""The names that take the place of private values.

A portable stand-in is signed with RSI_REDACTION_KEY, which may be empty, so that the recorder and
`watch` can make one with no store at hand. A store seals it with a key of its own. Both ways in
then lead to one name, which nobody can test a guess against without the store.
"""

import hmac
import re
from collections.abc import Callable
from typing import Any

from rsi_pipeline.core.records import Record

CARD, EMAIL, PHONE, SECRET = "CARD", "EMAIL", "PHONE", "SECRET"
STAND_IN = re.compile(r"\[[A-Z_]+_[0-9a-f]{4,14}\]")
PORTABLE, SEALED, LONG = 10, 12, 14  # a stand-in's form is known by the length of its hash
SHORT = {CARD: 4, PHONE: PORTABLE}
IDS, SUBJECTS = {"id", "trace_id", "parent"}, {"subject", "user", "conversation"}
OURS = {"kind", "role", "prompt_version", "call_id", "usage", "made_by", "checked", "shapes"}
OURS |= {"process", "cause", "screenshots", "requests"}


def portable(
    key: str, kind: str, plain: str, *, in_name: bool = False, custom: bool = False
) -> str:
    """A long stand-in starts with the short one, which stores and recorder files may hold."""
    whole = _signed(key, f"{kind} {plain}")
    if kind == PHONE and not custom:
        code = _signed(key, f"{kind} {plain[-9:]}")[:PORTABLE] + whole[PORTABLE:LONG]
    elif kind == CARD:  # there are so few that a long hash could give one away
        code = whole[: LONG if in_name else SHORT[CARD]]
    else:
        code = whole[:PORTABLE]
    return f"[{kind}_{code}]"


def sealed(seal: str, stand_in: str) -> str:
    kind, code = parts(stand_in)
    is_done = not seal or len(code) == SEALED
    return stand_in if is_done else f"[{kind}_{_signed(seal, stand_in)[:SEALED]}]"


def shortened(stand_in: str) -> str:
    """The form that two people may share."""
    kind, code = parts(stand_in)
    return f"[{kind}_{code[: SHORT[kind]]}]" if kind in SHORT and len(code) == LONG else stand_in


def parts(stand_in: str) -> tuple[str, str]:
    kind, _, code = stand_in[1:-1].rpartition("_")
    return kind, code


def swapped(value: Any, swap: Callable[[str], str]) -> Any:
    """With each stand-in replaced, except in a record's ids and subjects."""
    if isinstance(value, str):
        return STAND_IN.sub(lambda found: swap(found[0]), value) if "[" in value else value
    if isinstance(value, Record):
        left = IDS | SUBJECTS | OURS
        return value.but(**{name: swapped(v, swap) for name, v in value if name not in left})
    if isinstance(value, dict):
        return {swapped(key, swap): swapped(item, swap) for key, item in value.items()}
    return [swapped(item, swap) for item in value] if isinstance(value, list) else value


def stand_ins_in(value: Any) -> set[str]:
    found: dict[str, str] = {}
    swapped(value, lambda stand_in: found.setdefault(stand_in, stand_in))
    return set(found)


def _signed(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(errors="replace"), "sha256").hex()
