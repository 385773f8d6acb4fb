"""Judges traces against a slow loopback endpoint, beside `dspy.Evaluate`."""

import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import Annotated

import typer
import yaml

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.weeks import this_week
from rsi_pipeline.session import Session

ANSWER = json.dumps({"note": "It answers the question.", "level": 3})
DIMENSION = {
    "name": "helpful",
    "description": "The answer helps.",
    "levels": {1: "It does not.", 2: "In part.", 3: "Wholly."},
}


@contextmanager
def slow_endpoint(seconds: float) -> Iterator[tuple[str, "Synchronized[int]"]]:
    """In a process of its own, so that it takes no time from the client's interpreter."""
    forking = multiprocessing.get_context("fork")
    calls = forking.Value("i", 0)
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}}
    usage = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
    reply = {"id": "slow", "object": "chat.completion", "created": 0, "model": "slow"}
    body = json.dumps(reply | {"choices": [choice | {"finish_reason": "stop"}], "usage": usage})
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            with calls.get_lock():
                calls.value += 1
            time.sleep(seconds)
            self.wfile.write(f"{head}\r\n\r\n{body}".encode())  # one write: two would wait on TCP

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        process = forking.Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", calls
        finally:
            process.kill()


def pipeline(folder: Path, url: str, traces: list[Trace], concurrency: int) -> Callable[[], int]:
    """The L1 step as a run takes it, with the store, the cache and the budget."""
    from rsi_pipeline.loop.judge.weeks import score_week

    folder.mkdir()
    models = {"l1": {"name": "slow", "api_base": url}, "concurrency": concurrency}
    config = {"name": "speed", "models": models, "judge": {"votes": 1}, "budget": {"calls": 10**6}}
    (folder / "agent.yaml").write_text(yaml.safe_dump(config))
    (folder / "prompt.md").write_text("Answer.")
    (folder / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": [DIMENSION]}))
    with Session(load_agent(folder), home=folder) as session:
        session.store.traces.add(traces)

    def judge() -> int:
        with Session(load_agent(folder), home=folder) as session:
            score_week(session.store, session.judge, session.plan(), this_week())
            return sum(score.level == 3 for score in session.store.findings.scores(this_week()))

    return judge


def evaluate(url: str, traces: list[Trace], concurrency: int) -> Callable[[], int]:
    import dspy

    route = {"api_base": url, "api_key": "none", "engine": "litellm", "model_type": "chat"}
    lm = dspy.LM("openai/slow", cache=False, **route)
    rows = [
        dspy.Example(input=t.input, output=t.output).with_inputs("input", "output") for t in traces
    ]
    grade = dspy.Predict(dspy.Signature("input, output -> note, level: int", "The answer helps."))
    run = dspy.Evaluate(
        devset=rows, metric=lambda _, said: said.level == 3, num_threads=concurrency
    )

    def judge() -> int:
        with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
            return sum(score for *_, score in run(grade).results)

    return judge


def main(
    traces: Annotated[int, typer.Option(min=1)] = 2000,
    concurrency: Annotated[int, typer.Option(min=1)] = 32,
    seconds: Annotated[float, typer.Option(min=0.001)] = 0.5,
) -> None:
    """Print each one's share of the ideal rate. Imports and a first call are not timed."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    rows = [
        Trace(id=str(n), subject=str(n), input=f"Question {n}. " * 20, output=f"Answer {n}. " * 20)
        for n in range(traces + 1)
    ]
    with slow_endpoint(seconds) as (url, calls), tempfile.TemporaryDirectory() as scratch:

        def measure(name: str, judge: Callable[[], int]) -> None:
            before, start = calls.value, time.perf_counter()
            scored = judge()
            took, made = time.perf_counter() - start, calls.value - before
            share = f"{traces * seconds / concurrency / took:.0%}" if made else "-"
            print(f"| {name} | {scored:,} | {made:,} | {took:.1f} | {share} |", flush=True)

        print("| Judge | Scored | Calls | Seconds | Share of the ideal rate |")
        print("|---|--:|--:|--:|--:|")
        # DSPy goes first, so that it meets litellm without this package's settings.
        evaluate(url, rows[:1], concurrency)()
        measure("dspy.Evaluate", evaluate(url, rows[1:], concurrency))
        pipeline(Path(scratch, "warm"), url, rows[:1], concurrency)()
        ours = pipeline(Path(scratch, "timed"), url, rows[1:], concurrency)
        measure("rsi-pipeline", ours)
        measure("rsi-pipeline, again", ours)


if __name__ == "__main__":
    typer.run(main)
