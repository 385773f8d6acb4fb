"""The OpenInference convention."""

from rsi_pipeline._util.text import as_data, first_of
from rsi_pipeline.loop.ingest.values import Json, listed, text_or_none, tokens_in, under

KINDS = {"LLM": "model", "TOOL": "tool", "RETRIEVER": "retrieval"}
KINDS |= dict.fromkeys(["EMBEDDING", "GUARDRAIL", "EVALUATOR"], "aside")


def read(values: Json) -> Json:
    kind = KINDS.get(str(values.get("openinference.span.kind")).upper())
    documents = [item.get("document.content") for item in listed(values, "retrieval.documents")]
    is_tool = kind == "tool"
    return {
        "kind": kind,
        "name": text_or_none(values.get("tool.name")) if is_tool else None,
        "call_id": text_or_none(first_of(values, "tool_call.id", "tool.id")) if is_tool else None,
        "agent": text_or_none(first_of(values, "agent.name", "graph.node.id")),
        "input": as_data(values.get("input.value")),
        "output": documents or as_data(values.get("output.value")),
        "asked": _messages(values, "llm.input_messages"),
        "said": _messages(values, "llm.output_messages"),
        "template": text_or_none(values.get("llm.prompt_template.template")),
        "tokens": tokens_in(under(values, "llm.token_count")),
    }


def _messages(values: Json, prefix: str) -> list[Json]:
    return [_message(under(item, "message")) for item in listed(values, prefix)]


def _message(message: Json) -> Json:
    parts = [under(part, "message_content") for part in listed(message, "contents")]
    calls = [under(call, "tool_call") for call in listed(message, "tool_calls")]
    made = [under(call, "function") | {"id": call.get("id")} for call in calls]
    if name := message.get("function_call_name"):
        made.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    texts = [text for key, text in under(message, "content").items() if key.isdecimal()]
    return {
        "role": message.get("role") or "assistant",
        "content": message.get("content") or parts or texts,
        "name": message.get("name"),
        "tool_call_id": message.get("tool_call_id"),
        "tool_calls": made,
    }
