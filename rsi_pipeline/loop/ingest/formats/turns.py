"""A coding agent logs a session event by event. Each of the user's turns is one run."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsi_pipeline.loop.ingest.chats.parts import text_of
from rsi_pipeline.loop.ingest.readers.text_files import Rows
from rsi_pipeline.loop.ingest.values import Json, cause_of

MOST_EARLIER = 20  # turns in a trace's history, or a long session would be stored many times over
AGENT_ID = re.compile(r"[\w-]+")  # it goes into a file's name, and must not lead out of the folder
Reader = Callable[[Path], Rows]


@dataclass
class Turn:
    number: int  # of its first line
    id: Any = None
    subject: Any = None
    time: Any = None
    question: str = ""
    said: list[Json] = field(default_factory=list)  # messages
    tokens: dict[Any, int] = field(default_factory=dict)  # by model call
    error: Any = None
    doubt: str = ""  # why it is set aside

    def lacks(self, number: int, error: Exception) -> None:
        """Sets the turn aside, since the unreadable line may have held a tool call."""
        self.doubt = self.doubt or f"line {number}, in its turn, is unreadable: {cause_of(error)}"


def as_chats(turns: Iterable[Turn]) -> Rows:
    earlier: list[Json] = []
    for turn in turns:
        asked = {"role": "user", "content": turn.question}
        if turn.doubt or (turn.said and not turn.question):
            yield turn.number, ValueError(turn.doubt or "the log lacks what the user asked")
        elif turn.question and (turn.said or turn.error):  # else it was a command such as /help
            row = {
                "id": turn.id,
                "subject": turn.subject,
                "time": turn.time,
                "request": {"messages": [*earlier, asked]},
                "response": turn.said,
                "tokens": sum(turn.tokens.values()) or None,
                "error": turn.error,
            }
            yield turn.number, row
        texts = (text_of(m.get("content")) for m in turn.said[::-1] if m.get("role") == "assistant")
        if turn.question and (reply := next(filter(None, map(str.strip, texts)), None)):
            replied = {"role": "assistant", "content": reply}
            earlier = [*earlier, asked, replied][-2 * MOST_EARLIER :]
