"""Puts a conversation together again, where each of the user's messages made a trace of its own."""

from collections.abc import Iterable
from typing import Any

from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.transcripts import transcript_of


def conversation_of(trace: Trace, others: Iterable[Trace]) -> Trace:
    """It keeps the trace's id. The last trace of a conversation has all the rest as its history."""
    asked = _asked(trace)
    later = (other for other in others if _asked(other)[: len(asked)] == asked)
    last = max([trace, *later], key=lambda each: len(_asked(each)))
    if not (_asked(last)[1:] and last.transcript and last.transcript.requests):
        return trace
    said, logged = [*last.history, Step(kind="user", result=last.input)], last.transcript
    first, request = [step.kind for step in said].index("user"), logged.requests[-1]
    messages = [*logged.sent(request), *filter(None, [logged.reply(request)])]
    start = [message["role"] for message in messages].index("user") + 1
    return last.but(
        id=trace.id,
        is_joined=True,
        history=said[:first],
        input=said[first].result,
        steps=said[first + 1 :] + last.steps,
        transcript=transcript_of(messages, start, start, logged.setups[request.setup]),
        parts=[],
        tokens=None,
        checked={},
    )


def _asked(trace: Trace) -> list[Any]:
    return [*(step.result for step in trace.history if step.kind == "user"), trace.input]
