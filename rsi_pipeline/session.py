"""Makes the store, the models, the judge and the user's agent for one run, and closes them."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.loop.budget import SAMPLE, Costs, Plan
from rsi_pipeline.loop.judge.before_redaction import rerun_checked_first
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.publish import hosts
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

if TYPE_CHECKING:
    from rsi_pipeline.loop.optimize.examiner import Examiner


class Session:
    """Only a command, an asset or a page holds one. It hands each step the parts that it uses."""

    def __init__(self, agent: Agent, run: str | None = None, home: Path | None = None) -> None:
        """Sessions with the same `run` share one budget."""
        self.agent, home = agent, home or rsi_home()
        self.prompt_on_disk = partial(hosts.prompt_on_disk, agent, home)
        self.store = Store(agent, home, run or uuid.uuid4().hex, self.prompt_on_disk)
        self._opened = ExitStack()
        self._opened.callback(self.store.database.close)
        self.program = self._program(agent, lambda: hosts.of_prompts(agent, home).baseline())
        self.gateway = self.program.gateway
        self.has_round = True  # a backfill has none, so L1 and L2 divide all of its budget

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._opened, suppress(RsiError):  # the step has reported a store that is down
            for role, seen in list(self.gateway.thinking.items()):
                self.store.marks.note_thinking(role, self.gateway.models.of(role), seen)

    def start(self, agent: Agent) -> Program:
        """Another version of the agent, under the same budget. The judges stay as they are."""
        return self._program(
            agent,
            partial(hosts.prompt_on_disk, agent, self.store.home)
            if agent.checkout
            else lambda: self.program.baseline,
        )

    def _program(self, agent: Agent, read_baseline: Callable[[], str]) -> Program:
        gateway = Gateway(agent.config.models, agent.config.budget, self.store.ledger)
        program = Program(
            agent,
            self.store,
            gateway,
            read_baseline,
            redact=lambda ran, asked: rerun_checked_first(agent, self.store.redactor, ran, asked),
            read_descriptions=lambda: hosts.of_tools(self.agent, self.store.home).descriptions(),
        )
        self._opened.callback(gateway.close)
        self._opened.callback(program.close)
        return program

    @cached_property
    def judge(self) -> Judge:
        rubric, settings = self.agent.rubric, self.agent.config.judge
        rubric.load_graders()

        def redact(text: str) -> str:
            return self.store.redactor.text(text)

        return Judge(rubric, settings, self.gateway, redact, lambda: self.program.baseline)

    def plan(self) -> Plan:
        """A new one for each step, since the step before may have brought new traces."""
        return Plan(self.agent.config, self.store.ledger, self.gateway, self._costs, self.has_round)

    def examiner(self) -> "Examiner":
        from rsi_pipeline.loop.optimize.examiner import Examiner  # brings in DSPy

        return Examiner(self.agent, self.store, self.judge, self.plan, self.start)

    def _costs(self) -> Costs:
        from rsi_pipeline.loop.costs import costs_of  # brings in DSPy

        budget, traces = (
            self.agent.config.budget,
            self.store.traces.some(*self.store.window(), SAMPLE),
        )
        priced = bool(budget.tokens or budget.dollars)
        return costs_of(self.store, self.judge, self.program, list(traces), None, priced)
