"""Prints the figures on whole rounds in docs/results.md."""

import gc
import io
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, redirect_stderr
from multiprocessing import current_process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.rounds.playing import Outcome, Player
from benchmarks.rounds.volume import WORLD, weekly_runs
from benchmarks.rounds.worlds import WORLDS, World
from rsi_pipeline.models import health, provider
from rsi_pipeline_tests.support import client, cores
from rsi_pipeline_tests.support.endpoint import Endpoint

app = typer.Typer(add_completion=False)


@contextmanager
def _fresh() -> Iterator[tuple[Path, Endpoint]]:
    """With the tests' plain client and short pauses, which only save time."""
    provider.complete, health.FIRST_PAUSE_SECONDS = client.complete, 0.002
    with TemporaryDirectory() as folder, closing(Endpoint()) as endpoint:
        os.environ["RSI_HOME"] = f"{folder}/home"
        with redirect_stderr(io.StringIO()):
            yield Path(folder, "agent"), endpoint


def _take_a_core() -> None:
    gc.set_threshold(50_000)  # each full collection walks the objects of DSPy and PyTorch
    cores.keep_to_one(int(current_process().name.rpartition("-")[2]))


def _play(world: World, seed: int) -> Outcome:
    with _fresh() as (folder, endpoint):
        return Player(world, seed, folder, endpoint).play()


def _covers(outcome: Outcome, quality: float) -> bool:
    low, high = outcome.week.interval or (0, 1)
    return low <= quality <= high


def _effect(world: World) -> str:
    before, after = world.truth(False), world.truth(True)
    changes = {name: round((after[name] - before[name]) * 100) for name in sorted(before)}
    others = [
        f"{n:+d} on the {name} one" for name, n in changes.items() if name in ("side", "rare")
    ]
    return ", ".join([f"{changes['main']:+d}", *(each for each in others if each[:2] != "+0")])


@app.command()
def worlds(runs: Annotated[int, typer.Option(min=1)] = 40, only: str = "") -> None:
    """How often each edit is proposed, and how often the scorecard's interval holds the truth."""
    print(
        "| World | The bad edit's true effect | Reached the gate | Proposed "
        "| The good edit's | Proposed | The interval covers |\n|---|---|--:|--:|---|--:|--:|"
    )
    with ProcessPoolExecutor(initializer=_take_a_core) as pool:
        for number, (name, both) in enumerate(WORLDS.items()):
            if only.lower() not in name.lower():
                continue
            starts = (2 * number * 10_000, (2 * number + 1) * 10_000)
            bad, good = (
                list(pool.map(_play, [world] * runs, range(start, start + runs)))
                for world, start in zip(both, starts, strict=True)
            )
            quality = both[0].truth(False)["quality"]
            print(
                f"| {name} | {_effect(both[0])} | {sum(o.reached_gate for o in bad)}",
                f"| {sum(o.proposed for o in bad)} of {runs} | {_effect(both[1])}",
                f"| {sum(o.proposed for o in good)} of {runs}",
                f"| {sum(_covers(o, quality) for o in bad + good)} of {2 * runs} |",
                flush=True,
            )


@app.command()
def volume(traces: int = 20_000, weeks: int = 13) -> None:
    """What each weekly run ends with, on the default budget."""
    print(f"The true quality is {WORLD.truth(False)['quality'] * 100:.0f}.\n")
    print("| Run | Calls | Judged | Quality | Issues | Round |\n|--:|--:|--:|---|--:|---|")
    with _fresh() as (folder, endpoint):
        for number, found in enumerate(weekly_runs(folder, endpoint, traces, weeks), 1):
            week, verdict = found["week"], found["verdict"]
            low, high = (end * 100 for end in week["interval"])
            ending = verdict and f"{verdict['status']} on {verdict['pairs_used']} subjects"
            print(
                f"| {number} | {found['cost']['calls']:,} | {week['subjects']}",
                f"| {week['quality'] * 100:.0f} ({low:.0f} to {high:.0f}) | {week['issues']}",
                f"| {ending or found['round']['reason']} |",
                flush=True,
            )


if __name__ == "__main__":
    app()
