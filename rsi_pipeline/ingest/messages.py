"""Chat messages, as OpenAI, Anthropic, Gemini, Bedrock, LangChain and OpenTelemetry write them."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from rsi_pipeline.text import as_data, as_text, first_of, is_blank, pick

ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
LIST_KEYS = ("messages", "contents", "choices", "candidates", "generations", "input", "output")
WRAPPER_KEYS = ("message", "kwargs", "data", "content", "output", "body")
CALLS = ("tool_call", "tool_use", "function_call", "custom_tool_call", "server_tool_use")
RESULTS = ("tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output")
THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")


@dataclass(frozen=True)
class Call:
    id: Any
    name: str
    arguments: Any


@dataclass(frozen=True)
class Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: Any = None  # these three are for a tool's result
    name: str = ""
    failed: bool = False


def messages_in(value: Any) -> list[Message]:
    """Those of a message, a list of them, a request or a response. None, if it is none of these."""
    value = as_data(value)
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
            return _message(ROLES[value[0]], {"content": value[1]})
        return [message for item in value for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if _kind(value) in (*CALLS, *RESULTS, *THOUGHTS):  # an item of OpenAI's Responses API
        return _message("assistant", {"content": [value]})
    if role := _role(value):
        return _message(role, value)
    for key in (*LIST_KEYS, *WRAPPER_KEYS):
        inside = value.get(key)
        if isinstance(inside, dict | list) and (key in LIST_KEYS or isinstance(inside, dict)):
            alternatives = key in ("choices", "candidates") and isinstance(inside, list)
            if found := messages_in(inside[:1] if alternatives else inside):
                return [*_system(value), *found]
    return []


def system_prompt(messages: list[Message]) -> str:
    return "\n\n".join(dict.fromkeys(m.text for m in messages if m.role == "system"))


def text_of(content: Any) -> str:
    return "\n".join(m.text for m in _message("user", {"content": content}) if m.text)


def _system(request: dict[str, Any]) -> list[Message]:
    text = first_of(request, *SYSTEM_KEYS) or pick(request, "config.system_instruction")
    return [Message("system", text_of(pick(text, "parts") or text))] if text else []


def _role(value: dict[str, Any]) -> str | None:
    name = str(value.get("role") or value.get("type")).lower().rpartition(".")[2]
    holds = {"content", "parts", "blocks", "tool_calls", "function_call"} & value.keys()
    return ROLES.get(name.removesuffix("chunk").removesuffix("message")) if holds else None


def _kind(part: Any) -> str:
    return str(part.get("type", "")).replace("-", "_") if isinstance(part, dict) else ""


def _message(role: str, value: dict[str, Any]) -> list[Message]:
    """One message may hold the results of several tools, and words after them."""
    content = first_of(value, "parts", "blocks", "content", "refusal")
    parts = _parts(content)
    # The provider ran these tools within the reply, so the words that follow came after them.
    if ran := [n + 1 for n, part in enumerate(parts[:-1]) if _kind(part) == "server_tool_use"]:
        pieces = (parts[start:end] for start, end in pairwise([0, *ran, None]))
        return [message for piece in pieces for message in _message(role, {"content": piece})]
    texts, calls, results = [], [], []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif body := _body(part, CALLS, "function_call", "functionCall", "toolUse"):
            calls.append(_call(body))
        elif body := _body(part, RESULTS, "function_response", "functionResponse", "toolResult"):
            results.append(_result(body))
        elif _kind(part) not in THOUGHTS and not (
            part.get("thought") or "reasoningContent" in part
        ):
            texts.append(_words(part))
    text = "\n".join(texts)
    if role == "tool" and not results:
        is_definition = pick(content, "type") == "function" and "tool_call_id" not in value
        return [] if is_definition else [_result(value | {"content": text, "id": None})]
    extra = value.get("additional_kwargs")
    listed = _listed_calls(value) or (_listed_calls(extra) if isinstance(extra, dict) else [])
    calls = listed or calls  # LangChain keeps a provider's own blocks beside its list
    return results + ([Message(role, text, calls)] if role != "tool" and (text or calls) else [])


def _parts(content: Any) -> list[Any]:
    def is_part(item: Any) -> bool:
        keys = {"text", "function_call", "function_response", "functionCall", "functionResponse"}
        keys |= {"type", "toolUse", "toolResult", "reasoningContent", "json", "inline_data"}
        return isinstance(item, dict) and bool(keys & item.keys())

    if isinstance(content, list) and all(isinstance(p, str) or is_part(p) for p in content):
        return content
    return [] if is_blank(content) else [as_text(content)]


def _words(part: dict[str, Any]) -> str:
    if "json" in part:
        return as_text(part["json"])
    if "text" in part or _kind(part) in ("text", "refusal"):
        return as_text(first_of(part, "text", "content", "refusal") or "")
    is_media = any(kind in _kind(part) for kind in ("image", "audio", "file", "document", "blob"))
    return f"[{_kind(part) or 'file'}]" if is_media or "inline_data" in part else as_text(part)


def _body(part: dict[str, Any], kinds: tuple[str, ...], *keys: str) -> dict[str, Any] | None:
    body = part if _kind(part) in kinds else first_of(part, *keys)
    return body if isinstance(body, dict) else None


def _listed_calls(message: dict[str, Any]) -> list[Call]:
    calls = as_data(message.get("tool_calls") or message.get("function_call") or [])
    return [_call(call) for call in (calls if isinstance(calls, list) else [calls])]


def _call(call: Any) -> Call:
    body = pick(call, "function") or pick(call, "custom") or call
    if not isinstance(body, dict) or not (name := first_of(body, "name", "toolName")):
        raise ValueError("a tool call has no function name")
    arguments = as_data(first_of(body, "arguments", "args", "input"))
    call_id = first_of(call, *CALL_IDS) if isinstance(call, dict) else None
    return Call(call_id, str(name), {} if arguments is None else arguments)


def _result(body: dict[str, Any]) -> Message:
    content = first_of(body, "response", "result", "output", "content")
    return Message(
        "tool",
        text_of(content),
        call_id=first_of(body, *CALL_IDS),
        name=str(first_of(body, "name", "toolName") or ""),
        failed=body.get("is_error") is True or body.get("status") == "error",
    )
