"""Gemini's requests with their responses: your own log, a batch's output, or Vertex AI's table.

From google/genai/types.py, and Vertex AI's page "Log requests and responses".
"""

from typing import Any

from rsi_pipeline._util.text import as_data, first_at, first_of, pick
from rsi_pipeline.loop.ingest.chats.streams import joined

NAME = "Gemini"
REQUESTS = ("request", "full_request")
# The SDK runs Python functions by itself, and gives the whole conversation with its last reply.
RAN = "automatic_function_calling_history", "automaticFunctionCallingHistory"
UNFINISHED = "candidates.0.finishReason", "candidates.0.finish_reason"
BLOCKED = "promptFeedback.blockReason", "prompt_feedback.block_reason"


def recognises(row: dict[str, Any]) -> bool:
    is_flat = "contents" in row and bool(row.keys() & {"candidates", "response"})
    is_pair = "full_request" in row or bool(pick(row, "request.contents"))
    return "input" not in row and "messages" not in row and (is_flat or is_pair)


def as_chat(row: dict[str, Any]) -> dict[str, Any]:
    request = as_data(first_of(row, *REQUESTS)) or row
    beside = {"candidates": row.get("candidates"), "usage": row.get("usagemetadata")}
    response = joined(as_data(first_of(row, "response", "full_response") or beside))
    if contents := first_at(response, RAN):
        request = request | {"contents": contents}
    if contents := request.get("contents"):  # Vertex AI logs other makers' models too
        request = request | {"messages": _messages(contents)}
    if content := pick(response, "candidates.0.content"):
        first = response["candidates"][0] | {"content": {"role": "model"} | content}
        response = response | {"candidates": [first]}
    error = _error(row, response)
    return {
        "request": request,
        "response": {"error": error} if error else response,
        "time": first_of(row, "time", "timestamp", "processed_time", "logging_time")
        or pick(response, "createTime"),
    }


def _messages(contents: Any) -> list[Any]:
    """The SDKs take a text or a list of parts too, and a message needs no role."""
    listed = contents if isinstance(contents, list) else [contents]
    if not any(pick(item, "parts") for item in listed if isinstance(item, dict)):
        listed = [{"parts": listed}]
    return [
        item | {"role": item.get("role") or "user"}
        if isinstance(item, dict)
        else {"role": "user", "content": item}
        for item in listed
    ]


def _error(row: dict[str, Any], response: Any) -> Any:
    if isinstance(response, str) or pick(response, "candidates.0.content.parts"):
        return None
    reasons = [pick(response, path) for path in (*BLOCKED, *UNFINISHED)]
    if not pick(response, "candidates") and not pick(response, "content"):
        reasons.append(row.get("status"))  # a batch's
    return next((reason for reason in reasons if reason and reason != "STOP"), None)
