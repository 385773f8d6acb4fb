import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from rsi_pipeline._util.progress import say

POLL_SECONDS, SILENT_POLLS = 0.05, 100


def wait_for(take: Callable[[], bool], what: str) -> None:
    for tries in count():
        if take():
            return
        if tries == SILENT_POLLS:
            say(f"Waiting for another run to finish with {what}.")
        time.sleep(POLL_SECONDS * (1 if tries < SILENT_POLLS else 10))


@contextmanager
def exclusively(path: Path, what: str) -> Iterator[None]:
    """Lets in one process at a time. The system frees the lock if its holder dies."""
    lock = FileLock(path, thread_local=False)

    def take() -> bool:
        with suppress(Timeout):
            lock.acquire(blocking=False)
        return lock.is_locked

    wait_for(take, what)
    try:
        yield
    finally:
        lock.release()
