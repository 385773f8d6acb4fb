"""One task and one seed: production traffic, then each arm, then the final test."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial, reduce
from pathlib import Path
from statistics import fmean

import yaml

from benchmarks.optimizer import stock
from benchmarks.optimizer.tasks import Task
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline.core.records import Cost, Record, Trace
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.loop.round import find_candidate, validate
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.session import Session

WEEK = date(2026, 1, 5)  # fixed, so that a run may be resumed in a later week


class Arm(Record):
    prompt: str
    tokens: int = 0
    dev_gain: float = 0
    test: list[float | None] = []  # None where an outage left the row unscored in any arm


class Outcome(Record):
    task: str
    seed: int
    budget: int
    first: Arm
    control: Arm | None = None  # the first prompt with the rubric pasted in
    stock: Arm | None = None
    ours: Arm
    diagnosis_tokens: int  # the part of ours that L2 and labelling took
    gate_tokens: int
    verdict: str


@dataclass(frozen=True)
class Run:
    task: Task
    seed: int
    folder: Path
    budget: int
    model: str
    api_base: str | None
    concurrency: int

    def measure(self, with_rivals: bool) -> Outcome:
        """Every call is cached in the folder, so a second start goes on where this stopped."""
        test = self.prepare()
        with self.session("production") as session:
            observe(session)
            first, control = Arm(prompt=session.program.baseline), Arm(prompt=_with_rubric(session))
        diagnosis = self.diagnose()
        ours, verdict, gate_tokens = self.ours(max(self.budget - diagnosis.tokens, 1))
        arms = {"first": first, "ours": ours.but(tokens=ours.tokens + diagnosis.tokens)}
        if with_rivals:
            arms |= {"control": control, "stock": self.stock(self.budget)}
        with self.session("the test") as session:
            arms = tested(session, arms, test)
        return Outcome(
            task=self.task.name,
            seed=self.seed,
            budget=self.budget,
            diagnosis_tokens=diagnosis.tokens,
            gate_tokens=gate_tokens,
            verdict=verdict,
            **arms,
        )

    def diagnose(self) -> Cost:
        with self.session("L2") as session:
            loop.diagnose(session, [WEEK])
            loop.count_issues(session, WEEK)
            return session.store.ledger.cost_of([f"l2_diagnoses {WEEK}", f"issue_labels {WEEK}"])

    def stock(self, tokens: int) -> Arm:
        with self.session("stock GEPA") as session:
            prompt, spent, gain = stock.optimize(session, tokens, self.seed)
            return Arm(prompt=prompt, tokens=spent, dev_gain=gain)

    def ours(self, tokens: int | None) -> tuple[Arm, str, int]:
        self._configure(search_tokens=tokens)
        with self.session("our search") as session:
            round_ = session.store.rounds.latest() or find_candidate(session)
            spent = session.store.ledger.cost_of([f"search {round_.id}"]).tokens
            trial = validate(session)
            if trial is None or trial.verdict is None:
                return Arm(prompt=session.program.baseline, tokens=spent), "no candidate", 0
            found = trial.candidate
            dev_gain = (found.dev_after or 0) - (found.dev_before or 0)
            gate = session.store.ledger.cost_of(
                [f"fidelity {round_.id}", f"validation {found.id}"]
            ).tokens
        return Arm(prompt=found.prompt, tokens=spent, dev_gain=dev_gain), trial.verdict.status, gate

    def prepare(self) -> list[Trace]:
        self.folder.mkdir(parents=True, exist_ok=True)
        traffic, test = self.task.write(self.folder, self.seed)
        lines = [json.dumps(row | {"time": f"{WEEK}T00:00:00Z"}) + "\n" for row in traffic]
        (self.folder / "inputs.jsonl").write_text("".join(lines))
        self._configure()
        return [Trace(subject=row["id"], **row) for row in test]

    def _configure(self, search_tokens: int | None = None) -> None:
        """The search has its default settings on every task."""
        config = {
            "name": "benchmark",
            "inputs": "inputs.jsonl",
            "runner": {"output_schema": "output.json"},
            # Stock GEPA writes whole prompts, and must not be cut off.
            "models": {"proposer": {"max_tokens": 2048}, "concurrency": self.concurrency},
            "budget": {"calls": None, "search_tokens": search_tokens},
        }
        (self.folder / "agent.yaml").write_text(yaml.safe_dump(config))

    @contextmanager
    def session(self, work: str) -> Iterator[Session]:
        say(f"{self.task.name}, seed {self.seed}: {work}")
        agent = load_agent(self.folder, self.model, self.api_base)
        with Session(agent, home=self.folder) as session:
            session.store.ledger.work = work
            yield session


def observe(session: Session) -> None:
    loop.ingest(session, [WEEK])
    weeks.score_week(session.store, session.judge, session.plan(), WEEK)


def _with_rubric(session: Session) -> str:
    lines = [f"{d.name}: {d.description}" for d in session.agent.rubric.dimensions]
    return reduce(with_rule, lines, session.program.baseline)


def tested(session: Session, arms: dict[str, Arm], rows: list[Trace]) -> dict[str, Arm]:
    def score(prompt: str, row: Trace) -> float | None:
        values = session.judge.values(row, roll_out(session.program.runner, prompt, row, "test"))
        scored = [value for value in values.values() if value is not None]
        return fmean(scored) if scored else None

    found = [
        session.gateway.map(partial(score, arm.prompt), rows, "Testing") for arm in arms.values()
    ]
    whole = [None not in scores for scores in zip(*found, strict=True)]
    if not any(whole):
        raise RsiError("No test row was scored in every arm. Check the model, and run it again.")
    return {
        name: arms[name].but(test=[v if kept else None for v, kept in zip(own, whole, strict=True)])
        for name, own in zip(arms, found, strict=True)
    }
