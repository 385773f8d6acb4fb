"""OpenTelemetry's GenAI conventions: today's attributes, and the older events and flat keys."""

import re
from typing import Any

from rsi_pipeline._util.text import as_data, as_text, first_of, pick
from rsi_pipeline.loop.ingest.values import Json, as_dict, listed, text_or_none, tokens_in, under

MODEL_CALLS = ("chat", "generate_content", "text_completion", "call_llm")  # the last is any-agent's
START_OF_LIST = re.compile(r'\[\s*\{\s*"')
IS_CUT = (
    "the tracer cut a model call's messages, at its limit for a value. "
    "Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
)


def read(values: Json, events: list[tuple[Any, Json]]) -> Json:
    asked, said = [], []
    for name, event in events:
        if role := re.fullmatch(r"gen_ai\.(system|user|assistant|tool)\.message", str(name)):
            asked.append(_from_event(role[1], event))
        elif name == "gen_ai.choice" and event.get("index") in (None, 0, "0"):
            said.append(_from_event("assistant", event))
        else:
            values = event | values
    own = under(values, "gen_ai")
    asked = _messages(own, "input.messages", "prompt", "user") or asked
    said = _messages(own, "output.messages", "completion", "assistant") or said
    if system := own.get("system_instructions"):
        asked = [{"role": "system", "content": as_data(system)}, *asked]
    usage = {name: n for name, n in under(own, "usage").items() if "cache" not in name}
    kind, agent = _kind(own, bool(asked or said)), text_or_none(own.get("agent.name"))
    found = {"kind": kind, "agent": agent, "tokens": tokens_in(usage)}
    if kind == "retrieval":
        query, documents = own.get("retrieval.query.text"), as_data(own.get("retrieval.documents"))
        return found | {"input": query, "output": documents}
    if kind != "tool":
        said = said or (_reply(own.get("output")) if kind == "model" else [])
        texts = (as_data(own.get(f"{side}.messages")) for side in ("input", "output"))
        is_cut = any(isinstance(text, str) and START_OF_LIST.match(text) for text in texts)
        return found | {"asked": asked, "said": said, "doubt": IS_CUT if is_cut else None}
    arguments = first_of(own, "tool.call.arguments", "tool.args")
    result = own.get("tool.call.result", own.get("output"))
    return found | {
        "name": text_or_none(own.get("tool.name")),
        "call_id": text_or_none(own.get("tool.call.id")),
        "input": as_data(pick(asked, "0.content") if arguments is None else arguments),
        "output": as_data(pick(said, "0") if result is None else result),
    }


def _kind(own: Json, has_messages: bool) -> str | None:
    operation = own.get("operation.name")
    if operation == "execute_tool" or (not operation and "tool.name" in own):
        return "tool"
    if operation in MODEL_CALLS or (not operation and has_messages and "request.model" in own):
        return "model"
    if operation:
        return {"retrieval": "retrieval", "embeddings": "aside"}.get(str(operation), "other")
    return "model" if has_messages and "agent.name" not in own else None


def _messages(own: Json, key: str, old_key: str, role: str) -> list[Any]:
    whole = as_data(first_of(own, key, old_key))
    if isinstance(whole, str):
        return [{"role": role, "content": whole}]
    if whole:
        return [item for item in (whole if isinstance(whole, list) else [whole]) if item]
    return [
        {"role": role, "content": None} | flat | {"tool_calls": listed(flat, "tool_calls")}
        for flat in listed(own, old_key)
    ]


def _reply(output: Any) -> list[Any]:
    """As any-agent writes it, in any_agent/callbacks/span_generation/."""
    listed = as_data(output)
    if isinstance(listed, list) and listed and all("tool.name" in as_text(each) for each in listed):
        calls = [{"name": each["tool.name"], "args": each.get("tool.args")} for each in listed]
        return [{"role": "assistant", "tool_calls": calls}]
    return [] if output is None else [{"role": "assistant", "content": output}]


def _from_event(role: str, event: Json) -> Json:
    event = event | as_dict(as_data(event.get("gen_ai.event.content")))
    message = as_data(event.get("message"))
    event |= message if isinstance(message, dict) else {"content": message or event.get("content")}
    content = as_data(event.get("content"))
    return {
        "role": role,
        "content": content if isinstance(content, list) else event.get("content"),
        "tool_calls": event.get("tool_calls"),
        "tool_call_id": event.get("id"),
    }
