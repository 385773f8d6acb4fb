"""What a message's content is made of: words, tool calls and their results.

From the types of openai-python (`responses/response_output_item.py`), anthropic-sdk-python,
python-genai and Bedrock's Converse, and OpenTelemetry's `gen-ai-output-messages.json`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rsi_pipeline._util.text import as_data, as_text, first_of, is_blank, pick
from rsi_pipeline.core.records import MEDIA
from rsi_pipeline.loop.ingest.values import Json, as_dict

CALLS = ("tool_call", "tool_use", "function_call", "custom_tool_call", "mcp_approval_request")
HOSTED_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call")
# The Responses API names a call of a built-in tool after the tool.
BUILT_IN = {"web_search", "file_search", "code_interpreter", "image_generation", "mcp", "computer"}
BUILT_IN |= {"shell", "local_shell", "apply_patch", "tool_search"}
RESULTS = ("tool_result", "tool_call_response", "_call_output", "tool_search_output")  # endings
UNSPOKEN = ("thinking", "reasoning", "redacted_thinking", "compaction", "mcp_tool_listing")
CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
OUTCOMES = ("output", "outputs", "results", "result")
BOOKKEEPING = {"type", "id", "call_id", "status", "error", *OUTCOMES}

# Gemini and Bedrock give a part no type. Its key says what it is.
CALL_KEYS = ("function_call", "functionCall", "toolUse")
HOSTED_KEYS = ("executable_code", "executableCode", "tool_call", "toolCall")
RESULT_KEYS: tuple[str, ...] = ("function_response", "functionResponse", "toolResult")
RESULT_KEYS += ("code_execution_result", "codeExecutionResult", "tool_response", "toolResponse")
FILE_KEYS = ("inline_data", "inlineData", "file_data", "fileData")
PART_KEYS = {"type", "text", "json", "reasoningContent", "thoughtSignature", "thought_signature"}
PART_KEYS |= {"cachePoint", "citationsContent", "guardContent", *FILE_KEYS}
PART_KEYS |= {*CALL_KEYS, *HOSTED_KEYS, *RESULT_KEYS}
ILLEGIBLE = ("encrypted_content", "thoughtSignature", "thought_signature", "cachePoint")


@dataclass(frozen=True)
class Call:
    id: Any
    name: str
    arguments: Any
    is_hosted: bool = False  # the provider ran it within the reply


@dataclass(frozen=True)
class Result:
    text: str
    call_id: Any = None
    name: str = ""
    failed: bool = False


Piece = str | Call | Result


def pieces_of(content: Any) -> list[Piece]:
    if isinstance(content, list) and all(map(_is_part, content)):
        return [piece for part in content for piece in _pieces(part)]
    return [] if is_blank(content) else [as_text(content)]


def text_of(content: Any) -> str:
    return "\n".join(piece for piece in pieces_of(content) if isinstance(piece, str) and piece)


def is_cited(content: Any) -> bool:
    """Citations cut a sentence into parts, which must be joined with nothing between them."""
    parts = map(as_dict, content if isinstance(content, list) else ())
    return any(part.get("citations") or "citationsContent" in part for part in parts)


def item_pieces(item: Json) -> list[Piece] | None:
    """For a call or a result that stands among messages, as in the Responses API."""
    kind = kind_of(item)
    if kind in (*CALLS, *HOSTED_CALLS, *UNSPOKEN) or kind.endswith(RESULTS) or _is_built_in(kind):
        return list(_pieces(item))
    is_newer_tool = kind.endswith("_call") and "id" in item and item.keys() & {"status", "call_id"}
    return list(_built_in(item)) if is_newer_tool else None


def kind_of(part: Json) -> str:
    return str(part.get("type") or "").replace("-", "_")


def call_in(call: Any, *, is_hosted: bool = False) -> Call:
    body = pick(call, "function") or pick(call, "custom") or call
    names = ("name", "toolName", "tool_name", "toolType", "tool_type")
    if not isinstance(body, dict) or not (name := first_of(body, *names)):
        raise ValueError("a tool call has no function name")
    arguments = as_data(first_of(body, "arguments", "args", "input", "server_tool_call"))
    call_id = first_of(call, *CALL_IDS) if isinstance(call, dict) else None
    return Call(call_id, str(name), {} if arguments is None else arguments, is_hosted)


def result_in(body: Json) -> Result:
    content = first_of(body, "response", "result", "output", "content", "server_tool_call_response")
    is_error = isinstance(content, dict) and kind_of(content).endswith("_tool_result_error")
    failed = is_error or body.get("is_error") is True or body.get("status") in ("error", "failed")
    name = str(first_of(body, "name", "toolName") or "")
    return Result(text_of(content), first_of(body, *CALL_IDS), name, failed)


def _is_part(item: Any) -> bool:
    if isinstance(item, dict):
        return bool(PART_KEYS & item.keys() or _medium(item))
    return isinstance(item, str)


def _is_built_in(kind: str) -> bool:
    return kind.endswith("_call") and kind.removesuffix("_call") in BUILT_IN


def _pieces(part: str | Json) -> Iterator[Piece]:
    if isinstance(part, str):
        yield part
    elif (kind := kind_of(part)) in (*CALLS, *HOSTED_CALLS):
        yield call_in(part, is_hosted=kind in HOSTED_CALLS)
    elif kind.endswith(RESULTS):
        yield result_in(part)
    elif _is_built_in(kind):
        yield from _built_in(part)
    elif body := _body(part, CALL_KEYS):
        yield call_in(body)
    elif body := _body(part, HOSTED_KEYS):
        code = {"name": "code_execution", "args": body, "id": body.get("id")}
        yield call_in(code if "code" in body else body, is_hosted=True)
    elif body := _body(part, RESULT_KEYS):
        yield result_in(body)
    elif not (kind in UNSPOKEN or part.get("thought") or "reasoningContent" in part):
        yield from filter(None, [_words(part)])


def _body(part: Json, keys: tuple[str, ...]) -> Json | None:
    return next((part[key] for key in keys if isinstance(part.get(key), dict)), None)


def _built_in(item: Json) -> Iterator[Piece]:
    """A built-in tool's call holds its own result, unless it has a `call_id`."""
    kind, call_id = kind_of(item), first_of(item, "call_id", "id")
    rest = {key: value for key, value in item.items() if key not in BOOKKEEPING and value}
    action = item["action"] if isinstance(item.get("action"), dict) else rest
    arguments = as_data(item.get("arguments")) or ({} if "arguments" in item else action)
    name = str(item.get("name") or kind.removesuffix("_call"))
    yield Call(call_id, name, arguments, is_hosted=not item.get("call_id"))
    if not item.get("call_id"):
        outcome = "[image]" if kind == "image_generation_call" else first_of(item, *OUTCOMES)
        failed = bool(item.get("error")) or item.get("status") == "failed"
        yield Result(text_of(item.get("error") or outcome), call_id, name, failed)


def _medium(part: Json) -> str | None:
    if any(part.get(key) for key in FILE_KEYS):
        return "file"
    return next((kind for kind in MEDIA if kind in part and pick(part[kind], "source")), None)


def _words(part: Json) -> str:
    kind = kind_of(part)
    if "json" in part:
        return as_text(part["json"])
    if not kind and (medium := _medium(part)):
        return f"[{medium}]"
    if "text" in part or kind in ("text", "refusal"):
        return as_text(first_of(part, "text", "content", "refusal") or "")
    if inner := pick(part, "citationsContent.content") or pick(part, "guardContent.text.text"):
        return text_of(inner)
    if any(medium in kind for medium in MEDIA):
        return f"[{kind}]"
    legible = {key: value for key, value in part.items() if key not in ILLEGIBLE}
    return as_text(legible) if legible else ""
