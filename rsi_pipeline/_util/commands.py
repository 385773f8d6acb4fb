"""Runs a user's command: no shell, a time limit, and none of our secrets."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from rsi_pipeline._util.text import one_line

HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ", "TMPDIR")
TAIL_BYTES = 400


class CommandFailed(Exception):
    pass


def harmless_environment(shown: list[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in (*HARMLESS, *shown) if name in os.environ}


def run(
    what: str, command: list[str], folder: Path, stdin: str, seconds: float, shown: list[str]
) -> None:
    """`shown` names the variables that it may see. An empty HOME hides git's credentials."""
    given = harmless_environment(shown)
    with TemporaryDirectory() as home, TemporaryFile() as reads, TemporaryFile() as writes:
        reads.write(stdin.encode())
        reads.seek(0)
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env={"HOME": home} | given,
                stdin=reads,
                stdout=writes,
                stderr=writes,
                start_new_session=True,
            )
        except OSError as error:
            why = f"{command[0]}: {error.strerror}"
            raise CommandFailed(f"The {what} cannot be started: {why}") from None
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"The {what} was stopped after {seconds:g} seconds") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # with all that it started
            child.wait()
        if status:
            writes.seek(0)
            said = writes.read()[-TAIL_BYTES * 10 :].decode(errors="replace")
            for name in given.keys() - set(HARMLESS):
                said = said.replace(given[name], "***") if given[name] else said
            tail = one_line(said[-TAIL_BYTES:], TAIL_BYTES)
            raise CommandFailed(f"The {what} exited with {status}: {tail}")
