"""The schemas of an agent's tools, in Chat Completions form: as logged, or inferred from calls."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from more_itertools import map_reduce

from rsi_pipeline._util.text import as_data, first_at, first_of, pick
from rsi_pipeline.core.logged_prompts import time_of
from rsi_pipeline.core.records import Trace

Schema = dict[str, Any]
PARAMETERS = ["parameters", "input_schema", "inputSchema.json", "inputSchema"]
PARAMETERS += ["parametersJsonSchema", "parameters_json_schema"]
TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def functions_in(given: Any) -> list[Schema | None]:
    """One entry of a request's `tools`. None is a tool that only its provider can offer."""
    tool = as_data(given)
    if not isinstance(tool, dict) or not tool or "cachePoint" in tool:
        return []
    if isinstance(listed := first_of(tool, "functionDeclarations", "function_declarations"), list):
        return [each for own in with_lower_types(listed) for each in functions_in(own)]
    body = first_of(tool, "function", "toolSpec") or tool
    schema = as_data(first_at(body, PARAMETERS))
    is_function = tool.get("type") in (None, "function") or (tool["type"] == "custom" and schema)
    if not (is_function and isinstance(body, dict) and isinstance(body.get("name"), str)):
        return [None]
    own = {key: body[key] for key in ("name", "description", "strict") if body.get(key) is not None}
    return [{"type": "function", "function": own | ({"parameters": schema} if schema else {})}]


def with_lower_types(value: Any) -> Any:
    """Gemini writes a schema's types in capitals."""
    if isinstance(value, dict):
        return {
            key: item.lower() if key == "type" and isinstance(item, str) else with_lower_types(item)
            for key, item in value.items()
            if item is not None
        }
    return list(map(with_lower_types, value)) if isinstance(value, list) else value


def by_name(tools: Iterable[Schema]) -> dict[str, Schema]:
    return {pick(tool, "function.name"): tool for tool in tools}


def logged_in(traces: Iterable[Trace]) -> dict[str, Schema]:
    """The newest schema of each tool."""
    in_order = sorted(traces, key=time_of)
    return by_name(tool for t in in_order if t.transcript for tool in t.transcript.tools)


def inferred_from(traces: Iterable[Trace]) -> dict[str, Schema]:
    """Names and types alone, since calls show no descriptions."""
    calls = [(t.subject, s) for t in traces for s in t.history + t.steps if s.kind == "tool"]
    given = map_reduce(calls, lambda call: call[1].name, lambda c: (c[0], c[1].arguments))
    return by_name(
        {"type": "function", "function": {"name": name, "parameters": _object(given[name], 1)}}
        for name in sorted(filter(None, given))
    )


def schema_of(values: list[tuple[str, Any]]) -> Schema:
    """Takes each value with its subject."""
    kinds = {type(value) for _, value in values if value is not None}
    if kinds == {dict}:
        return _object(values, 2)  # a key that only one subject has may be that subject's data
    if kinds == {list}:
        items = [(subject, item) for subject, value in values for item in value or []]
        return {"type": "array", "items": schema_of(items)}
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
    return {"type": TYPES.get(kind, "string")}


def _object(values: list[tuple[str, Any]], fewest_subjects: int) -> Schema:
    objects = [(subject, value) for subject, value in values if isinstance(value, dict)]
    by_key = defaultdict(list)
    for subject, value in objects:
        for key, item in value.items():
            by_key[key].append((subject, item))
    kept = {key: own for key, own in by_key.items() if len(dict(own)) >= fewest_subjects}
    properties = {key: schema_of(own) for key, own in kept.items()}
    required = [key for key, own in kept.items() if len(own) == len(objects)]
    return {"type": "object", "properties": properties, "required": required}
