"""Tool calls for the local model, which reads and writes them as tagged text.

Its server loads this file, so it imports nothing from this package.
"""

import json
import re
import uuid
from typing import Any

Json = dict[str, Any]
OPENING, CLOSING = "<tool_call>", "</tool_call>"
CALL = re.compile(rf"{OPENING}\s*(.*?)\s*(?:{CLOSING}|$)", re.DOTALL)
HOW_TO_CALL = """### Tools

You may call these functions:

<tools>
{}
</tools>

To call one, write its name and arguments as JSON within <tool_call></tool_call> tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""


def offered(request: Json) -> list[Json]:
    """The functions that the reply may call."""
    choice, tools = request.get("tool_choice"), request.get("tools") or []
    functions = [tool["function"] for tool in tools if choice != "none"]
    if isinstance(choice, dict):
        return [each for each in functions if each["name"] == choice["function"]["name"]]
    return functions


def must_call(request: Json) -> bool:
    return bool(offered(request)) and request.get("tool_choice") not in (None, "auto")


def ends_after_one_call(request: Json) -> bool:
    return bool(offered(request)) and request.get("parallel_tool_calls") is False


def has_ended_its_calls(text: str) -> bool:
    """The model often talks on after its calls. That is dropped, so it may be cut off."""
    _, closing, after = text.rpartition(CLOSING)
    return bool(closing and after.strip()) and OPENING not in after


def turns_of(request: Json) -> list[dict[str, str]]:
    """One system turn, with the tools, and then the others as plain text."""
    is_system = [m["role"] in ("system", "developer") for m in request["messages"]]
    marked = list(zip(request["messages"], is_system, strict=True))
    system = [_text(message) for message, is_own in marked if is_own]
    if functions := offered(request):
        system.append(HOW_TO_CALL.format("\n".join(map(_as_json, functions))))
    turns = [{"role": m["role"], "content": _text(m)} for m, is_own in marked if not is_own]
    return [{"role": "system", "content": "\n\n".join(system)}, *turns]


def message_of(text: str, request: Json) -> Json | None:
    """None if the model began a call, and wrote one that no client could read."""
    if not (names := [each["name"] for each in offered(request)]) or OPENING not in text:
        return {"role": "assistant", "content": text}
    try:
        calls = [json.loads(call) for call in CALL.findall(text)]
        if not all(call["name"] in names and isinstance(call["arguments"], dict) for call in calls):
            return None
    except (ValueError, KeyError, TypeError):
        return None
    made = [
        {
            "id": f"call_{uuid.uuid4().hex[:24]}",
            "type": "function",
            "function": {"name": call["name"], "arguments": _as_json(call["arguments"])},
        }
        for call in (calls if request.get("parallel_tool_calls", True) else calls[:1])
    ]
    said = text.partition(OPENING)[0].strip()
    return {"role": "assistant", "content": said or None, "tool_calls": made}


def schema_of_a_call(request: Json) -> Json:
    def one(function: Json) -> Json:
        arguments = function.get("parameters") or {"type": "object", "properties": {}}
        properties = {"name": {"const": function["name"]}, "arguments": arguments}
        return {"type": "object", "properties": properties, "required": list(properties)}

    functions = offered(request)
    # A reference in a function's schema is to the root, which is now this one.
    shared = (each.get("parameters", {}).get("$defs", {}) for each in functions)
    known = {name: value for own in shared for name, value in own.items()}
    return {"anyOf": list(map(one, functions)), "$defs": known}


def _text(message: Json) -> str:
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    if message["role"] == "tool":
        return f"<tool_response>\n{text}\n</tool_response>"
    calls = (call["function"] for call in message.get("tool_calls") or [])
    written = (
        f'{{"name": {_as_json(c["name"])}, "arguments": {c["arguments"] or "{}"}}}' for c in calls
    )
    return "\n".join(filter(None, [text, *(f"{OPENING}\n{c}\n</tool_call>" for c in written)]))


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
