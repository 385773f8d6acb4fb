"""LiteLLM's logs: what its callbacks write, and the rows of its proxy's spend logs.

From `StandardLoggingPayload` in litellm/types/utils.py, and `SpendLogsPayload` in proxy/_types.py.
"""

import re
from typing import Any

from rsi_pipeline._util.text import as_data, as_text, first_at, first_of, pick
from rsi_pipeline.loop.ingest.values import as_dict

NAME = "LiteLLM"
CHATS = ("completion", "responses", "messages", "generate_content", "pass_through")
ERRORS = (
    "error_str",
    "error_information.error_message",
    "metadata.error_information.error_message",
)
USERS = (
    "end_user",
    "metadata.user_api_key_end_user_id",
    "model_parameters.user",
    "model_parameters.safety_identifier",
)
ADMIN = "default_user_id"  # the proxy's administrator, who is no end user
NO_MESSAGES = "it holds no messages. Set store_prompts_in_spend_logs in LiteLLM's proxy"
TEXTS = ("messages", "input", "system", "instructions")
CUTS = {
    "litellm_truncated": "LiteLLM cut a text of it. Raise MAX_STRING_LENGTH_PROMPT_IN_DB",
    "truncated by litellm": "LiteLLM cut it for this logger. Use one that takes large content",
}
UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")


def recognises(row: dict[str, Any]) -> bool:
    return {"call_type", "starttime"} <= row.keys() and "input" not in row


def as_chat(row: dict[str, Any]) -> dict[str, Any]:
    if (kind := str(row["call_type"] or "")) and not any(name in kind for name in CHATS):
        raise ValueError(f"it is no chat, but a call of the type {kind[:40]}")
    request = as_data(row.get("proxy_server_request")) or {}
    request = request.get("body") or request
    if not request.keys() & {"messages", "input"}:
        if not (messages := as_data(row.get("messages"))):
            raise ValueError(NO_MESSAGES)
        prompt = pick(row, "model_parameters.instructions") or pick(row, "response.instructions")
        request = {"input": messages, "instructions": prompt}
    response = as_data(row.get("response"))
    texts = as_text([response, *map(request.get, TEXTS)])
    if cause := next((cause for mark, cause in CUTS.items() if mark in texts), None):
        raise ValueError(cause)
    # Where the caller names no session, LiteLLM draws a UUID for each call.
    session = None if UUID.fullmatch(str(row.get("trace_id"))) else row.get("trace_id")
    error = first_at(row, ERRORS) or ("failed" if row.get("status") == "failure" else None)
    return {
        "request": as_dict(row.get("model_parameters")) | request | {"model": row.get("model")},
        "response": {"error": error} if error else response,
        "time": row["starttime"],
        "subject": first_at(row, USERS),
        "user": None if row.get("user") == ADMIN else row.get("user"),
        "session_id": row.get("session_id") or session,
        "tokens": first_of(row, "total_tokens") or None,
    }
