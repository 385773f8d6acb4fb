"""Records a tool's calls. In a rerun, gives the recorded result, and never runs the tool."""

import builtins
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from rsi_pipeline._util.text import as_data, as_text
from rsi_pipeline.sdk.recorder import PART, RERUN, RUN, Run, during, noting_errors, snapshot
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.redaction.stand_ins import parts, shortened, swapped

WOULD_RUN = "These tools would really run"
WRAPPED: set[str] = set()
_reruns: list[Run] = []  # those under way in this process


class NotRecorded(RuntimeError):
    """The agent made a call that the trace does not hold."""


def tool(function: Any = None, *, name: str | None = None) -> Any:
    """Wraps a function that the agent calls as a tool. `name` is its name in the traces."""
    if function is None:
        return functools.partial(tool, name=name)
    WRAPPED.add(called := name or function.__name__)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _step(called, function, args, kwargs) as (step, replayed):
            step.output = replayed() if replayed else function(*args, **kwargs)
        return step.output

    @functools.wraps(function)
    async def call_later(*args: Any, **kwargs: Any) -> Any:
        with _step(called, function, args, kwargs) as (step, replayed):
            step.output = replayed() if replayed else await function(*args, **kwargs)
        return step.output

    return call_later if inspect.iscoroutinefunction(inspect.unwrap(function)) else call


@contextmanager
def replay(request: Mapping[str, Any]) -> Iterator[Run]:
    """Goes around the agent in a command or an endpoint. Answer with the run's `reply()`."""
    live = request.get("tools") == "live"
    if bare := sorted({call["name"] for call in request.get("recorded") or []} - WRAPPED):
        raise RuntimeError(f"{WOULD_RUN}: {', '.join(bare)}. Wrap each with @rsi_pipeline.tool.")
    run = Run(is_rerun=True, recorded=None if live else list(request.get("recorded") or []))
    if not live:
        os.environ[RERUN] = "replay"  # from now on, not even a stray thread runs a tool
    _reruns.append(run)
    try:
        with during(RUN, run), noting_errors(run):
            yield run
    except NotRecorded:
        pass  # the reply's steps tell of it
    finally:
        _reruns[:] = [other for other in _reruns if other is not run]


@contextmanager
def _step(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Iterator[tuple[Run, Callable[[], Any] | None]]:
    # A thread that the agent starts has no context, but with one rerun there is no doubt.
    run = RUN.get() or (_reruns[0] if len(_reruns) == 1 else None)
    is_rerun = bool(run and run.is_rerun)
    replays = run.recorded is not None if run and is_rerun else os.environ.get(RERUN) == "replay"
    if not (run or replays):
        yield Run(), None
        return
    given, defaults = _arguments(function, args, kwargs)
    entry: dict[str, Any] = {"kind": "tool", "name": name, "arguments": given, "part": PART.get()}
    run, own = run or Run(), Run()
    run.steps.append(entry)

    def replayed() -> Any:
        redact = Redactor().value  # the record is redacted

        def is_same(call: Mapping[str, Any], blur: Callable[[str], str]) -> bool:
            asked = call.get("arguments") or {}
            if not isinstance(asked, dict):  # a tool of one argument may be logged without its name
                asked = dict.fromkeys(list(given)[:1], asked)
            sides = (swapped(redact(defaults | side), blur) for side in (asked, given))
            return call["name"] == name and next(sides) == next(sides)

        # Only the store can tell whose a sealed stand-in is. So a call that matches by the kinds of
        # its values keeps its own arguments, and the pipeline compares those with the record.
        for blur in (shortened, _kind) if redact(given) != given else (shortened,):
            if calls := [call for call in run.recorded or [] if is_same(call, blur)]:
                earlier = sum(is_same(step, blur) for step in run.steps if step is not entry)
                call = calls[min(earlier, len(calls) - 1)]
                entry["arguments"] = call.get("arguments") if blur is shortened else given
                return _as_it_was(function, call)
        raise NotRecorded(f"{name} was not called like this in the recorded run")

    try:
        with noting_errors(own):
            yield own, replayed if replays else None
    finally:
        entry |= {"result": snapshot(own.output), "error": own.error}


def _kind(stand_in: str) -> str:
    return parts(stand_in)[0]


def _as_it_was(function: Any, call: Mapping[str, Any]) -> Any:
    """A trace holds JSON and text, so the types come from the function's own code."""
    function = inspect.unwrap(function)
    if error := call.get("error"):
        name, _, said = error.partition(": ")
        kind = (vars(builtins) | getattr(function, "__globals__", {})).get(name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            raise kind.__new__(kind, said)  # its own constructor may want other arguments
        raise RuntimeError(error)
    try:
        wanted = get_type_hints(function).get("return", Any)
        if wanted is str:
            return as_text(call.get("result"))
        return TypeAdapter(wanted).validate_python(snapshot(as_data(call.get("result"))))
    except (NameError, TypeError, ValueError, RuntimeError):
        return snapshot(as_data(call.get("result")))


def _arguments(function: Any, args: Any, kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that were given, by name, and the defaults."""
    try:
        signature = inspect.signature(function)
        given = dict(signature.bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # the call itself will say what is wrong
        return {"args": snapshot(args), "kwargs": snapshot(kwargs)}, {}
    parameters = signature.parameters.values()
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= given.pop(parameter.name, {})
    defaults = {p.name: snapshot(p.default) for p in parameters if p.default is not p.empty}
    return {k: snapshot(v) for k, v in given.items() if k not in ("self", "cls")}, defaults
