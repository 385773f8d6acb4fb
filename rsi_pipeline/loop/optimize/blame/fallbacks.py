"""Tells a line for the cases that no other covers, which the agent follows if one is missing."""

import re
from contextlib import suppress
from typing import Literal

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.models.tasks import ask

PHRASES = re.compile(
    r"(?i)^otherwise\b|\b(?:anything|everything|all) else\b|\bin doubt\b|\ball other\b"
    r"|\b(?:if|when) (?:none|nothing|unsure|no \w+ (?:fits|applies|matches))\b"
    r"|\b(?:if|when) (?:you are unsure|you do not know|the \w+ (?:do|does) not say)\b"
)


class Fallback(dspy.Signature):
    """Read one line of an agent's instructions."""

    line: str = dspy.InputField()
    is_fallback: Literal["no", "yes"] = dspy.OutputField(
        desc="yes if it only says what to do when no other instruction applies, or when in doubt."
    )


def is_fallback(adapter: Adapter, line: str) -> bool:
    gateway = adapter.judge.gateway
    if (found := bool(PHRASES.search(line))) or gateway.models.l2.is_local:
        return found
    with suppress(BadReply, CallFailed):
        answer = ask(gateway, "l2", Fallback, {"line": line}, scope=adapter.scope)
        return answer["is_fallback"] == "yes"
    return False
