"""An agent that is a command or a Python function. It has its own processes, so it can be ended."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import Any

from rsi_pipeline._util.commands import harmless_environment
from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline.config.agent import Agent, Checkout
from rsi_pipeline.runners.transport import LONGEST_REPLY, Json, TimedOut, Wait, reply_in, within
from rsi_pipeline.sdk.recorder import RERUN

# Passed as text: run as a file, it would put our own folder on the agent's path.
WORKER = Path(__file__).with_name("worker.py").read_text()
LONGEST_IMPORT_SECONDS = 600
STDERR_SHOWN = 300
# A rerun that reached the team's tracing would come back as a production trace.
NO_TRACING = {
    "OTEL_SDK_DISABLED": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


class Processes:
    def __init__(self, agent: Agent, tools: str) -> None:
        self._folder, self._settings = agent.code_folder, agent.config.runner
        self._environment = _environment_of(agent.checkout) | NO_TRACING | {RERUN: tools}
        self._alive: set[Popen[bytes]] = set()
        self._idle: SimpleQueue[Popen[bytes]] = SimpleQueue()

    def send(self, request: Json, timed: Wait) -> Json:
        if self._settings.command:
            return self._run_command(self._settings.command, request, timed)
        return self._call_function(request, timed)

    def close(self) -> None:
        for child in list(self._alive):
            self._end(child)

    def _run_command(self, command: list[str], request: Json, timed: Wait) -> Json:
        """The request goes to stdin, and the answer comes from stdout."""
        with TemporaryFile() as stdin, TemporaryFile() as stderr:
            stdin.write(json.dumps(request).encode() + b"\n")
            stdin.seek(0)
            child = self._start(command, stdin, stderr)
            try:
                data, status = timed(lambda: _output_and_status(child))
            finally:
                self._end(child)
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - STDERR_SHOWN, 0))
            said = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        if status == os.EX_TEMPFAIL:
            raise CallFailed(f"it exited with {status}: {said}")
        return {"error": f"It exited with {status}: {said}"} if status else reply_in(data)

    def _call_function(self, request: Json, timed: Wait) -> Json:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = self._start_worker()
        reply = None
        try:
            reply = timed(lambda: _exchange(worker, request))
        finally:
            self._end(worker) if reply is None else self._idle.put(worker)
        if reply is None:
            return {"error": f"Its process ended with {worker.returncode}, or wrote too much."}
        if "broken" in reply:
            raise RsiError(f"runner.python, {self._settings.python}: {reply['broken']}")
        if "outage" in reply:
            raise CallFailed(reply["outage"])
        return reply

    def _start_worker(self) -> Popen[bytes]:
        """The time that the agent takes to import does not count towards a run's limit."""
        python, target = self._settings.interpreter or sys.executable, str(self._settings.python)
        worker = self._start([python, "-c", WORKER, target], PIPE, DEVNULL)
        until = time.monotonic() + LONGEST_IMPORT_SECONDS
        try:
            hello = within(lambda: _exchange(worker, None), lambda: time.monotonic() > until)
        except TimedOut:
            hello = None
        if hello is None or "broken" in hello:
            self._end(worker)
            cause = hello["broken"] if hello else "it did not load. Try importing it yourself."
            raise RsiError(f"runner.python, {target}: {cause}")
        return worker

    def _start(self, command: list[str], stdin: Any, stderr: Any) -> Popen[bytes]:
        try:
            child = Popen(
                command,
                cwd=self._folder,
                env=self._environment,
                stdin=stdin,
                stdout=PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise RsiError(
                f"The runner cannot start {command[0]}: {error.strerror}. "
                "Check `runner` in agent.yaml."
            ) from error
        self._alive.add(child)
        return child

    def _end(self, child: Popen[bytes]) -> None:
        """Also ends its descendants."""
        with suppress(KeyError, ProcessLookupError):
            self._alive.remove(child)
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _environment_of(checkout: Checkout | None) -> dict[str, str]:
    if not checkout:
        return dict(os.environ)
    given = {name: value for name, value in os.environ.items() if name != "RSI_DATABASE_URL"}
    if checkout.variables is not None:
        given = {"HOME": str(checkout.root.parent)} | harmless_environment(checkout.variables)
    return given | {"PYTHONPATH": checkout.python_path}


def _output_and_status(child: Popen[bytes]) -> tuple[bytes, int]:
    assert child.stdout
    with child.stdout:
        data = child.stdout.read(LONGEST_REPLY + 1)
    return data, child.wait() if len(data) <= LONGEST_REPLY else 0


def _exchange(worker: Popen[bytes], request: Json | None) -> Json | None:
    assert worker.stdin and worker.stdout
    try:
        if request is not None:
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
        return json.loads(worker.stdout.readline(LONGEST_REPLY))
    except (OSError, ValueError):
        return None
