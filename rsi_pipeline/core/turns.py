"""A turn is one reply of the agent's model: words, or tool calls. This cuts a trace after one."""

from collections.abc import Iterator

from rsi_pipeline._util.text import as_answer, as_text
from rsi_pipeline.core.records import ChatMessage, Request, Setup, Step, Trace, Transcript, Turn
from rsi_pipeline.core.transcripts import (
    SYSTEM,
    as_messages,
    calls_in,
    steps_in,
    text_in,
    transcript_of,
    with_joined_replies,
)


class Turns:
    """If the trace's requests were not logged, each of the agent's steps counts as a turn."""

    def __init__(self, trace: Trace) -> None:
        logged = trace.transcript if trace.transcript and trace.transcript.requests else None
        self._trace, self._transcript = trace, logged or _inferred(trace)
        self._in_conversation = trace.is_conversation
        requests = self._transcript.requests
        # A log may end on the user's goodbye, which the agent was never asked to answer.
        self.requests = [each for each in requests if each.reply is not None or trace.error]

    def __len__(self) -> int:
        return len(self.requests)

    def __iter__(self) -> Iterator[Trace]:
        return map(self.cut, range(1, len(self) + 1))

    def cut(self, number: int) -> Trace:
        """All that the agent knew in this turn, and its reply. Its calls have no results."""
        trace, transcript, request = self._trace, self._transcript, self.requests[number - 1]
        sent, reply = transcript.sent(request), transcript.reply(request)
        asked = [text_in(message) for message in sent[: request.start]][-1]
        opening = [] if any(s.kind == "user" for s in trace.history) else sent[: request.start]
        earlier = [step for step in steps_in(opening) if step.kind == "tool"]
        earlier += steps_in(sent[request.start :])
        turn = Turn(
            trace_id=trace.id,
            number=number,
            earlier=len(earlier),
            recorded=calls_in(reply),
            is_last=number == len(self),
            may_answer=self._may_answer(request),
            in_conversation=self._in_conversation,
        )
        system = "\n".join(text_in(message) for message in sent if message["role"] in SYSTEM)

        def known_then(context: str) -> str:
            lines = [line for line in context.splitlines() if line in system or not system]
            # The agent's code may have put more around the input, such as retrieved text.
            return "\n".join(lines + [asked] * (asked != as_text(trace.input)))

        output, own = reply_as_steps(reply)
        return trace.but(
            id=f"{trace.id}, turn {number}",
            turn=turn,
            transcript=transcript.but(requests=[request]),
            steps=earlier + own,
            steps_after=0,
            output=output,
            error=None if reply else trace.error,
            parts=[],
            tokens=None,
            checked={},
            context=known_then(trace.context),
            context_of_reruns=known_then(trace.context_of_reruns),
        )

    def numbered(self) -> list[tuple[int | None, Step]]:
        """The trace's steps with its answer in place. Each of the agent's has its turn."""
        replies = (self._transcript.reply(request) for request in self.requests)
        due = [(n, _sign(step)) for n, each in enumerate(replies, 1) for step in steps_in([each])]
        signs, found, at = [sign for _, sign in due], list[tuple[int | None, Step]](), 0
        for step in in_order(self._trace):
            try:
                at = signs.index(_sign(step), at) + 1
                found.append((due[at - 1][0], step))
            except ValueError:
                found.append((None, step))
        return found

    def _may_answer(self, request: Request) -> bool:
        transcript, last = self._transcript, self.requests[-1]
        said, _ = reply_as_steps(transcript.reply(last))
        if said and as_answer(said.strip()) != as_answer(as_text(self._trace.output).strip()):
            return False  # the agent's code made its answer out of the model's

        def questions(own: Request) -> int:
            return sum(message["role"] == "user" for message in transcript.sent(own)[own.start :])

        return not self._in_conversation or questions(request) >= questions(last)


def has_turns(trace: Trace) -> bool:
    """Whether it has several, so that a fault is in one of them."""
    is_logged = trace.transcript and not trace.parts[1:]
    return not trace.turn and bool(is_logged or trace.is_conversation) and len(Turns(trace)) > 1


def reply_as_steps(reply: ChatMessage) -> tuple[str | None, list[Step]]:
    """The output and the steps. Words that come with a call are a step, and no answer."""
    return (None, steps_in([reply])) if reply.get("tool_calls") else (text_in(reply) or None, [])


def in_order(trace: Trace) -> list[Step]:
    place = len(trace.steps) - trace.steps_after
    answer = [] if trace.output is None else [Step(kind="assistant", result=trace.output)]
    return [*trace.steps[:place], *answer, *trace.steps[place:]]


def _sign(step: Step) -> tuple[str, str]:
    return step.kind, step.name if step.kind == "tool" else ""


def _inferred(trace: Trace) -> Transcript:
    steps = [Step(kind="user", result=trace.input), *in_order(trace)]
    messages = as_messages(
        [s if s.kind == "tool" else s.but(result=as_text(s.result)) for s in steps]
    )
    return transcript_of(with_joined_replies(messages), 1, 1, Setup())
