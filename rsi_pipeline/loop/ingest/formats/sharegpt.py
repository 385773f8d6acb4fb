"""ShareGPT's conversations, with tools as LLaMA-Factory (data/README.md) or Hermes writes them."""

import re
from typing import Any

from rsi_pipeline._util.text import as_data, first_of, one_line, pick
from rsi_pipeline.loop.ingest.chats.messages import ROLES
from rsi_pipeline.loop.ingest.values import Json, objects

NAME = "ShareGPT"
SPEAKERS = ROLES | dict.fromkeys(["gpt", "chatgpt", "bing", "bard"], "assistant")
SPEAKERS |= dict.fromkeys(["observation", "function_response", "tool_response"], "tool")
CALLERS = ("function_call", "tool_call")
CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)


def recognises(row: Json) -> bool:
    first = pick(row, "conversations.0")
    is_turn = isinstance(first, dict) and bool(first.keys() & {"from", "role"})
    return is_turn and not row.keys() & {"input", "messages"}


def as_chat(row: Json) -> Json:
    turns = objects(row["conversations"]) + [row.get("chosen")] * bool(pick(row, "chosen.value"))
    return {"messages": [message for turn in turns for message in _messages(turn)]}


def _messages(turn: Any) -> list[Json]:
    speaker, value = str(first_of(turn, "from", "role")).lower(), first_of(turn, "value", "content")
    if speaker in CALLERS:
        return [{"role": "assistant", "content": None, "tool_calls": _calls(value)}]
    if not (role := SPEAKERS.get(speaker)):
        raise ValueError(f"one of its turns is from '{one_line(speaker, 40)}', an unknown speaker")
    text = value if isinstance(value, str) else ""
    if role == "assistant" and (tagged := CALL.findall(text)):
        calls = [call for each in tagged for call in _calls(each)]
        return [{"role": role, "content": CALL.sub("", text).strip(), "tool_calls": calls}]
    if role in ("tool", "user") and text.lstrip().startswith("<tool_response>"):
        return [{"role": "tool", "content": each.strip()} for each in RESULT.findall(text)]
    return [turn | {"role": role, "content": value}]


def _calls(value: Any) -> list[Any]:
    calls = as_data(value)
    if not isinstance(calls, dict | list):
        raise ValueError("one of its tool calls is not JSON")
    return calls if isinstance(calls, list) else [calls]
