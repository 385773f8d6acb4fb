from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rsi_pipeline.progress import say


@contextmanager
def exclusively(path: Path, what: str) -> Iterator[None]:
    """One process at a time. The system frees the lock of a process that dies."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=5)
    except Timeout:
        say(f"Waiting for another run to finish with {what}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
