"""An agent that is a program: a request on stdin, and the answer on stdout."""

import json
import os
from tempfile import TemporaryFile

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline.runners.transport import LONGEST_REPLY, Children, Json, Wait, reply_in

STDERR_SHOWN = 300


def run_command(command: list[str], children: Children, request: Json, timed: Wait) -> Json:
    with TemporaryFile() as stdin, TemporaryFile() as stderr:
        stdin.write(json.dumps(request).encode() + b"\n")
        stdin.seek(0)
        child = children.start(command, stdin=stdin, stderr=stderr)

        def finish() -> tuple[bytes, int]:
            assert child.stdout
            with child.stdout:
                data = child.stdout.read(LONGEST_REPLY + 1)
            return data, child.wait() if len(data) <= LONGEST_REPLY else 0

        try:
            data, status = timed(finish)
        finally:
            children.end(child)
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - STDERR_SHOWN, 0))
        said = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status == os.EX_TEMPFAIL:
        raise CallFailed(f"it exited with {status}: {said}")
    return {"error": f"It exited with {status}: {said}"} if status else reply_in(data)
