"""Records a run as one line of JSON. The recorder never raises an error in the agent."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline.sdk.imports import QUICK_IMPORT, SLOW_IMPORT

RERUN = "RSI_RERUN"  # `replay` or `live`, in a process that the pipeline started


class NotRecorded(RuntimeError):
    """In a replay, the agent made a call that the trace does not hold."""


def new_id() -> str:
    return os.urandom(16).hex()


@dataclass
class Run:
    """Set `output` before the block ends."""

    output: Any = None
    tokens: int | None = None
    error: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    parts: list[dict[str, Any]] = field(default_factory=list)
    id: str = field(default_factory=new_id)
    is_rerun: bool = False
    recorded: list[dict[str, Any]] | None = None  # None where tools really run
    modes: dict[str, Any] = field(default_factory=dict)  # of tools that are not just replayed
    api_base: str = ""

    def reply(self) -> dict[str, Any]:
        """What a command prints, or an endpoint answers."""
        names = ("output", "tokens", "error", "steps", "parts")
        return {name: snapshot(getattr(self, name)) for name in names}


RUN: ContextVar[Run | None] = ContextVar("run", default=None)
PART: ContextVar[str] = ContextVar("part", default="")


@contextmanager
def record(
    input: Any,
    *,
    to: str | os.PathLike[str] = "traces",
    subject: Any = None,
    prompt: str | Mapping[str, str] | None = None,
    history: list[Any] | None = None,
    reference: Any = None,
    patterns: Mapping[str, str] | None = None,
) -> Iterator[Run]:
    """Appends the run, redacted, to a file in the folder `to`. A rerun is not recorded."""
    run = Run()
    if os.environ.get(RERUN) or ((outer := RUN.get()) and outer.is_rerun):
        yield run
        return
    started = datetime.now(UTC)
    row = snapshot({"subject": subject, "input": input, "history": history, "reference": reference})
    try:
        with during(RUN, run), noting_errors(run):
            yield run
    finally:
        with quietly():
            with SLOW_IMPORT:
                from rsi_pipeline.core.prompts import joined, version_of
                from rsi_pipeline.sdk.redaction.redactor import Redactor
            text = joined(prompt) if isinstance(prompt, Mapping) else prompt
            redactor, named = Redactor(patterns), row["subject"]
            row = redactor.value(row | run.reply() | {"prompt": text})
            if isinstance(named, str | int) and row["subject"] != named:
                row["subject"] = redactor.subject(str(named))
            row |= {"id": run.id, "time": started.isoformat()}
            row |= {"prompt_version": version_of(text)} if text else {}
            _append(to, f"{started:%Y-%m-%d}-{os.getpid()}.jsonl", row)


@contextmanager
def part(name: str, input: Any) -> Iterator[Run]:
    """Marks the work of one component, within a run."""
    own, entry = Run(), {"name": snapshot(name), "input": snapshot(input)}
    if run := RUN.get():
        run.parts.append(entry)
    try:
        with during(PART, entry["name"]), noting_errors(own):
            yield own
    finally:
        entry |= {"output": snapshot(own.output), "error": own.error}


@contextmanager
def during(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with quietly():  # a generator may be closed from another context
            variable.reset(token)


@contextmanager
def noting_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with quietly():
            run.error = f"{type(error).__name__}: {error}"
        raise


@contextmanager
def quietly(what: str = "A run was not recorded whole") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # other errors' messages may hold a user's text
        is_ours = isinstance(error, RsiError | CallFailed)
        cause = error if is_ours else getattr(error, "strerror", None) or type(error).__name__
        logging.getLogger("rsi_pipeline").warning("%s: %s", what, cause)


def snapshot(value: Any) -> Any:
    """A copy of the value as JSON data, since the agent may change it later."""
    with quietly():
        with QUICK_IMPORT:
            from pydantic_core import to_jsonable_python
        return to_jsonable_python(_unconsumed(value), fallback=repr, inf_nan_mode="null")
    return f"({type(value).__name__})"


def _unconsumed(value: Any) -> Any:
    """Replaces each iterator with its type's name, since reading it would empty it."""
    if isinstance(value, dict):
        return {key: _unconsumed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_unconsumed, value))
    return f"({type(value).__name__})" if isinstance(value, Iterator) else value


def _append(folder: str | os.PathLike[str], name: str, row: dict[str, Any]) -> None:
    os.makedirs(folder, exist_ok=True)
    # One unbuffered write, so that threads' lines never mix.
    with open(os.path.join(folder, name), "ab", buffering=0) as file:
        file.write(json.dumps(row).encode() + b"\n")
