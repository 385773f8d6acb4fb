"""SQLAlchemy tables, and one class for each group of queries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import strings
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.decisions import Decisions
from rsi_pipeline.core.prompt_history import History, texts_in_git
from rsi_pipeline.core.records import Decision, Trace
from rsi_pipeline.core.weeks import this_week, window_start
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.store.agents import claim_name
from rsi_pipeline.store.browsing import Browsing
from rsi_pipeline.store.coverage import Coverage
from rsi_pipeline.store.database import open_database
from rsi_pipeline.store.failures import Actions, Failures
from rsi_pipeline.store.feedback import FeedbackRows
from rsi_pipeline.store.findings import Findings
from rsi_pipeline.store.ledger import Ledger
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.names import redactor_of
from rsi_pipeline.store.removal import Removal
from rsi_pipeline.store.reviews import Reviews
from rsi_pipeline.store.revisions import Revisions
from rsi_pipeline.store.rounds import Cases, Rounds
from rsi_pipeline.store.spans import Spans
from rsi_pipeline.store.totals import Totals
from rsi_pipeline.store.traces import Traces

MOST_BASELINES = 50


class Store:
    """One agent's rows. Nothing here calls a model, runs the agent or reaches a git host."""

    def __init__(self, agent: Agent, home: Path, run: str, on_disk: Callable[[], str]) -> None:
        """`on_disk` reads the prompt in the agent's folder."""
        self._agent, self._on_disk = agent, on_disk
        self.name, self.home, self.database = agent.name, home, open_database(home)
        claim_name(self.database, agent, on_disk)
        rows = self.database, agent.name
        self.traces, self.spans = Traces(*rows, self._as_read), Spans(*rows)
        self.revisions, self.removal = Revisions(*rows), Removal(*rows)
        self.findings, self.coverage = Findings(*rows), Coverage(*rows)
        self.browsing = Browsing(*rows)
        self.feedback = FeedbackRows(*rows, agent.config.feedback)
        self.totals, self.reviews = Totals(*rows), Reviews(*rows)
        self.rounds, self.cases = Rounds(*rows), Cases(*rows)
        # No agent's name holds a slash, so the judges' rounds never mix with an agent's.
        self.judge_rounds = Rounds(self.database, f"{agent.name}/judge")
        self.tests = Rounds(self.database, f"{agent.name}/test")  # `rsi test` proposes nothing
        self.failures, self.actions = Failures(*rows), Actions(*rows)
        self.marks, self.ledger = Marks(*rows), Ledger(*rows, run)

    @contextmanager
    def working_on(self, work: str, lock: str | None = None) -> Iterator[None]:
        """Charges model calls to `work`, and locks it so that no other process pays for it too."""
        name = lock or work
        with self.database.lock(f"{self.name} {name}", name):
            self.ledger.work = work
            yield

    def window(self, last: date | None = None) -> tuple[date, date]:
        """The weeks that a round reads. They end with the newest trace, so an old export works."""
        known = self.traces.per_week().items()
        sizes = {week: n for week, n in known if self._agent.first_week <= week <= this_week()}
        last = last or max(sizes, default=this_week())
        return window_start(sizes, last, self._agent.config.search.window_weeks), last

    def decisions(self) -> Decisions:
        return Decisions(self.findings.issues(), self.findings.decisions())

    def decide(self, choose: Callable[[Decisions], Decision]) -> None:
        with self.working_on("issues"):  # or two merges at once could form a cycle
            self.findings.decide([choose(self.decisions())])

    @cached_property
    def redactor(self) -> Redactor:
        """Redacts users' text, but keeps the values in the team's rubric, prompt and tools."""
        rubric = strings(self._agent.rubric.model_dump())
        unescaped = [text.replace("\\", "") for text in rubric]  # as in help@acme\.com
        own = [*rubric, *unescaped, *self._own_prompts(1)]
        with suppress(RsiError):
            own += strings(self._agent.tools)
        return redactor_of(self.database, self._agent.config, own)

    @cached_property
    def history(self) -> History:
        committed = (text for file in self._agent.prompt_files for text in texts_in_git(file))
        return History([*committed, *self._own_prompts(MOST_BASELINES)])

    def _as_read(self, trace: Trace) -> Trace:
        trace = self._agent.with_components(self.redactor.restored(trace))
        return self.history.with_context(trace) if trace.prompt else trace

    def _own_prompts(self, earlier: int) -> list[str]:
        prompts = [each.prompt for each in self.rounds.baselines()[-earlier:]]
        with suppress(RsiError):
            prompts.append(self._on_disk())
        return prompts
