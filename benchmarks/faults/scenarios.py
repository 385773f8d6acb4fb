"""Each takes a world and the undisturbed run. It says what it saw, or raises AssertionError."""

import json
import os
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.faults.world import CONCURRENCY, World, world
from rsi_pipeline.config import ROLES
from rsi_pipeline_tests.support.deployment import Deployment
from rsi_pipeline_tests.support.endpoint import Request, failure
from rsi_pipeline_tests.support.servers import Postgres, Redis, until
from rsi_pipeline_tests.support.shop import PROMPT, is_heldout, week

IN_FLIGHT = 2 * CONCURRENCY  # a process's calls that are sent, or answered and not yet stored
RETRY_AFTER = 0.5


@dataclass(frozen=True)
class Calm:
    state: dict[str, Any]
    calls: int


def undisturbed() -> Calm:
    with world(0) as calm:
        calm.finish()
        assert len(calm.github.pulls) == 1
        return Calm(calm.state(), calm.calls)


def same_end(w: World, calm: Calm, spare_calls: int) -> str:
    state, again = w.state(), w.calls - calm.calls
    assert not (odd := [name for name in state if state[name] != calm.state[name]]), f"other {odd}"
    assert again <= spare_calls, f"{again} calls were paid again, and {spare_calls} were in flight"
    return f"The same end; {again} calls more than {calm.calls}"


def killed_runs(w: World, calm: Calm, kills: int = 35) -> str:
    """Most die at a call drawn by lot, some on a timer, and two as they write to GitHub."""
    marks = sorted(w.random.sample(range(calm.calls), kills - 2))
    conditions = [lambda: len(w.github.branches) > 1, lambda: bool(w.github.pulls)]
    hit = 0
    for number in range(kills):
        process, before = w.start(), w.calls
        if number >= len(marks):
            w.wait(conditions.pop(0), process)
        elif number % 4 == 1:
            process.join(w.random.uniform(0, 2))
        else:
            w.wait(partial(w.has_passed, max(marks[number], before)), process)
        hit += process.is_alive()
        process.kill()
        process.join()
    w.finish()
    return f"{hit} kills. {same_end(w, calm, hit * IN_FLIGHT)}"


def killed_services(w: World, calm: Calm) -> str:
    faults = ["daemon"] * 10 + ["worker"] * 5
    w.random.shuffle(faults)
    return _deployed(w, calm, faults)


def restarted_servers(w: World, calm: Calm) -> str:
    return _deployed(w, calm, ["postgres", "redis", "postgres", "redis"])


def restarted_postgres(w: World, calm: Calm) -> str:
    with closing(Postgres()) as postgres:
        os.environ["RSI_DATABASE_URL"] = postgres.new_database()
        process, mark = w.start(), w.random.randrange(calm.calls // 2)
        w.wait(lambda: w.calls > mark, process)
        postgres.restart()
        said = w.ending(process)
        assert not said or said.startswith("Error: "), said
        w.finish()
        return same_end(w, calm, IN_FLIGHT)


def flaky_model(w: World, calm: Calm) -> str:
    roles = {r: {"name": r, "api_base": w.model.url, "timeout_seconds": 2} for r in ROLES}
    w.shop.configure(models=roles | {"concurrency": 16})
    not_before: dict[str, float] = {}
    early, faults = [], []

    def meddle(body: Any) -> Any:
        if time.monotonic() < not_before.pop(key := json.dumps(body), 0):
            early.append(key)
        if w.random.random() >= 0.3:
            return None
        faults.append(fault := w.random.choice(["429", "500", "hang", "cut"]))
        if fault == "429":
            not_before[key] = time.monotonic() + RETRY_AFTER
            return failure(429, **{"Retry-After": str(RETRY_AFTER)})
        time.sleep(3 * (fault == "hang"))
        return (200, b'{"choices": [{"mess') if fault == "cut" else failure(500)

    w.model.meddle, w.through_litellm = meddle, True
    w.finish()
    status = [verdict.status for verdict in w.state()["verdict"]]
    assert status in ([calm.state["verdict"][0].status], ["undecided"]), status
    assert not early, f"{len(early)} calls came before their Retry-After"
    return f"{len(faults)} of {w.calls} calls failed. The verdict is {status[0]}"


def lost_reply(w: World, calm: Calm) -> str:
    w.github.faults.append(("POST", "pulls", (502, {}), True))
    w.finish()
    assert not w.github.faults
    return same_end(w, calm, 0)


def moved_base(w: World, calm: Calm) -> str:
    def meddle(body: Any) -> None:
        request = Request(body, None)
        if request.task == "agent" and is_heldout(request):
            w.github.commit("main", {"prompt.md": f"Be kind.\n{PROMPT}"})

    w.model.meddle = meddle
    w.finish()
    with w.shop.session() as session:
        (trial,) = session.store.rounds.trials()
    assert (trial.proposal.state, w.github.pulls) == ("stale", [])
    return "The candidate is stale, and has no pull request"


def three_at_once(w: World, calm: Calm) -> str:
    def together(budget: str) -> list[str]:
        span = [f"--from={week(2)}", f"--to={week(0)}"]
        started = [w.start("tick", budget), w.start("backfill", *span), w.start()]
        return list(map(w.ending, started))

    w.shop.configure(budget={"calls": 20})
    said = together("first")
    assert all("The budget of 20 calls" in line for line in said), said
    assert w.calls == 60, f"three budgets of 20 paid for {w.calls} calls"
    w.shop.configure(budget={"calls": 5000})
    assert not any(said := together("second")), said
    return same_end(w, calm, 0)


def four_backfills(w: World, calm: Calm) -> str:
    """Fourteen weeks, two of them with traces, in ranges that overlap."""
    w.shop.configure(since=week(14))
    ranges = [(14, 2), (10, 1), (2, 2), (3, 1)]
    started = [w.start("backfill", f"--from={week(a)}", f"--to={week(b)}") for a, b in ranges]
    assert not any(said := list(map(w.ending, started))), said
    w.finish()
    return same_end(w, calm, 0)


def full_disk(w: World, calm: Calm) -> str:
    """A limit on a file's size stands in for the disk: writes fail at a point drawn by lot."""
    limits = sorted(w.random.sample(range(100_000, 3_000_000), 3))
    for limit in limits:
        said = w.ending(w.start(file_bytes=limit))
        assert said.startswith("Error: ") and "disk" in said, said
        assert not w.ending(w.start("issues")), "the store does not open"
    w.finish()
    return f"{len(limits)} clear errors. {same_end(w, calm, len(limits) * IN_FLIGHT)}"


def _deployed(w: World, calm: Calm, faults: list[str]) -> str:
    """After the tick, nothing but the services' own sensors starts a run."""
    w.shop.configure(judge={"shard_traces": 20})
    w.model.meddle = lambda _: time.sleep(0.2)
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        os.environ |= {"RSI_DATABASE_URL": postgres.new_database(), "RSI_STALL_SECONDS": "60"}
        with closing(Deployment(w.shop, redis)) as services:
            services.start("code", "worker", "worker 2")
            services.wait_for("code")
            services.start("webserver", "daemon")
            services.wait_for("webserver", "worker")
            services.tick()
            until(services.runs_alive, says=services.logs)
            marks = sorted(w.random.sample(range(1, calm.calls - 50), len(faults)))
            for mark, fault in zip(marks, faults, strict=True):
                until(lambda mark=mark: w.calls >= mark, 1200, services.logs)
                if server := {"postgres": postgres, "redis": redis}.get(fault):
                    server.restart()
                    continue
                for name in ["worker", "worker 2"] if fault == "worker" else [fault]:
                    services.kill(name)
                    services.start(name)
            until(lambda: services.has_run("shop_publish"), 1200, services.logs)
            until(lambda: not services.runs_alive(), 60, services.logs)
        harmful = sum(fault != "daemon" for fault in faults)
        return f"{len(faults)} faults. {same_end(w, calm, 2 * harmful * IN_FLIGHT)}"


SHORT = [
    killed_runs,
    restarted_postgres,
    flaky_model,
    three_at_once,
    full_disk,
]
ALL = [*SHORT, lost_reply, moved_base, four_backfills, killed_services, restarted_servers]
