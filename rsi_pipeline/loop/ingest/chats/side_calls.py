"""Side calls: what an application asks of a model beside the answer, such as a chat's title."""

import re
from functools import lru_cache
from typing import Any

OPENING = 200  # characters. Further on, an agent's own prompt may ask for any of these too
SHORTEST_QUOTE = 12  # characters. Less is a label or a verdict, which any text may hold by chance
_TALK = r"(?:conversation|chat|dialog|thread|session|exchange|history)"
_TASK = re.compile(
    rf"\b(?:writ|generat|creat|giv|suggest|mak|produc|propos)\w* (?:an?|the) (?:\S+ ){{0,5}}title\b"
    rf"|\btitle (?:generator|(?:(?:for|of) )?(?:this|the|a) (?:\S+ )?{_TALK})"
    rf"|\bsummar\w+ (?:\S+ ){{0,3}}{_TALK}"
    r"|\b(?:writ|generat|suggest|propos|list)\w* (?:\S+ ){0,4}follow.?up (?:question|prompt)"
    r"|\b(?:you are an? (?:\S+ ){0,2}(?:guardrail|content moderator))",
    re.IGNORECASE,
)
_NAME = re.compile(
    rf"(?:gen|generate|make|create|auto|{_TALK})title|^title(?:gen|agent|$)|guardrail|moderation"
    rf"|(?:suggest|generate)(?:ed)?followup|^followups$|followup(?:question|suggestion)"
    rf"|summar[a-z]*{_TALK}|{_TALK}summar"
)


@lru_cache(256)
def is_side_task(prompt: str) -> bool:
    """Whether the first two sentences of a prompt ask for a title, a summary or the like."""
    opening = re.split(r"(?<=[.!?])\s+|\n+", prompt.strip()[:OPENING])[:2]
    return any(_TASK.search(sentence) for sentence in opening)


def quotable(text: Any) -> str:
    """The start of a text, if it is long enough to recognise inside another call."""
    start = text.strip()[:100] if isinstance(text, str) else ""
    return start if len(start) >= SHORTEST_QUOTE else ""


def is_side_name(name: str) -> bool:
    """Whether the name of a span, an agent or a step is that of a side call."""
    return bool(_NAME.search(re.sub(r"[\W_]", "", name.lower())))
