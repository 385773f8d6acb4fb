"""Amazon Bedrock's model invocation logs, from S3 or from CloudWatch.

The fields are those of docs.aws.amazon.com/bedrock/latest/userguide/model-invocation-logging.html.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_data, first_of, pick
from rsi_pipeline.loop.ingest.readers.text_files import whole
from rsi_pipeline.loop.ingest.values import MISSHAPEN, Json, as_dict, tokens_in

NAME = "Bedrock"
COUNTS = {
    "input": "input.inputTokenCount",
    "cache_read_input_tokens": "input.cacheReadInputTokenCount",
    "cache_creation_input_tokens": "input.cacheWriteInputTokenCount",
    "output": "output.outputTokenCount",
}
INPUT_KEYS = {"inputBodyJson", "inputContentType", "inputTokenCount", "inputBodyS3Path"}
# Of the models that take one text and no messages: Llama, Titan and Mistral.
TEXTS = ("generation", "results.0.outputText", "outputText", "outputs.0.text")
NO_BODY = (
    "its {} is not in the log. Bedrock leaves it out if text is not logged, "
    "and keeps one of over 100 KB in S3: keep the folder `data` beside the log's file"
)
BODY = re.compile(r"[0-9a-f-]{36}_(?:in|out)put\.json(?:\.gz)?")


def recognises(row: Json) -> bool:
    return _entry(row) is not None


def is_part(path: Path) -> bool:
    """Whether it is a large body, which is read with its row."""
    return path.parent.name == "data" and bool(BODY.fullmatch(path.name))


def bodies_beside(row: Any, log: Path) -> Json:
    """The row's input or output, where its body is in a file of its own."""
    found = {}
    for side in ("input", "output") if isinstance(row, dict) and "modelId" in row else ():
        name = str(pick(row, f"{side}.{side}BodyS3Path")).rpartition("/")[2]
        if BODY.fullmatch(name) and (file := log.parent / "data" / name).is_file():
            with suppress(BadFile, *MISSHAPEN):  # then the row is set aside, for lack of it
                found[side] = row[side] | {f"{side}BodyJson": json.loads(whole(file))}
    return found


def as_chat(row: Json) -> Json:
    entry = _entry(row) or {}
    request, response = pick(entry, "input.inputBodyJson"), pick(entry, "output.outputBodyJson")
    error = first_of(entry, "errorCode", "errorcode")
    if not request or not (response or error):
        raise ValueError(NO_BODY.format("response" if request else "request"))
    if "messages" not in request:
        request, response = _from_texts(request, response)
    elif message := pick(response, "output.message"):
        response = response | {"output": {"message": {"role": "assistant"} | message}}
    metadata = first_of(entry, "requestMetadata", "requestmetadata") or {}
    return {
        "request": request | {"model": first_of(entry, "modelId", "modelid")},
        "response": response,
        "error": error,
        "time": entry.get("timestamp"),
        "subject": first_of(metadata, "user_id", "userId", "user", "session_id", "sessionId"),
        "tokens": tokens_in({name: pick(entry, path) for name, path in COUNTS.items()}),
    }


def _entry(row: Json) -> Json | None:
    """The log entry: the row itself, or in CloudWatch the text of its message."""
    for place in (row, row.get("message"), row.get("@message")):
        entry = as_dict(as_data(place))
        is_call = "operation" in entry and entry.keys() & {"modelId", "modelid"}
        if is_call and (entry.get("input") is None or INPUT_KEYS & as_dict(entry["input"]).keys()):
            return entry
    return None


def _from_texts(request: Json, response: Any) -> tuple[Json, str]:
    chunks = response if isinstance(response, list) else [response]
    texts = [text for chunk in chunks for path in TEXTS if (text := pick(chunk, path)) is not None]
    if not (question := first_of(request, "prompt", "inputText")) or (response and not texts):
        raise ValueError("it is no call for text, but one for an embedding or an image")
    return {"messages": [{"role": "user", "content": question}]}, "".join(texts)
