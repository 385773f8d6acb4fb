"""The user's agent: today's prompt, and a way to run it under any prompt."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.placeholders import fill, why_not_rendered
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.threads import conversation_of
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.code import Code
from rsi_pipeline.runners.conversation import ToolLoop, by_own_agent, converse
from rsi_pipeline.runners.logged import Logged
from rsi_pipeline.runners.own import OwnAgent, version_of_agent
from rsi_pipeline.runners.rollout import Ran, Runner, later_turns
from rsi_pipeline.runners.template import answer, render
from rsi_pipeline.store import Store

MOST_OF_A_SUBJECT = 100  # traces that are searched for the end of a conversation
NEEDS_RUNNER = (
    "The agent has {}, so only its own code can test an edit. "
    "Set runner.python, runner.command or runner.url in agent.yaml."
)


class Program:
    """Nothing is fetched or started until it is used."""

    def __init__(
        self,
        agent: Agent,
        store: Store,
        gateway: Gateway,
        read_baseline: Callable[[], str],
        redact: Callable[[Ran, Trace | None], Ran],
    ) -> None:
        self.agent, self._store, self.gateway = agent, store, gateway
        self._read_baseline, self._redact = read_baseline, redact

    @cached_property
    def baseline(self) -> str:
        """The prompt on the base branch."""
        return self._read_baseline()

    def reload_baseline(self) -> None:
        self.baseline = self._read_baseline()
        vars(self).pop("logged", None)

    @cached_property
    def version(self) -> str:
        runner = self.agent.config.runner
        code = self._code if runner.python or runner.command else None
        return version_of_agent(self.agent, code)

    @cached_property
    def runner(self) -> Runner:
        """Takes one of a trace's `reruns`."""
        if self.agent.config.components and not self.agent.config.runner.is_own_agent:
            raise RsiError(NEEDS_RUNNER.format("several prompts"))
        return self._rerun

    def reruns(self, trace: Trace) -> Iterator[Trace]:
        """See `Reruns`."""
        runner, trace = self.agent.config.runner, self._joined(trace)
        transcript = trace.transcript
        if trace.has_media:
            return
        if runner.is_own_agent or trace.turn or self.logged.is_plain(trace):
            yield trace
        elif transcript and runner.by_turns:
            yield from self.logged.turns(trace)
        elif transcript and all(self.logged.is_ours(transcript, r) for r in transcript.requests):
            yield trace

    def can_rerun(self, trace: Trace) -> bool:
        return any(self.reruns(trace))

    def why_not_rendered(self, prompt: str, traces: Iterable[Trace]) -> str | None:
        def filled(trace: Trace) -> object:
            patched = self.logged.patched(prompt, trace)
            return patched or fill(prompt, trace, self.logged_values(trace))

        return why_not_rendered(traces, filled)

    def last_answer(self, prompt: str, trace: Trace, scope: str) -> Ran:
        """A runner that answers the user's last message, to make a trace of an input."""
        _ = self.runner  # raises if the agent cannot be run
        ran = self._answer(prompt, trace, scope)
        return ran.but(steps=later_turns(trace) + ran.steps)

    @cached_property
    def logged(self) -> Logged:
        return Logged(self.agent, self._store, self.gateway, self.baseline)

    @cached_property
    def own_agent(self) -> OwnAgent:
        parts = self.agent, self.gateway, self._store.ledger, self._code
        return OwnAgent(*parts, self._redact, self.logged_values, self._simulate)

    def logged_values(self, trace: Trace) -> dict[str, str]:
        """What filled the prompt's placeholders when this trace was made."""
        return self._store.history.values(trace, self.baseline) if trace.prompt else {}

    def close(self) -> None:
        if "own_agent" in vars(self):
            self.own_agent.close()

    def _joined(self, trace: Trace) -> Trace:
        """The user's own code answers one message, as it did in production, unless they ask."""
        runner = self.agent.config.runner
        if runner.by_turns or (runner.has_code and not runner.rerun) or not trace.transcript:
            return trace
        if trace.is_conversation or trace.turn or trace.reference is not None:
            return trace  # a reference is the right answer to one message
        return conversation_of(trace, self._store.traces.beside(trace, MOST_OF_A_SUBJECT))

    def _rerun(self, prompt: str, trace: Trace, scope: str) -> Ran:
        runner = self.agent.config.runner
        if runner.is_own_agent and trace.is_conversation:
            return converse(self.gateway, by_own_agent(self.own_agent, prompt, trace), trace, scope)
        if runner.is_own_agent or runner.by_turns or self.logged.is_plain(trace):
            return self._answer(prompt, trace, scope)
        loop = ToolLoop(self.logged, self.gateway, runner.modes, prompt, trace)
        scope = f"{scope} {trace.id}"
        if trace.is_conversation:
            return self._redact(converse(self.gateway, loop, trace, scope), trace)
        return self._redact(loop([], scope), trace)

    def _answer(self, prompt: str, trace: Trace, scope: str) -> Ran:
        if self.agent.config.runner.is_own_agent:
            return self.own_agent(prompt, trace, scope)
        scope = f"{scope} {trace.id}"  # two subjects who ask alike are two runs
        logged = self.logged
        if trace.transcript and (not logged.is_plain(trace) or logged.patched(prompt, trace)):
            ran = logged.last_request(prompt, trace, scope)
        else:
            messages = render(prompt, trace, self.logged_values(trace))
            ran, _ = answer(self.gateway, self.agent, messages, scope)
        return self._redact(ran, trace)

    def _simulate(self, trace: Trace, made: list[Step], call: Step) -> str:
        from rsi_pipeline.runners.simulated import tools_result  # imports DSPy

        return tools_result(self.gateway, self.logged.tools, trace, made, call)

    @cached_property
    def _code(self) -> Code:
        return Code(self.agent, self._store.marks)
