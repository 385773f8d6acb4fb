"""The attributes in which frameworks put content, outside of the conventions."""

from typing import Any

from rsi_pipeline._util.text import as_data
from rsi_pipeline.loop.ingest.formats import openinference
from rsi_pipeline.loop.ingest.values import Json, loaded, text_or_none, tokens_in

# Google's ADK, Pydantic AI, OpenLLMetry, Langfuse, MLflow and Vercel's AI SDK.
INPUTS = (
    "gcp.vertex.agent.tool_call_args",
    "gcp.vertex.agent.llm_request",
    "tool_arguments",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "langfuse.trace.input",
    "mlflow.spanInputs",
    "ai.toolCall.args",
    "ai.prompt.messages",
    "ai.prompt",
)
OUTPUTS = (
    "gcp.vertex.agent.tool_response",
    "gcp.vertex.agent.llm_response",
    "tool_response",
    "final_result",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "langfuse.trace.output",
    "mlflow.spanOutputs",
    "ai.toolCall.result",
    "ai.response.text",
    "ai.response.object",
)
MLFLOW_TEXTS = ("mlflow.spanType", "mlflow.traceRequestId")
TYPES = ("traceloop.span.kind", "langfuse.observation.type", "mlflow.spanType")
KINDS = {"generation": "model", "chat_model": "model"}
KINDS |= {kind.lower(): ours for kind, ours in openinference.KINDS.items()}
CALL_IDS = ("ai.toolCall.id", "tool_call_id")
USAGES = ("langfuse.observation.usage_details", "mlflow.chat.tokenUsage")


def decoded(values: Json) -> Json:
    """MLflow writes every attribute as JSON, so a text has quotes around it."""
    if not any(str(values.get(key)).startswith('"') for key in MLFLOW_TEXTS):
        return values
    return {key: loaded(value) for key, value in values.items()}


def read(values: Json) -> Json:
    def first(keys: tuple[str, ...]) -> Any:
        return next((as_data(values[key]) for key in keys if key in values), None)

    kind = KINDS.get(str(first(TYPES)).lower())
    if "ai.toolCall.name" in values or "gcp.vertex.agent.tool_call_args" in values:
        kind = "tool"
    elif "ai.prompt.messages" in values or as_data(values.get("gcp.vertex.agent.llm_request")):
        kind = "model"
    name = first(("ai.toolCall.name", "traceloop.entity.name"))
    return {
        "kind": kind,
        "name": text_or_none(name) if kind == "tool" else None,
        "call_id": text_or_none(first(CALL_IDS)) if kind == "tool" else None,
        "input": first(INPUTS),
        "output": first(OUTPUTS),
        "tokens": tokens_in(first(USAGES)),
    }
