"""Calls the user's function, one request a line. Their Python may have none of our packages."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import os
import re
import sys
import sysconfig
from contextlib import nullcontext
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

OFFERED = ("prompt", "prompts", "history", "messages", "values", "api_base", "folder")
OUTAGE = re.compile(
    r"Connect|RateLimit|Unavailable|Overloaded|Throttl|Authentication|(API|Read)Timeout"
)


def load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if place.endswith(".py"):
        file = Path(place).resolve(strict=True)
        sys.path.insert(0, str(file.parent))
        place = file.stem
    function: Any = reduce(getattr, name.split("."), importlib.import_module(place))
    if len(inspect.signature(function).parameters) < 2:
        raise TypeError("it must take the input and the prompt, as in `def run(input, prompt)`")
    if "rsi_pipeline.sdk" in sys.modules:  # or the first run's time would include this import
        importlib.import_module("rsi_pipeline.sdk.replaying")
    return function


def call(function: Any, request: dict[str, Any]) -> Any:
    names = list(inspect.signature(function).parameters)[1:]
    named = {name: request[name] for name in OFFERED if name in names and name in request}
    unnamed = (
        [] if {"prompt", "prompts"} & set(names) else [request["prompt"] or request["prompts"]]
    )
    output = function(request["input"], *unnamed, **named)
    return asyncio.run(output) if inspect.iscoroutine(output) else output


def answer(function: Any, request: dict[str, Any]) -> dict[str, Any]:
    # The agent's Python may have another release of ours, so the module is found by its function.
    replay = getattr(sys.modules.get("rsi_pipeline"), "replay", None)
    tools = sys.modules[replay.__module__] if replay else None
    needed = {step["name"] for step in request["recorded"]}
    if bare := sorted(needed - set(getattr(tools, "WRAPPED", ()))):
        fix = "Wrap each with @rsi_pipeline.tool where its module is imported."
        return {"broken": f"these tools would really run: {', '.join(bare)}. {fix}"}
    if request.get("must_wrap") and not getattr(tools, "WRAPPED", ()):
        return {
            "broken": "no tool is wrapped, so none could be replayed. Wrap each with "
            "@rsi_pipeline.tool, or set runner.tools to `none` if the agent has no tools."
        }
    takes = list(inspect.signature(function).parameters)[1:]
    if request["history"] and not {"history", "messages"} & set(takes):
        fix = "Give it a parameter named `history`, or `messages` to get their tool calls too."
        return {"broken": f"the traces have earlier turns. {fix}"}
    run: Any = SimpleNamespace(output=None, steps=[], parts=[], tokens=None)
    try:
        with tools.replay(request) if tools else nullcontext(run) as run:
            run.output = call(function, request)
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        return {"outage": said} if is_outage(error) else found(run) | {"error": said}
    return found(run)


def found(run: Any) -> dict[str, Any]:
    return {name: getattr(run, name) for name in ("output", "steps", "parts", "tokens")}


def is_outage(error: BaseException | None) -> bool:
    """By the names and statuses that model clients use, since we import none of them."""
    while error:
        places = (error, getattr(error, "response", None))
        statuses = [getattr(p, key, None) for p in places for key in ("status_code", "code")]
        if any(
            isinstance(n, int) and (n in (401, 403, 408, 429) or 500 <= n < 600) for n in statuses
        ):
            return True
        if any(OUTAGE.search(kind.__name__) for kind in type(error).__mro__):
            return True
        error = error.__cause__ or error.__context__
    return False


def imported() -> list[str]:
    """The agent's own modules, without libraries. A change to one makes its reruns invalid."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    ours = "rsi_pipeline"
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != ours
    )
    return [
        os.path.realpath(file)
        for file in files
        if isinstance(file, str) and not file.startswith(libraries) and "-packages" not in file
    ]


def plain(value: Any) -> Any:
    for method in ("toDict", "model_dump", "tolist"):  # DSPy's, pydantic's and NumPy's
        if hasattr(value, method):
            return getattr(value, method)()
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)


def main(target: str) -> None:
    # The agent may print, or read: neither may touch our two pipes.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        function = load(target)
    except Exception as error:
        broken = f"{type(error).__name__}: {error}. Mend it, or set runner.interpreter."
        return print(json.dumps({"broken": broken}), file=replies, flush=True)
    print("{}", file=replies, flush=True)
    for line in requests:
        reply = answer(function, json.loads(line)) | {"imported": imported()}
        print(json.dumps(reply, default=plain), file=replies, flush=True)
    os._exit(0)  # whatever threads the agent has left


if __name__ == "__main__":
    main(sys.argv[1])
