"""What the steps of one run share: an agent, the store, the models and one budget."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rsi_pipeline.config import Agent, load_agent
from rsi_pipeline.diagnose.decisions import Decisions
from rsi_pipeline.errors import RsiError
from rsi_pipeline.locks import exclusively
from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.publish.folder import Folder
from rsi_pipeline.publish.git import Git, path_in_checkout, repository_around
from rsi_pipeline.publish.github import GitHub
from rsi_pipeline.publish.host import Host
from rsi_pipeline.records import Decision
from rsi_pipeline.runners.template import TemplateRunner
from rsi_pipeline.store import agents
from rsi_pipeline.store.cases import Cases
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.findings import Findings
from rsi_pipeline.store.ledger import Ledger
from rsi_pipeline.store.reviews import Reviews
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.store.traces import Traces
from rsi_pipeline.weeks import WEEK, this_week

if TYPE_CHECKING:
    from rsi_pipeline.judge.scoring import Judge


def rsi_home() -> Path:
    home = Path(os.environ.get("RSI_HOME") or ".rsi").expanduser().resolve()
    if not home.exists():
        home.mkdir(parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")  # it holds users' text
    return home


def open_database(home: Path) -> Database:
    return Database(home, os.environ.get("RSI_DATABASE_URL"))


def known_folders() -> list[Path]:
    """The agents that have run with this store, and whose folders are still there."""
    database = open_database(rsi_home())
    try:
        return [f for f in agents.folders(database).values() if (f / "agent.yaml").is_file()]
    finally:
        database.engine.dispose()


class Session:
    def __init__(self, agent: Agent, run: str | None = None, home: Path | None = None) -> None:
        self.agent, self.config, self.home = agent, agent.config, home or rsi_home()
        self.database = open_database(self.home)
        self._claim_name()
        self.traces = Traces(self.database, agent.name)
        self.findings = Findings(self.database, agent.name)
        self.rounds = Rounds(self.database, agent.name)
        # No agent's name holds a slash, so the judges' rounds never mix with an agent's.
        self.judge_rounds = Rounds(self.database, f"{agent.name}/judge")
        self.reviews = Reviews(self.database, agent.name)
        self.cases = Cases(self.database, agent.name)
        self.ledger = Ledger(self.database, agent.name, run or uuid.uuid4().hex)
        self.gateway = Gateway(self.config.models, self.config.budget, self.ledger)
        self.embed = Embedder(self.config.models.embeddings)
        self.runner = TemplateRunner(
            self.gateway, agent.output_schema, self.config.runner.temperature
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.gateway.close()
        self.database.engine.dispose()

    @cached_property
    def judge(self) -> "Judge":
        from rsi_pipeline.judge.scoring import Judge  # brings in DSPy, which sensors do not need

        return Judge(self.agent.rubric, self.config.judge, self.gateway)

    @cached_property
    def host(self) -> Host:
        repository = self.config.repository
        return self._host(self.config.prompt, repository.path if repository else None)

    @cached_property
    def rubric_host(self) -> Host:
        repository = self.config.repository
        return self._host(self.config.rubric, repository.rubric_path if repository else None)

    def _host(self, name: str, path: str | None) -> Host:
        repository, proposals = self.config.repository, self.home / "proposals" / self.agent.name
        if repository is None:
            return Folder(self.agent.folder / name, proposals)
        path = path or path_in_checkout(self.agent.folder / name) or name
        if repository.git is None:
            return GitHub(repository, path)
        nearby = self.agent.folder / Path(repository.git).expanduser()
        url = repository_around(nearby) if nearby.exists() else repository.git
        copy = self.home / "repositories" / f"{self.agent.name}.git"
        return Git(url, repository.base, path, copy, proposals)

    @cached_property
    def baseline(self) -> str:
        return self.host.baseline()

    def forget_baseline(self) -> None:
        self.__dict__.pop("baseline", None)

    def decisions(self) -> Decisions:
        return Decisions(self.findings.issues(), self.findings.decisions())

    def decide(self, choose: Callable[[Decisions], Decision]) -> None:
        with self.working_on("issues"):  # or two merges at once could form a ring
            self.findings.decide([choose(self.decisions())])

    def window(self, last: date | None = None) -> tuple[date, date]:
        """The weeks that a round reads. They end with the newest trace, so an old export works."""
        weeks = [w for w in self.traces.per_week() if self.agent.first_week <= w <= this_week()]
        last = last or max(weeks, default=this_week())
        first = last - (self.config.search.window_weeks - 1) * WEEK
        return max(first, min([*weeks, last])), last

    @contextmanager
    def working_on(self, work: str, lock: str | None = None) -> Iterator[None]:
        """Books calls to `work`, and keeps other processes from paying for the same."""
        name = lock or work
        with exclusively(self.home / "locks" / f"{self.agent.name} {name}", name):
            self.ledger.work = work
            yield

    def _claim_name(self) -> None:
        name, folder = self.agent.name, self.agent.folder
        other = agents.folders(self.database).get(name)
        if other == folder:
            return
        if other and (other / "agent.yaml").is_file() and load_agent(other).name == name:
            raise RsiError(
                f"The store in {self.home} has an agent named {name} already, in {other}. "
                "Change `name` in agent.yaml, or set RSI_HOME to another folder."
            )
        agents.register(self.database, name, folder)
