"""What the three ways to reach a user's agent share."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import as_data
from rsi_pipeline.models.forms import Json
from rsi_pipeline.sdk.recorder import RERUN

LONGEST_REPLY = 32_000_000
# A rerun that reached the team's tracing would come back as a production trace.
NO_TRACING = {
    "OTEL_SDK_DISABLED": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}
T = TypeVar("T")
Wait = Callable[[Callable[[], Any]], Any]  # does the work within the time limit
# Sends one request. A crash is a reply with an `error`, and an outage raises CallFailed.
Transport = Callable[[Json, Wait], Json]


class TimedOut(Exception):
    pass


def within(work: Callable[[], T], is_overdue: Callable[[], bool]) -> T:
    """Polls `is_overdue`, because time that the agent waits for our model does not count."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([result], 0.1).done:
        if is_overdue():
            raise TimedOut
    return result.result()


def reply_in(data: bytes) -> Json:
    """An object with `output` or `error` is a reply. Anything else is the output itself."""
    if len(data) > LONGEST_REPLY:
        return {"error": f"Its reply is over {LONGEST_REPLY // 10**6} MB."}
    value = as_data(data.decode(errors="replace").strip())
    is_reply = isinstance(value, dict) and ("output" in value or value.keys() == {"error"})
    return value if is_reply else {"output": value}


class Children:
    """The processes that a runner has started. Ending one also ends its descendants."""

    def __init__(self, folder: Path, tools: str) -> None:
        self._folder, self._environment = folder, NO_TRACING | {RERUN: tools}
        self._alive: set[subprocess.Popen[bytes]] = set()

    def start(self, command: list[str], **streams: Any) -> "subprocess.Popen[bytes]":
        try:
            child = subprocess.Popen(
                command,
                cwd=self._folder,
                env=os.environ | self._environment,
                stdout=subprocess.PIPE,
                start_new_session=True,
                **streams,
            )
        except OSError as error:
            raise RsiError(
                f"The runner cannot start {command[0]}: {error.strerror}. "
                "Check `runner` in agent.yaml."
            ) from error
        self._alive.add(child)
        return child

    def end(self, child: "subprocess.Popen[bytes]") -> None:
        with suppress(KeyError, ProcessLookupError):
            self._alive.remove(child)
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()

    def close(self) -> None:
        for child in list(self._alive):
            self.end(child)
