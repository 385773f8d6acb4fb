"""Finds a tool call in the recorded run, and rebuilds its result."""

import builtins
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints
from urllib.request import ProxyHandler, build_opener

from pydantic import TypeAdapter

from rsi_pipeline._util.text import as_data, as_text
from rsi_pipeline.core.tool_calls import mode_of, tidied
from rsi_pipeline.sdk.recorder import NotRecorded, Run, snapshot
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.redaction.stand_ins import parts, shortened, swapped


def replayed(run: Run, entry: dict[str, Any], function: Any, defaults: dict[str, Any]) -> Any:
    """`entry` is the call's step in the run."""
    name, given = entry["name"], entry["arguments"]
    redact = Redactor().value  # the record is redacted

    def is_same(call: Mapping[str, Any], blur: Callable[[str], str]) -> bool:
        asked = call.get("arguments") or {}
        if not isinstance(asked, dict):  # a tool of one argument may be logged without its name
            asked = dict.fromkeys(list(given)[:1], asked)
        sides = (tidied(swapped(redact(defaults | side), blur)) for side in (asked, given))
        return call["name"] == name and next(sides) == next(sides)

    # Only the store knows the value behind a sealed stand-in. So a call that matches by the kinds
    # of its values keeps its own arguments, and the pipeline compares those with the record.
    for blur in (shortened, _kind) if redact(given) != given else (shortened,):
        if calls := [call for call in run.recorded or [] if is_same(call, blur)]:
            earlier = sum(is_same(step, blur) for step in run.steps if step is not entry)
            call = calls[min(earlier, len(calls) - 1)]
            entry["arguments"] = call.get("arguments") if blur is shortened else given
            return _rebuilt(function, call)
    if mode_of(name, run.modes) == "simulate":
        asked = json.dumps({"name": name, "arguments": given}).encode()
        with build_opener(ProxyHandler({})).open(f"{run.api_base}/tools/simulate", asked) as reply:
            return _rebuilt(function, json.load(reply))
    raise NotRecorded(f"{name} was not called like this in the recorded run")


def _kind(stand_in: str) -> str:
    return parts(stand_in)[0]


def _rebuilt(function: Any, call: Mapping[str, Any]) -> Any:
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
