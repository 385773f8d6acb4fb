"""Finds a request's model, tools and parameters, as each provider and tracer writes them."""

import json
from contextlib import suppress
from typing import Any

from rsi_pipeline._util.text import as_data, first_at, first_of, one_line, pick
from rsi_pipeline.core.records import Setup
from rsi_pipeline.core.tool_schemas import functions_in, with_lower_types
from rsi_pipeline.loop.ingest.values import Json, as_dict, loosely

NESTED = ("config", "generationconfig", "inferenceconfig", "toolconfig")
NUMBER = int | float
# Only these are kept. A log may also hold a key or an address, which must never be sent on.
PARAMETERS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "temperature": (NUMBER, ("temperature",)),
    "top_p": (NUMBER, ("topp",)),
    "top_k": (int, ("topk",)),
    "max_tokens": (int, ("maxtokens", "maxoutputtokens")),
    "max_completion_tokens": (int, ("maxcompletiontokens",)),
    "presence_penalty": (NUMBER, ("presencepenalty",)),
    "frequency_penalty": (NUMBER, ("frequencypenalty",)),
    "seed": (int, ("seed",)),
    "stop": (list | str, ("stop", "stopsequences")),
    "logit_bias": (dict, ("logitbias",)),
    "parallel_tool_calls": (bool, ("paralleltoolcalls",)),
    "reasoning_effort": (str, ("reasoningeffort", "reasoning.effort", "outputconfig.effort")),
    "verbosity": (str, ("verbosity", "text.verbosity")),
    "thinking": (dict, ("thinking",)),
}
CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def setup_in(*places: Any) -> Setup:
    """Where several places give a value, the first counts."""
    request: Json = {}
    for place in map(as_dict, map(as_data, reversed(places))):
        own = {key: value for key, value in loosely(place).items() if value is not None}
        for inner in [own.get(key) for key in NESTED]:
            own = loosely(as_dict(inner)) | own
        request |= own
    values = {
        name: value
        for name, (kind, paths) in PARAMETERS.items()
        for path in reversed(paths)
        if isinstance(value := _typed(pick(request, path), kind), kind)
    }
    listed = as_data(request.get("tools") or request.get("functions"))
    tools = (
        [each for tool in listed for each in functions_in(tool)] if isinstance(listed, list) else []
    )
    found = {"tool_choice": _choice(request), "response_format": _format(request)}
    model = first_of(request, "model", "modelname", "modelid", "modelversion")
    return Setup(
        model=one_line(model) if isinstance(model, str) else "",
        tools=list(filter(None, tools)),
        parameters=values | {name: value for name, value in found.items() if value},
        is_hosted=None in tools,
    )


def _typed(value: Any, kind: Any) -> Any:
    """Some tracers write every parameter as text."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and not isinstance(value, kind):
            return json.loads(value)
    return value


def _choice(request: Json) -> Any:
    choice = first_of(request, "toolchoice", "functioncall", "functioncallingconfig")
    if isinstance(name := first_at(choice, ("function.name", "tool.name", "name")), str):
        return {"type": "function", "function": {"name": name}}
    if isinstance(choice, dict):
        choice = first_of(choice, "type", "mode") or next(iter(choice), None)
    return CHOICES.get(str(choice).lower()) if choice else None


def _format(request: Json) -> Json | None:
    if pick(request, "responseformat.type"):
        return request["responseformat"]
    form = as_dict(first_at(request, ("text.format", "outputconfig.format")))
    given = first_of(request, "responsejsonschema", "responseschema")
    if isinstance(schema := form.get("schema") or with_lower_types(given), dict):
        named = {key: form[key] for key in ("name", "strict") if key in form}
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema} | named}
    is_json = form.get("type") == "json_object" or "json" in str(request.get("responsemimetype"))
    return {"type": "json_object"} if is_json else None


def stated(*places: Any) -> Setup | None:
    return found if (found := setup_in(*places)) != Setup() else None


def over(first: Setup | None, second: Setup) -> Setup:
    """`second` fills in what `first` lacks."""
    first = first or second
    return Setup(
        model=first.model or second.model,
        tools=first.tools or second.tools,
        parameters=second.parameters | first.parameters,
        is_hosted=first.is_hosted or second.is_hosted,
    )
