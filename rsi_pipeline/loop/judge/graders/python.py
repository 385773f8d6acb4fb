"""Calls a function that the user wrote.

It runs in processes of its own, so it cannot hang a run, write to its output, change a trace, or
clash with another agent's module of the same name.
"""

import json
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr
from pydantic_core import to_jsonable_python

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_answer, as_text, pick
from rsi_pipeline.config.settings import Shorthand
from rsi_pipeline.core.records import Step, Trace, Turn
from rsi_pipeline.loop.judge.graders import python_worker
from rsi_pipeline.loop.judge.graders.base import (
    DEPENDS,
    FAILED,
    LEFT_OUT,
    NO_WORDS,
    Finding,
    Grader,
    Target,
)

LONGEST_IMPORT_SECONDS = 600
WORDLESS = {"output": NO_WORDS, "text": NO_WORDS}
Shown = dict[str, Any]  # what the function gets
Process = subprocess.Popen[str]


class Python(Grader, Shorthand):
    """A Python function that gets the trace, and returns a score and a note."""

    key = "python"
    is_slow = True

    function: str = Field(pattern=r"^.+:[A-Za-z_][\w.]*$")
    """As `file.py:name` or `module:name`, from this file's folder."""
    needs_answer: bool = True
    """If false, it also gets a trace that has tool calls and no answer."""
    # These two change no score, so they are excluded from the version.
    timeout_seconds: PositiveFloat = Field(60, exclude=True, le=86_400)
    concurrency: PositiveInt = Field(4, exclude=True)
    _rubric: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._rubric = (context or {}).get("file", Path("rubric.yaml"))

    @cached_property
    def workers(self) -> "Workers":
        return Workers(self._rubric, self.function, self.timeout_seconds, self.concurrency)

    def grade(self, trace: Trace, target: Target, hidden: Collection[str] = ()) -> Finding:
        """The trace is unscored if the function reads one of the stand-ins in `hidden`."""
        (shown,) = self.reads(trace, target)
        shown["hidden"] = list(hidden)
        try:
            if trace.turn:
                return self._grade_turn(trace, trace.turn, target, shown)
            return self._call(shown)
        except CallFailed as error:
            return None, f"{FAILED}{error}"

    def _grade_turn(self, trace: Trace, turn: Turn, target: Target, shown: Shown) -> Finding:
        """Only by running the function can we tell a rule on calls, on words or on the outcome."""
        if not turn.is_last and self._fails(shown, []):
            return None, NO_WORDS  # otherwise, every step on the way to the outcome would fail
        is_an_answer = turn.may_answer or (target.each_turn and turn.in_conversation)
        if (self.needs_answer and trace.own_calls) or not is_an_answer:
            shown = shown | WORDLESS
            if self.workers.call(shown | {"hidden": [NO_WORDS]})[1] == DEPENDS:
                return None, NO_WORDS
        found = self._call(shown)
        earlier, own = shown["steps"][: turn.earlier], shown["steps"][turn.earlier :]
        if found[0] in (None, 1) or not self._fails(shown, earlier) or self._fails(shown, []):
            return found
        # An old fault would fail every later turn, and hide both gains and harm in them.
        kept = list[Any]()
        for step in earlier:
            if step["kind"] == "user" or not self._fails(shown, [*kept, step]):
                kept.append(step)
        return self._call(shown | {"steps": kept + own})

    def _call(self, shown: Shown) -> Finding:
        if shown["output"] is None and self.needs_answer:
            return 0, LEFT_OUT
        return self.workers.call(shown)

    def _fails(self, shown: Shown, steps: list[Any]) -> bool:
        """Whether it fails these steps, whatever the answer."""
        alone = WORDLESS | {"steps": steps, "hidden": [*shown["hidden"], NO_WORDS]}
        try:
            return self.workers.call(shown | alone)[0] not in (None, 1)
        except CallFailed:
            return False

    def scores(self, turn: Turn) -> bool:
        return True

    def reads(self, trace: Trace, target: Target) -> list[Any]:
        """Users' functions rely on these names. The prompt is left out: it is under test."""

        def plain(steps: list[Step]) -> list[dict[str, Any]]:
            return [step.model_dump(exclude={"part"}) for step in steps]

        output = pick(trace.output, target.output)
        shown = {
            "input": {path: pick(trace.input, path) for path in target.input} or trace.input,
            "output": as_answer(output),  # a rerun gives as text what a log may hold as JSON
            "text": "" if output is None else as_text(output),
            "history": plain(trace.history),
            "steps": plain(trace.steps),
        }
        return [shown | trace.model_dump(include={"reference", "error", "tokens"})]

    def right_answer(self, trace: Trace) -> Any:
        return trace.reference

    def load(self) -> list[str]:
        return [self.workers.code()["digest"]]

    def is_stale(self) -> bool:
        code = self.workers.loaded
        return bool(code) and python_worker.digest_of(code["files"]) != code["digest"]

    def needs_an_answer(self) -> bool:
        return self.needs_answer


class Workers:
    """The processes of one function. Each starts when it is needed, and serves many traces."""

    def __init__(self, rubric: Path, function: str, timeout: float, most: int) -> None:
        self._rubric, self._function, self._timeout = rubric, function, timeout
        self._slots = threading.Semaphore(most)
        self._idle: list[Process] = []
        self.loaded: dict[str, Any] = {}  # what the first process said of the code
        weakref.finalize(self, _end, self._idle)

    def code(self) -> dict[str, Any]:
        if not self.loaded:
            self._idle.append(self._start())
        return self.loaded

    def call(self, trace: dict[str, Any]) -> Finding:
        with self._slots:
            try:
                process = self._idle.pop()
            except IndexError:
                process = self._start()
            reply = _exchange(process, trace, self._timeout)
            self._idle.append(process)
        if reply["was_misled"]:
            return None, DEPENDS
        if "error" in reply:
            raise CallFailed(reply["error"])
        return reply["share"], reply["note"]

    def _start(self) -> Process:
        process = subprocess.Popen(
            [sys.executable, "-B", "-P", python_worker.__file__],
            cwd=self._rubric.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            stderr=subprocess.DEVNULL,  # the function may print text that is not redacted
        )
        try:
            code = _exchange(process, self._function, LONGEST_IMPORT_SECONDS)
            if "error" in code:
                raise CallFailed(code["error"])
            self.loaded = self.loaded or code
            if code["digest"] != self.loaded["digest"]:  # its scores would get the wrong version
                raise CallFailed("its code was edited during this run")
        except CallFailed as error:
            _end([process])
            raise RsiError(
                f"{self._rubric}: the grader {self._function} cannot be loaded: {error}. "
                "Check its code and `python` in the rubric, and run again."
            ) from None
        return process


def _exchange(process: Process, request: Any, seconds: float) -> dict[str, Any]:
    """The process ends itself after `seconds`, so it does so even if this one has been killed."""
    assert process.stdin and process.stdout
    line, start = json.dumps([seconds, request], default=to_jsonable_python), time.monotonic()
    with suppress(OSError, ValueError):
        print(line, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())
    _end([process])
    if time.monotonic() - start >= seconds:
        raise CallFailed(f"it took over {seconds:g} seconds")
    raise CallFailed(f"its process ended with {process.returncode}")


def _end(processes: list[Process]) -> None:
    for process in processes:
        with suppress(OSError), process:  # closes the pipes, and waits
            process.kill()
