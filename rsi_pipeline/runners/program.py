"""The user's agent: today's prompt, and a way to run it under any prompt."""

from collections.abc import Callable
from functools import cached_property

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.code import Code
from rsi_pipeline.runners.own import OwnAgent, version_of_agent
from rsi_pipeline.runners.rollout import Ran, Runner
from rsi_pipeline.runners.template import answer, render
from rsi_pipeline.store import Store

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

    @cached_property
    def version(self) -> str:
        runner = self.agent.config.runner
        code = self._code if runner.python or runner.command else None
        return version_of_agent(self.agent, code)

    @cached_property
    def runner(self) -> Runner:
        config = self.agent.config
        if config.runner.is_own_agent:
            return self.own_agent
        if config.components:
            raise RsiError(NEEDS_RUNNER.format("several prompts"))
        return self._run_template

    @cached_property
    def own_agent(self) -> OwnAgent:
        parts = self.agent, self.gateway, self._store.ledger, self._code
        return OwnAgent(*parts, self._redact, self.logged_values)

    def logged_values(self, trace: Trace) -> dict[str, str]:
        """What filled the prompt's placeholders when this trace was made."""
        return self._store.history.values(trace, self.baseline) if trace.prompt else {}

    def close(self) -> None:
        if "own_agent" in vars(self):
            self.own_agent.close()

    def _run_template(self, prompt: str, trace: Trace, scope: str) -> Ran:
        messages = render(prompt, trace, self.logged_values(trace))
        # Two subjects who ask the same thing are still two runs.
        ran = answer(self.gateway, self.agent, messages, f"{scope} {trace.id}")
        return self._redact(ran, trace)

    @cached_property
    def _code(self) -> Code:
        return Code(self.agent, self._store.marks)
