"""Chat messages, as OpenAI, Anthropic, Gemini, Bedrock, LangChain and OpenTelemetry write them."""

from dataclasses import dataclass, field, replace
from typing import Any

from rsi_pipeline._util.text import as_data, first_at, first_of, pick
from rsi_pipeline.loop.ingest.chats import parts
from rsi_pipeline.loop.ingest.chats.parts import Call, Piece, Result, text_of
from rsi_pipeline.loop.ingest.chats.streams import joined
from rsi_pipeline.loop.ingest.values import Json, as_dict, loosely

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
SYSTEM_KEYS = ("system", "instructions", "systeminstruction", "systemprompt")
LIST_KEYS = ("messages", "contents", "choices", "candidates", "generations", "input", "output")
WRAPPER_KEYS = ("message", "kwargs", "data", "content", "output", "body", "update")
SEARCHES = ("groundingMetadata.webSearchQueries", "grounding_metadata.web_search_queries")
HIDDEN = ("__REDACTED__", "redacted-by-litellm")  # what tracers write in place of hidden content


@dataclass(frozen=True)
class Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: Any = None  # these three are for a tool's result
    name: str = ""
    failed: bool = False
    logged: Json | None = field(default=None, compare=False)  # if it was one whole message


def messages_in(value: Any) -> list[Message]:
    """The messages in a message, a list, a request or a response. Anything else gives []."""
    if not (value and (value := joined(as_data(value)))):
        return []
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in ROLES:
            return _message(ROLES[value[0]], {"content": value[1]})
        return [message for item in _without_approvals(value) for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if (pieces := parts.item_pieces(value)) is not None:
        return _in_order("assistant", pieces)
    if role := _role(value):
        found = _message(role, value)
        return found if found[1:] else [replace(message, logged=value) for message in found]
    for key in (*LIST_KEYS, *WRAPPER_KEYS):
        inside = value.get(key)
        if isinstance(inside, dict | list) and (key in LIST_KEYS or isinstance(inside, dict)):
            if key in ("choices", "candidates") and isinstance(inside, list):
                inside = inside[:1]
            if found := messages_in(inside):
                return [*system_in(value), *_searches(value), *found]
    return []


def system_prompt(messages: list[Message]) -> str:
    texts = (m.text for m in messages if m.role == "system" and m.text not in HIDDEN)
    return "\n\n".join(dict.fromkeys(texts))


def system_in(request: Json) -> list[Message]:
    """The system prompt, where the request has a separate key for it."""
    text = first_of(loosely(request), *SYSTEM_KEYS)
    text = text or pick(request, "config.system_instruction")
    text = text or pick(request, "config.systemInstruction")
    return [Message("system", text_of(pick(text, "parts") or text))] if text else []


def _searches(candidate: Json) -> list[Message]:
    """Gemini lists its web searches apart from its reply. They become a tool call."""
    queries = first_at(candidate, SEARCHES)
    call = Call(None, "google_search", {"queries": queries}, is_hosted=True)
    return _in_order("assistant", [call, Result("", name=call.name)]) if queries else []


def _without_approvals(items: list[Any]) -> list[Any]:
    """Drops a request for approval once its call is made, so that the call counts once."""
    calls = (item for item in items if isinstance(item, dict) and item.get("type") == "mcp_call")
    made = [call["approval_request_id"] for call in calls if call.get("approval_request_id")]
    return [item for item in items if pick(item, "id") not in made] if made else items


def _role(value: Json) -> str | None:
    name = str(value.get("role") or value.get("type")).lower().rpartition(".")[2]
    holds = {"content", "parts", "blocks", "tool_calls", "function_call"} & value.keys()
    return ROLES.get(name.removesuffix("chunk").removesuffix("message")) if holds else None


def _message(role: str, value: Json) -> list[Message]:
    content = first_of(value, "parts", "blocks", "content", "refusal")
    pieces = parts.pieces_of(content)
    if role == "tool":
        if pick(content, "type") == "function" and "tool_call_id" not in value:
            return []  # a tool's definition
        results = [piece for piece in pieces if isinstance(piece, Result)]
        whole = value | {"content": content, "id": None}  # a message's own id is not its call's
        return _in_order(role, [*results] or [parts.result_in(whole)])
    if listed := _listed_calls(value) or _listed_calls(as_dict(value.get("additional_kwargs"))):
        # LangChain keeps a provider's own blocks beside its list.
        hosted = [piece.id for piece in pieces if isinstance(piece, Call) and piece.is_hosted]
        pieces = [piece for piece in pieces if not isinstance(piece, Call) or piece.is_hosted]
        pieces += [call for call in listed if not (call.id and call.id in hosted)]
    is_geminis = value.get("role") == "model"  # its SDK joins a reply's parts with nothing
    return _in_order(role, pieces, "" if is_geminis or parts.is_cited(content) else "\n")


def _in_order(role: str, pieces: list[Piece], between: str = "\n") -> list[Message]:
    """One message may hold several results, or tools that ran and the words that followed."""
    found: list[Message] = []
    words: list[str] = []
    calls: list[Call] = []

    def close() -> None:
        if any(words) or calls:
            found.append(Message(role, between.join(words), calls.copy()))
        words.clear()
        calls.clear()

    for piece in pieces:
        if isinstance(piece, str):
            words.append(piece)
        elif isinstance(piece, Call):
            calls.append(piece)
            if piece.is_hosted:
                close()
        else:
            if calls:
                close()
            found.append(Message("tool", piece.text, [], piece.call_id, piece.name, piece.failed))
    close()
    return found


def _listed_calls(message: Json) -> list[Call]:
    calls = as_data(message.get("tool_calls") or message.get("function_call") or [])
    return [parts.call_in(call) for call in (calls if isinstance(calls, list) else [calls])]
