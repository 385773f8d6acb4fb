"""Sends a logged request again, with an edit and nothing else changed. No tool runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.descriptions import reworded
from rsi_pipeline.core.logged_prompts import are_alike, patched
from rsi_pipeline.core.placeholders import fill
from rsi_pipeline.core.records import ChatMessage, Request, Rewording, Setup, Trace, Transcript
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.transcripts import SYSTEM, text_in
from rsi_pipeline.core.turns import Turns
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.runners.template import answer
from rsi_pipeline.runners.toolset import Toolset
from rsi_pipeline.store import Store

BETWEEN = "\n\0\n"  # system messages, while they are edited as one text


class Logged:
    def __init__(
        self,
        agent: Agent,
        store: Store,
        gateway: Gateway,
        baseline: str,
        tools: Callable[[], Toolset],
        rewordings: Sequence[Rewording] = (),
    ) -> None:
        self._agent, self._store, self._gateway, self._baseline = agent, store, gateway, baseline
        self._tools, self._rewordings = tools, rewordings

    @property
    def tools(self) -> Toolset:
        return self._tools()

    def is_plain(self, trace: Trace) -> bool:
        """Whether it is one question and one answer, of an agent that could only answer."""
        transcript = trace.transcript
        if trace.turn or trace.is_conversation or (transcript and transcript.requests[1:]):
            return False
        has_calls = any(step.kind in ("tool", "retrieval") for step in trace.history + trace.steps)
        return not (has_calls or (transcript and self.tools.offered(trace, transcript.setups[0])))

    def turns(self, trace: Trace) -> Iterator[Trace]:
        """The turns that the prompt had a part in, in a random order that no score can sway."""
        transcript, turns = trace.transcript, Turns(trace)
        assert transcript
        numbers = range(1, len(turns) + 1)
        for number in sorted(numbers, key=lambda n: lottery(f"turn {n}", trace.id)):
            if self.is_ours(transcript, turns.requests[number - 1]):
                yield turns.cut(number)

    def is_ours(self, transcript: Transcript, request: Request) -> bool:
        """False if the provider would run a tool, or after a handoff to another prompt."""
        if transcript.setups[request.setup].is_hosted:
            return False
        sent, prompts = transcript.sent(request), _system(transcript.messages)
        if len(own := _system(sent)) == len(prompts):
            return True
        return are_alike(self._baseline, "\n".join(own))

    def patched(self, prompt: str, trace: Trace) -> list[ChatMessage] | None:
        """The last request's messages under this prompt, if they fit a known template."""
        if not (transcript := trace.transcript) or not transcript.requests:
            return None
        return self._patched(prompt, trace, transcript.sent(transcript.requests[-1]))

    def under(self, prompt: str, trace: Trace, sent: list[ChatMessage]) -> list[ChatMessage]:
        """If the logged prompt fits no known template, this one takes its place."""
        if found := self._patched(prompt, trace, sent):
            return found
        text, _ = fill(prompt, trace, self._store.history.values(trace, self._baseline))
        places = [n for n, message in enumerate(sent) if message["role"] in SYSTEM]
        places = [n for n in places if are_alike(text_in(sent[n]), text)] or places[:1]
        rest = [message for n, message in enumerate(sent) if n not in places]
        first, role = (places[0], sent[places[0]]["role"]) if places else (0, "system")
        return [*rest[:first], {"role": role, "content": text}, *rest[first:]]

    def send(
        self, messages: list[ChatMessage], trace: Trace, setup: Setup, scope: str
    ) -> tuple[Ran, ChatMessage]:
        runner, logged = self._agent.config.runner, dict[str, Any](setup.parameters)
        if tools := self.tools.offered(trace, setup):
            logged["tools"] = reworded(tools, self._rewordings)
        else:  # providers refuse these in a request that has no tools
            logged = {name: value for name, value in logged.items() if "tool" not in name}
        if "temperature" in runner.model_fields_set:
            logged["temperature"] = runner.temperature
        return answer(self._gateway, self._agent, messages, scope, logged)

    def last_request(self, prompt: str, trace: Trace, scope: str) -> Ran:
        """A trace that is cut off after a turn has only that turn's request."""
        transcript = trace.transcript
        assert transcript
        request = transcript.requests[-1]
        setup = transcript.setups[request.setup]
        messages = self.under(prompt, trace, transcript.sent(request))
        ran, reply = self.send(messages, trace, setup, scope)
        if trace.turn:
            return ran
        start = request.start + len(messages) - len(transcript.sent(request))
        made = Request(
            sent=[(0, len(messages))], start=start, reply=len(messages) if reply else None
        )
        setup = setup.but(tools=self.tools.offered(trace, setup))
        messages += [reply] if reply else []
        return ran.but(transcript=Transcript(messages=messages, setups=[setup], requests=[made]))

    def _patched(
        self, prompt: str, trace: Trace, sent: list[ChatMessage]
    ) -> list[ChatMessage] | None:
        """Whether it gives None never depends on `prompt`, or two sides would differ in more."""
        logged = BETWEEN.join(texts := _system(sent))
        old = texts and self._store.history.template_of("\n".join(texts), self._baseline)
        if not old:
            return None
        if (new := patched(logged, old, prompt)) is None:
            values = self._store.history.values(trace, self._baseline)
            before, after = (fill(each, trace, values).text for each in (old, prompt))
            if (new := patched(logged, before, after, are_filled=True)) is None:
                raise CallFailed("the edit is to lines that the logged prompt has in another form")
        edits = iter(zip(texts, f"\n{new}\n".split("\0"), strict=True))

        def edited(message: ChatMessage) -> ChatMessage:
            was, now = next(edits)
            return message if now[1:-1] == was else message | {"content": now[1:-1]}

        found = (edited(message) if message["role"] in SYSTEM else message for message in sent)
        return [message for message in found if message["role"] not in SYSTEM or text_in(message)]


def _system(messages: list[ChatMessage]) -> list[str]:
    return [text_in(each).replace("\0", "") for each in messages if each["role"] in SYSTEM]
