"""The user's agent: today's prompt, and a way to run it under any prompt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Self

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.placeholders import fill, why_not_rendered
from rsi_pipeline.core.records import Rewording, Rule, Step, Trace
from rsi_pipeline.core.threads import conversation_of
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.code import Code
from rsi_pipeline.runners.conversation import ToolLoop, by_own_agent, converse
from rsi_pipeline.runners.logged import Logged
from rsi_pipeline.runners.own import OwnAgent, version_of_agent
from rsi_pipeline.runners.rollout import Ran, Runner, later_turns
from rsi_pipeline.runners.template import answer, render
from rsi_pipeline.runners.toolset import Toolset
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
        read_descriptions: Callable[[], dict[str, str]] = dict,
    ) -> None:
        self.agent, self._store, self.gateway = agent, store, gateway
        self._read_baseline, self._redact = read_baseline, redact
        self._read_descriptions = read_descriptions

    @cached_property
    def baseline(self) -> str:
        """The prompt on the base branch."""
        return self._read_baseline()

    def reload_baseline(self) -> None:
        self.baseline = self._read_baseline()
        vars(self).pop("filed_descriptions", None)
        self.forget_tools()

    def forget_tools(self) -> None:
        for name in ("logged", "toolset", "merged_rewordings"):
            vars(self).pop(name, None)

    @cached_property
    def filed_descriptions(self) -> dict[str, str]:
        """Those in the base branch's file of tools. The user's own code sends its own."""
        config = self.agent.config
        if not config.tools or config.runner.is_own_agent:
            return {}
        try:
            return self._read_descriptions()
        except RsiError:
            if self._merged_rules():
                raise
            return {}  # a file that is not on the base branch only serves the reruns

    @property
    def descriptions(self) -> dict[str, str]:
        """Those that an edit may change: the file's, where they are what production sends."""
        filed = self.filed_descriptions
        return {p: text for p, text in filed.items() if self.toolset.descriptions.get(p) == text}

    @cached_property
    def merged_rewordings(self) -> list[Rewording]:
        """From each wording that a merged proposal knew, to the file's of today."""
        rules = self._merged_rules()
        today = self.filed_descriptions if rules else {}
        known = {(rule.describes, text) for rule in rules for text in (rule.replaces, rule.text)}
        return [Rewording(p, old, today[p]) for p, old in sorted(known) if today.get(p, old) != old]

    def _merged_rules(self) -> list[Rule]:
        trials = self._store.rounds.merged() if self.agent.config.tools else []
        return [rule for trial in trials for rule in trial.candidate.rules if rule.describes]

    def note_baseline(self) -> int:
        filed = self.filed_descriptions
        return self._store.rounds.note_baseline(self.baseline, digest(filed) if filed else "")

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

    def runner_with(self, rewordings: Sequence[Rewording]) -> Runner:
        return self.reworded(rewordings).runner if rewordings else self.runner

    def reworded(self, rewordings: Sequence[Rewording]) -> Self:
        """The same agent, with other descriptions of its tools."""
        other = copy(self)
        other.logged = self._logged(rewordings)
        vars(other).pop("runner", None)
        return other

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
        return self._logged(())

    def _logged(self, rewordings: Sequence[Rewording]) -> Logged:
        parts = self.agent, self._store, self.gateway, self.baseline
        return Logged(*parts, lambda: self.toolset, rewordings)

    @cached_property
    def toolset(self) -> Toolset:
        return Toolset(self.agent, self._store, self.merged_rewordings)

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

        return tools_result(self.gateway, self.toolset, trace, made, call)

    @cached_property
    def _code(self) -> Code:
        return Code(self.agent, self._store.marks)
