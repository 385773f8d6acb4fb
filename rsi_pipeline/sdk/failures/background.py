"""Counts watched runs, and delivers failures and counts from threads of its own."""

import atexit
import os
import threading
import time
from collections import Counter
from functools import cache
from typing import Any

from rsi_pipeline.sdk.imports import SLOW_IMPORT
from rsi_pipeline.sdk.recorder import new_id, quietly

AT_ONCE = 4  # more failures than this are only spooled, so that a hung model delays few callers
TALLY_SECONDS = 60
KEEPER = "rsi-spool"  # the name of a thread that writes a failure to disk
RECEIVER_URL, DATABASE_URL = "RSI_RECEIVER_URL", "RSI_DATABASE_URL"


class _Process:
    """A forked child starts with a new one."""

    def __init__(self) -> None:
        # In containers, the host's name and the pid may both repeat.
        self.name = f"{os.uname().nodename[:100]} {os.getpid()} {new_id()[:6]}"
        self.runs: Counter[tuple[str, str, int]] = Counter()  # by folder, site and minute
        self.tallied = time.monotonic()
        self.lock, self.places = threading.Lock(), threading.Semaphore(AT_ONCE)


this_process = cache(_Process)


def count(folder: str, site: str) -> None:
    this = this_process()
    with this.lock:
        this.runs[folder, site, int(time.time() // 60)] += 1
        if is_due := time.monotonic() > this.tallied + TALLY_SECONDS:
            this.tallied = time.monotonic()
    if is_due:  # with neither variable, the sensor shares this disk and reads the spool itself
        threading.Thread(target=_tally, args=[RECEIVER_URL, DATABASE_URL], daemon=True).start()


def start(folder: str, caught: dict[str, Any]) -> threading.Thread:
    """Spools a failure, labels it and sends it. The thread ends when all that is done."""
    this, kept = this_process(), []

    def keep() -> None:
        with quietly("A failure was not kept"):
            kept.append(_delivery().keep(folder, process=this.name, **caught))

    def forward() -> None:
        keeping.join()
        if kept and not _is_exiting() and this.places.acquire(blocking=False):
            config, failure = kept[0]
            with quietly("A failure waits for its label"):
                _delivery().label(config, failure)
            _tally()
            with quietly("A failure waits in the spool"):
                _delivery().forward(config)
            this.places.release()

    # A program that ends waits for the failure to reach the disk, but not for the network.
    keeping = threading.Thread(target=keep, name=KEEPER, daemon=False)
    forwarding = threading.Thread(target=forward, name="rsi-triage", daemon=True)
    keeping.start()
    forwarding.start()
    return forwarding


def _is_exiting() -> bool:
    """Python then stops our daemon threads, and can crash if one is inside native code."""
    waited_for = (t for t in threading.enumerate() if not t.daemon and t.name != KEEPER)
    return not any(thread.is_alive() for thread in waited_for)


def _tally(*send_to: str) -> None:
    """Spools the counts, and sends the spool if one of the variables `send_to` is set."""
    this = this_process()
    with this.lock:
        runs, this.runs = this.runs, Counter()
    for folder in {folder for folder, _, _ in runs}:
        with quietly("The count of watched runs was not stored"):
            config = _delivery().keep_counts(folder, runs)
            if any(map(os.environ.get, send_to)):
                _delivery().forward(config)


def _delivery() -> Any:
    with SLOW_IMPORT:
        from rsi_pipeline.sdk.failures import delivery
    return delivery


os.register_at_fork(after_in_child=this_process.cache_clear)
atexit.register(_tally, RECEIVER_URL)
