"""Work in parallel, with a progress bar and a time estimate on stderr."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

from rsi_pipeline._util.text import count

ENOUGH_TO_ESTIMATE = 16
TELL_SECONDS = 45
Item = TypeVar("Item")
Result = TypeVar("Result")


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class _Bar(tqdm):
    @property
    def format_dict(self) -> Any:
        values = super().format_dict
        done, total = values["n"], values["total"]
        # Calls finish in bursts, so only the overall rate, past the first few, predicts the end.
        if done and done >= min(ENOUGH_TO_ESTIMATE, total / 2):
            left = self.format_interval(values["elapsed"] * (total - done) / done)
            return {**values, "estimate": f", about {left} left"}
        return {**values, "estimate": ""}


class _Lines(_Bar):
    """Prints progress as whole lines, since a log cannot be redrawn."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None and self.n:
            print(self, file=sys.stderr, flush=True)


def bar(label: str, total: int) -> tqdm:
    live = sys.stderr.isatty()
    return (_Bar if live else _Lines)(
        desc=label,
        total=total,
        disable=not total,
        delay=0 if live else 10,
        mininterval=0.2 if live else 30,
        miniters=1,
        leave=False,
        position=None if live else 0,  # stacking bars would put cursor movements in a log
        bar_format="{desc} [{bar:20}] {n}/{total}{estimate}",
    )


def as_finished(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int
) -> Iterator[Result]:
    """Yields results as they come. A failure is raised once the work under way is yielded."""
    pool = ThreadPoolExecutor(workers)
    failure: BaseException | None = None

    def attempt(item: Item) -> list[Result]:
        nonlocal failure
        try:
            return [] if failure else [work(item)]
        except Exception as error:
            failure = failure or error
            return []

    try:
        with bar(label, len(items)) as progress:
            for future in as_completed([pool.submit(attempt, item) for item in items]):
                yield from future.result()
                progress.update()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if failure:
        raise failure


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int
) -> list[Result]:
    done = dict(as_finished(lambda n: (n, work(items[n])), range(len(items)), label, workers))
    return [done[n] for n in range(len(items))]


def time_left(done: int, expected: int, seconds: float) -> str:
    if done >= expected:
        return "Nearly done."
    minutes = math.ceil(seconds * (expected - done) / done / 60)
    return f"In all, {done / expected:.0%} done, and about {count(minutes, 'minute')} left."


@contextmanager
def countdown(done: Callable[[], int], expected: int) -> Iterator[None]:
    """Says how long a whole run has left. The clock starts with its work, after any download."""
    ended = threading.Event()

    def tell() -> None:
        while not done():
            if ended.wait(1):
                return
        started = time.monotonic()
        while not ended.wait(TELL_SECONDS):
            say(time_left(done(), expected, time.monotonic() - started))

    (thread := threading.Thread(target=tell, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
