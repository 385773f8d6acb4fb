"""One agent with its own store, a scripted model and a loopback GitHub."""

import multiprocessing
import os
import random
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rsi_pipeline import cli
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.defs.automation import TICK_TAG
from rsi_pipeline.defs.launch import launch
from rsi_pipeline.loop.diagnose import scorecard
from rsi_pipeline.models import provider
from rsi_pipeline_tests.support import client, github
from rsi_pipeline_tests.support.endpoint import Endpoint
from rsi_pipeline_tests.support.shop import JUDGED, PROMPT, Shop, week

CONCURRENCY = 4
# Each run is forked from a process that has imported these, which takes most of a short run's time.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["benchmarks.faults.loaded"])


class Model(Endpoint):
    meddle: Callable[[Any], Any] = staticmethod(lambda body: None)  # may give another reply

    def respond(self, method: str, path: str, headers: Any, body: Any) -> Any:
        reply = super().respond(method, path, headers, body)
        return self.meddle(body) or reply


class World:
    through_litellm = False  # a plain client is faster, and as good where no call fails

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random = folder, random.Random(seed)
        self.model, self.github = Model(), github.GitHub({"prompt.md": PROMPT})
        self.shop = shop = Shop(folder / "shop", self.model)
        shop.rubric(JUDGED)
        shop.configure(since=week(2), models={"concurrency": CONCURRENCY})
        shop.configure(repository={"github": "shop/agent", "api_url": self.github.url})
        shop.traffic(60, ago=2)
        shop.traffic(60, start=60)
        self._logs: dict[BaseProcess, Path] = {}

    @property
    def calls(self) -> int:
        return len(self.model.requests)

    def has_passed(self, calls: int) -> bool:
        return self.calls > calls

    def start(self, command: str = "run", *options: str, file_bytes: int = 0) -> BaseProcess:
        """A command of `rsi`, or `tick` for what the schedule and its sensor start."""
        log = self.folder / f"{len(self._logs)}.log"
        arguments = [command, str(self.shop.folder), *options]
        given = (arguments, dict(os.environ), log, file_bytes, self.through_litellm)
        process = _FORKS.Process(target=_rsi, args=given)
        process.start()
        self._logs[process] = log
        return process

    def ending(self, process: BaseProcess) -> str:
        """Nothing where it succeeded, and else its last line."""
        process.join()
        return self._logs[process].read_text().splitlines()[-1] if process.exitcode else ""

    def finish(self) -> None:
        if said := self.ending(self.start()):
            raise AssertionError(said)

    def wait(self, condition: Callable[[], bool], process: BaseProcess) -> None:
        while process.is_alive() and not condition():
            time.sleep(0.002)

    def state(self) -> dict[str, Any]:
        with self.shop.session() as session:
            trials, card = (
                session.store.rounds.trials(),
                scorecard.scorecard_of(session.agent, session.store),
            )
            return {
                "scores": [session.store.findings.scores(week(ago)) for ago in (2, 1)],
                "diagnoses": session.store.findings.diagnoses(week(2), week(0)),
                "issues": card.issues,
                # Without the times of the runs, which differ.
                "verdict": [t.verdict and t.verdict.but(usage=None) for t in trials],
                "pull requests": [pull["title"] for pull in self.github.pulls],
            }


@contextmanager
def world(seed: int, database: str | None = None) -> Iterator[World]:
    before = dict(os.environ)
    with TemporaryDirectory() as scratch:
        for name in before:
            if name.startswith(("RSI_", "DAGSTER_")):
                del os.environ[name]
        os.environ |= {"RSI_HOME": f"{scratch}/home", "GITHUB_TOKEN": github.TOKEN}
        os.environ |= {"RSI_DATABASE_URL": database} if database else {}
        made = World(Path(scratch), seed)
        try:
            with closing(made.model), closing(made.github):
                yield made
        finally:
            for process in made._logs:
                process.kill()
            os.environ.clear()
            os.environ.update(before)


def _rsi(
    arguments: list[str], environment: dict[str, str], log: Path, file_bytes: int, litellm: bool
) -> None:
    if not litellm:
        provider.complete = client.complete
    os.environ.clear()
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if arguments[0] != "tick":
        sys.argv = ["rsi", *arguments]
        return cli.main()
    agent, budget = load_agent(Path(arguments[1])), arguments[2]
    try:
        launch(agent, "observe", budget, (week(2), week(0)), {TICK_TAG: "true"})
        for job in ("improve", "publish"):
            launch(agent, job, budget)
    except RsiError as error:
        sys.exit(f"Error: {error}")
