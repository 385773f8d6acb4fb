"""An agent that is a Python function. It has its own processes, so that it can be stopped."""

import json
import time
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline.runners.transport import LONGEST_REPLY, Children, Json, TimedOut, Wait, within

WORKER = Path(__file__).with_name("worker.py")
LONGEST_IMPORT_SECONDS = 600


class Function:
    def __init__(self, target: str, interpreter: str, children: Children) -> None:
        self._target, self._children = target, children
        # Passed as text: run as a file, it would put our own folder on the agent's path.
        self._command = [interpreter, "-c", WORKER.read_text(), target]
        self._idle: SimpleQueue[Popen[bytes]] = SimpleQueue()

    def __call__(self, request: Json, timed: Wait) -> Json:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = self._started()
        reply = None
        try:
            reply = timed(lambda: _exchange(worker, request))
        finally:
            self._children.end(worker) if reply is None else self._idle.put(worker)
        if reply is None:
            return {"error": f"Its process ended with {worker.returncode}, or wrote too much."}
        if "broken" in reply:
            raise RsiError(f"runner.python, {self._target}: {reply['broken']}")
        if "outage" in reply:
            raise CallFailed(reply["outage"])
        return reply

    def _started(self) -> Popen[bytes]:
        """The time that the agent takes to import does not count towards a run's limit."""
        worker = self._children.start(self._command, stdin=PIPE, stderr=DEVNULL)
        until = time.monotonic() + LONGEST_IMPORT_SECONDS
        try:
            hello = within(lambda: _exchange(worker, None), lambda: time.monotonic() > until)
        except TimedOut:
            hello = None
        if hello is None or "broken" in hello:
            self._children.end(worker)
            cause = hello["broken"] if hello else "it did not load. Try importing it yourself."
            raise RsiError(f"runner.python, {self._target}: {cause}")
        return worker


def _exchange(worker: Popen[bytes], request: Json | None) -> Json | None:
    assert worker.stdin and worker.stdout
    try:
        if request is not None:
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
        return json.loads(worker.stdout.readline(LONGEST_REPLY))
    except (OSError, ValueError):
        return None
