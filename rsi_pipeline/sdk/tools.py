"""Records a tool's calls. In a rerun, gives the recorded result, and never runs the tool."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rsi_pipeline.sdk.imports import SLOW_IMPORT
from rsi_pipeline.sdk.recorder import (
    PART,
    RERUN,
    RUN,
    NotRecorded,
    Run,
    during,
    noting_errors,
    snapshot,
)

WOULD_RUN = "These tools would really run"
WRAPPED: set[str] = set()
_reruns: list[Run] = []  # the reruns that are under way in this process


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
    run.modes, run.api_base = request.get("modes") or {}, request.get("api_base") or ""
    if not live:
        os.environ[RERUN] = "replay"  # so that not even a stray thread runs a tool later
    _reruns.append(run)
    try:
        with during(RUN, run), noting_errors(run):
            yield run
    except NotRecorded:
        pass  # the reply's steps report it
    finally:
        _reruns[:] = [other for other in _reruns if other is not run]


@contextmanager
def _step(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Iterator[tuple[Run, Callable[[], Any] | None]]:
    # A thread that the agent starts has no context. If only one rerun is under way, it is in that.
    run = RUN.get() or (_reruns[0] if len(_reruns) == 1 else None)
    is_rerun = bool(run and run.is_rerun)
    replays = run.recorded is not None if run and is_rerun else os.environ.get(RERUN) == "replay"
    if not (run or replays):
        yield Run(), None
        return
    if run and run.modes:
        with SLOW_IMPORT:
            from rsi_pipeline.core.tool_calls import mode_of
        replays = replays and mode_of(name, run.modes) != "live"
    given, defaults = _arguments(function, args, kwargs)
    entry: dict[str, Any] = {"kind": "tool", "name": name, "arguments": given, "part": PART.get()}
    run, own = run or Run(), Run()
    run.steps.append(entry)

    def replayed() -> Any:
        with SLOW_IMPORT:
            from rsi_pipeline.sdk import replaying
        return replaying.replayed(run, entry, function, defaults)

    try:
        with noting_errors(own):
            yield own, replayed if replays else None
    finally:
        entry |= {"result": snapshot(own.output), "error": own.error}


def _arguments(function: Any, args: Any, kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that were given, by name, and the function's defaults."""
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
