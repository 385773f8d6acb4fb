"""What the three ways to reach a user's agent share."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from rsi_pipeline._util.text import as_data
from rsi_pipeline.models.forms import Json

LONGEST_REPLY = 32_000_000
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
