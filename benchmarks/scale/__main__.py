import json
import random
import resource
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import dagster as dg
import typer
from more_itertools import chunked

from benchmarks.faults.world import world
from benchmarks.scale import stages
from rsi_pipeline.core.records import Diagnosis, Step
from rsi_pipeline.loop import round as loop
from rsi_pipeline.models import provider
from rsi_pipeline_tests.support import client, desk, shop
from rsi_pipeline_tests.support.deployment import Deployment
from rsi_pipeline_tests.support.endpoint import route
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.servers import Postgres, Redis, until

STAGES = ("bare", "imported", "redacted", "inspected", "scored", "summed", "scorecard", "ticked")
THINGS = "refund parcel password invoice address coupon warranty receipt login subscription"
FAULTS = ["ignored the {} in case {}", "made up a {} for case {}"]
app = typer.Typer(add_completion=False)


@app.command()
def traces(sizes: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    """Each stage at each size, on SQLite. A million traces need 10 GB of disk."""
    print("| Traces | " + " | ".join(STAGES) + " |\n|--:|" + "---|" * len(STAGES))
    for size in sizes or (10_000, 100_000, 1_000_000):
        with TemporaryDirectory() as folder:
            stages.write(Path(folder), size)
            print(f"| {size:,} |", end="", flush=True)
            for stage in STAGES:
                command = [sys.executable, "-m", stages.__name__, stage, folder]
                took = json.loads(subprocess.check_output(command))
                print(f" {took['seconds']:.3g} s, {took['megabytes']:.0f} MB |", end="", flush=True)
            print()


@app.command()
def labels(size: int = 100_000) -> None:
    """Labels diagnoses that all differ in their words, with the real embedding model."""
    provider.complete = client.complete  # litellm's own 16 ms a call would be all that shows
    rng = random.Random(0)
    with world(0) as w, ExitStack() as stack:
        w.shop.configure(budget={"calls": None})
        session = stack.enter_context(w.shop.session())
        w.model.requests = _Counter()
        w.model.script["name"] = lambda r: {"title": r.fields["notes"][0].rpartition(" ")[0]}
        w.model.script["assign"] = lambda r: {"issue": r.fields["note"].rpartition(" ")[0]}
        dimension = session.agent.rubric.dimensions[0]
        for numbers in chunked(range(size), 5000):
            made = [shop.trace(n, output=None, error="It failed.") for n in numbers]
            session.store.traces.add(made)
            scores = [session.judge.score(trace, dimension) for trace in made]
            session.store.findings.save_scores(shop.week(1), scores)
            session.store.findings.save_diagnoses(
                [
                    Diagnosis(
                        **score.model_dump(include={"trace_id", "dimension", "judge"}),
                        cause="prompt",
                        sentence="The agent "
                        + rng.choice(FAULTS).format(rng.choice(THINGS.split()), n),
                    )
                    for n, score in zip(numbers, scores, strict=True)
                ]
            )
        start = time.perf_counter()
        loop.count_issues(session, shop.week(1))
        seconds, left = time.perf_counter() - start, session.store.findings.unlabelled(shop.week(1))
        issues = len(session.store.findings.issues())
        peak = stages.peak_megabytes()
        print(
            f"{size - len(left):,} diagnoses of 20 kinds fell into {issues} "
            f"issues, in {seconds:.0f} s and {w.calls:,} calls, with {peak:.0f} MB at most."
        )


@app.command()
def memory(size: int = 20_000, steps: int = 1000) -> None:
    """The most memory that `rsi run` takes, with so many long runs in the store. Needs 6 GB."""
    rng = random.Random(0)
    results = [" ".join(rng.choices(stages.WORDS, k=30)) for _ in range(2 * steps)]
    calls = [Step(kind="tool", name="look", arguments={"for": r[:20]}, result=r) for r in results]
    with world(0) as w, closing(_Agent()) as agent:
        (w.shop.folder / "traces/log.jsonl").unlink()
        w.shop.rubric(shop.CHECKED)
        w.shop.config.pop("search")
        w.shop.configure(runner={"url": agent.url, "tools": "live"})
        with w.shop.session() as session:
            for numbers in chunked(range(size), 100):
                made = (shop.trace(n).but(steps=rng.sample(calls, steps)) for n in numbers)
                session.store.traces.add(list(made))
        command = [sys.executable, "-m", "rsi_pipeline", "run", w.shop.folder, "--json"]
        verdict = json.loads(subprocess.check_output(command))["verdict"]
    _report(f"{size:,} traces", verdict)


@app.command()
def conversations(size: int = 20_000, turns: int = 30) -> None:
    """The most memory that `rsi run` takes on a chat log, from its import to a verdict."""
    rng = random.Random(0)

    def row(number: int) -> dict[str, Any]:
        messages = desk.messages_of(number)
        while sum(message["role"] == "assistant" for message in messages) < turns:
            asked = desk.says("user", " ".join(rng.choices(stages.WORDS, k=30)))
            call = desk.calls("find", number, len(messages))
            found = desk.result_of(call["tool_calls"][0])
            found["content"] = " ".join(rng.choices(stages.WORDS, k=150))
            messages += [asked, call, found, desk.says("assistant", asked["content"][::-1])]
        return desk.whole(number, messages=messages)

    def agent(request: Any) -> Any:
        messages = request.body["messages"]
        if desk.BYE not in (message.get("content") for message in messages[:-1]):
            return desk.SCRIPT["agent"](request)
        is_asked = messages[-1]["role"] == "user"
        return desk.as_completion(desk.calls("find", 0)) if is_asked else "Here it is."

    with world(0) as w:
        w.model.requests = _Counter()
        desk.open_desk(w.shop, w.model)
        w.model.script["agent"] = agent
        for key in ("search", "repository"):
            w.shop.config.pop(key)
        w.shop.configure()
        with (w.shop.folder / "traces/log.jsonl").open("w") as file:
            file.writelines(json.dumps(row(number)) + "\n" for number in range(size))
        command = [sys.executable, "-m", "rsi_pipeline", "run", w.shop.folder, "--json"]
        verdict = json.loads(subprocess.check_output(command))["verdict"]
    _report(f"{size:,} conversations", verdict)


def _report(what: str, verdict: dict[str, Any]) -> None:
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    print(f"A run on {what} took {peak:.0f} MB at most, and ended {verdict['status']}.")


class _Agent(Loopback):
    def respond(self, method: str, path: str, headers: Any, body: Any) -> Any:
        return 200, {"output": {"queue": route(body["prompt"], body["input"]["message"])}}


@app.command()
def workers(size: int = 400, seconds: float = 2) -> None:
    """L1 on one Celery worker and on four, against an endpoint that takes so many seconds."""
    took = {number: _judge_on(number, size, seconds) for number in (1, 4)}
    print(f"One: {took[1]:.0f} s. Four: {took[4]:.0f} s, {took[1] / took[4]:.2f} times as fast.")


class _Counter:
    """Counts requests, and keeps none."""

    number = 0

    def append(self, _: object) -> None:
        self.number += 1

    def __len__(self) -> int:
        return self.number


def _judge_on(number: int, size: int, seconds: float) -> float:
    """From the first shard's start to the last one's end, after a run that warms the workers."""
    with (
        closing(Postgres()) as postgres,
        closing(Redis()) as redis,
        world(0, postgres.new_database()) as w,
    ):
        (w.shop.folder / "traces/log.jsonl").unlink()
        w.model.meddle = lambda _: time.sleep(seconds)
        with closing(Deployment(w.shop, redis)) as services:
            services.start("code", "worker", *(f"worker {n}" for n in range(1, number)))
            services.wait_for("code")
            services.start("webserver", "daemon")
            services.wait_for("webserver", "worker")
            for ago, count in ((2, 16), (1, size)):
                w.shop.configure(judge={"shard_traces": count // 4})
                w.shop.traffic(count, start=ago * 10**6, topic="password", ago=ago)
                run = services.tick(is_backfill=True)
                until(lambda run=run: services.instance.get_run_by_id(run).is_finished, 3600)
            assert w.calls == 16 + size, services.logs()
            kinds = {dg.DagsterEventType.STEP_START, dg.DagsterEventType.STEP_SUCCESS}
            events = services.instance.all_logs(run, kinds)
            times = [event.timestamp for event in events if "shop_judge[" in event.step_key]
            return max(times) - min(times)


if __name__ == "__main__":
    app()
