"""A response that was logged as its stream of chunks, put together again.

From the event types of openai-python, anthropic-sdk-python and python-genai, and of Bedrock's
ConverseStream and Ollama's /api/chat.
"""

import re
from collections.abc import Callable
from typing import Any

from more_itertools import map_reduce

from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.loop.ingest.values import Json

EVENT_STREAM = re.compile(r"\s*(?:data|event):")


def joined(value: Any) -> Any:
    """Anything but a stream comes back as it is."""
    if not (read := _chunks(value)):
        return value
    if pick(read[0], "type") == "chunk":  # OpenAI's helper adds events of its own
        read = [pick(event, "chunk") for event in read if pick(event, "type") == "chunk"]
    chunks = [chunk for chunk in read if isinstance(chunk, dict)]
    if not (join := next(filter(None, map(_joiner, chunks[:3])), None)):
        return value
    if len(chunks) < len(read):
        raise ValueError("a chunk of its streamed response is not whole JSON")
    for chunk in chunks:
        is_exception = any(key.endswith("Exception") for key in chunk)  # Bedrock's
        if chunk.get("error") or chunk.get("type") == "error" or is_exception:
            return join(chunks) | {"error": chunk.get("error") or chunk}
    return join(chunks)


def _chunks(value: Any) -> list[Any]:
    if isinstance(value, list) and value and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if not isinstance(value, str):
        return value if isinstance(value, list) else []
    if EVENT_STREAM.match(value):
        lines = re.findall(r"(?m)^data: ?(.*)", value)
    else:
        lines = value.split("\n") if value.startswith("{") else []
    return [as_data(line) for line in lines if line.strip() not in ("", "[DONE]")]


def _joiner(chunk: Json) -> Callable[[list[Json]], Json] | None:
    kind = str(chunk.get("type"))
    if "choices" in chunk and pick(chunk, "choices.0.delta") is not None:
        return _chat_completion
    if kind.startswith("response."):
        return _response
    if kind in ("message_start", "content_block_start", "content_block_delta"):
        return _anthropic
    if chunk.keys() & {"messageStart", "contentBlockStart", "contentBlockDelta"}:
        return _converse
    if "candidates" in chunk and pick(chunk, "candidates.0.content.parts"):
        return _gemini
    return _ollama if {"message", "done"} <= chunk.keys() else None


def _each(chunks: list[Json], path: str) -> list[Any]:
    return [found for chunk in chunks if (found := pick(chunk, path))]


def _last(chunks: list[Json], path: str) -> Any:
    return next(reversed(_each(chunks, path)), None)


def _first_choice(chunks: list[Json], key: str) -> list[Json]:
    return [each for listed in _each(chunks, key) for each in listed if not each.get("index")]


def _chat_completion(chunks: list[Json]) -> Json:
    deltas = _each(_first_choice(chunks, "choices"), "delta")
    pieces = [piece for listed in _each(deltas, "tool_calls") for piece in listed]
    pieces += [{"function": piece} for piece in _each(deltas, "function_call")]
    calls: list[list[Json]] = []
    growing: dict[Any, list[Json]] = {}
    for piece in pieces:
        index = piece.get("index")
        # Some servers give every call the same index.
        if index not in growing or piece.get("id") not in (None, "", growing[index][0].get("id")):
            growing[index] = []
            calls.append(growing[index])
        growing[index].append(piece)
    made = [
        {"id": call[0].get("id"), "name": _last(call, "function.name")}
        | {"arguments": "".join(_each(call, "function.arguments"))}
        for call in calls
    ]
    text = "".join(_each(deltas, "content") or _each(deltas, "refusal"))
    about = {key: _last(chunks, key) for key in ("usage", "created")}
    return {"role": "assistant", "content": text, "tool_calls": made} | about


def _response(chunks: list[Json]) -> Json:
    """For the Responses API. The last event repeats the whole response, if the stream finished."""
    whole = _last(chunks, "response") or {}
    done = [c["item"] for c in chunks if c.get("type") == "response.output_item.done"]
    deltas = [c for c in chunks if c.get("type") == "response.output_text.delta"]
    if not (output := whole.get("output") or done) and deltas:
        output = [{"role": "assistant", "content": "".join(_each(deltas, "delta"))}]
    return whole | {"output": output}


def _anthropic(chunks: list[Json]) -> Json:
    of_blocks = (chunk for chunk in chunks if str(chunk.get("type")).startswith("content_block"))
    content = []
    for events in map_reduce(of_blocks, lambda chunk: chunk.get("index")).values():
        block = dict(events[0].get("content_block") or {"type": "text"})
        if block.get("type") == "text":
            block["text"] = (block.get("text") or "") + "".join(_each(events, "delta.text"))
            block["citations"] = _each(events, "delta.citation")
        elif arguments := "".join(_each(events, "delta.partial_json")):
            block["input"] = arguments
        content.append(block)
    counts = [*_each(chunks, "message.usage"), *_each(chunks, "usage")]  # each is a running total
    usage = {name: n for each in counts for name, n in each.items() if n}
    return {"role": "assistant", "content": content, "usage": usage}


def _converse(chunks: list[Json]) -> Json:
    of_blocks = (first_of(chunk, "contentBlockStart", "contentBlockDelta") for chunk in chunks)
    blocks = map_reduce(filter(None, of_blocks), lambda event: event.get("contentBlockIndex"))
    content = [
        {"toolUse": call | {"input": "".join(_each(events, "delta.toolUse.input"))}}
        if (call := _last(events, "start.toolUse"))
        else {"text": "".join(_each(events, "delta.text"))}
        for events in blocks.values()
    ]
    return {"role": "assistant", "content": content, "usage": _last(chunks, "metadata.usage")}


def _gemini(chunks: list[Json]) -> Json:
    candidates = _first_choice(chunks, "candidates")
    parts: list[Json] = []
    for part in (part for listed in _each(candidates, "content.parts") for part in listed):
        if part.get("thought"):
            continue
        if part.get("text") and parts and parts[-1].get("text"):
            part = {"text": parts.pop()["text"] + part["text"]}
        parts.append(part)
    about = {key: value for each in candidates for key, value in each.items() if value}
    usage = _last(chunks, "usageMetadata") or _last(chunks, "usage_metadata")
    ran = {key: value for key, value in chunks[-1].items() if key.startswith("automatic")}
    whole = about | {"content": {"role": "model", "parts": parts}}
    return ran | {"candidates": [whole], "usage": usage}


def _ollama(chunks: list[Json]) -> Json:
    calls = [call for listed in _each(chunks, "message.tool_calls") for call in listed]
    text = "".join(_each(chunks, "message.content"))
    return chunks[-1] | {"message": {"role": "assistant", "content": text, "tool_calls": calls}}
