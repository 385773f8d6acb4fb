"""An agent that is a prompt template, a model and an optional output schema."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import jsonschema

from rsi_pipeline._util.errors import BadReply, Filtered, TooLong
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.placeholders import fill
from rsi_pipeline.core.records import ChatMessage, Trace, Usage
from rsi_pipeline.core.transcripts import as_messages, text_in
from rsi_pipeline.core.turns import reply_as_steps
from rsi_pipeline.models.gateway import Gateway, Messages
from rsi_pipeline.models.limits import own_limit
from rsi_pipeline.models.refusals import REFUSAL
from rsi_pipeline.models.replies import unwrap
from rsi_pipeline.runners.rollout import Ran, conversation, spoken


def answer(
    gateway: Gateway,
    agent: Agent,
    messages: Messages,
    scope: str,
    logged: dict[str, Any] | None = None,
) -> tuple[Ran, ChatMessage]:
    """One call of the agent's model, and its reply. `logged` is as in `Gateway.complete`."""
    schema, first = agent.output_schema, messages[0]
    try:
        reply = gateway.complete(
            "agent",
            deepcopy(messages),  # litellm edits them in place for some providers
            shared=len(text_in(first)) * (first["role"] == "system"),
            schema=schema,
            temperature=agent.config.runner.temperature,
            scope=scope,
            logged=deepcopy(logged),
        )
    except TooLong as error:
        raise BadReply(str(error)) from error
    except Filtered as error:
        if str(error) != REFUSAL:
            raise
        return Ran(error="The model refused to answer."), {}  # this counts against the prompt
    written = reply.tokens_out + reply.discarded
    tokens = reply.tokens_in + written
    # Under production's own limit, a reply that is cut off is what the user would have got.
    is_cut = reply.cut_off and not own_limit(logged or {})
    usage = Usage(
        tokens=tokens, written=written, seconds=reply.seconds, retried=reply.retried, cut=is_cut
    )
    said: ChatMessage = {"role": "assistant", "content": reply.text or None}
    said |= {"tool_calls": reply.calls} if reply.calls else {}
    output, steps = reply_as_steps(said)
    try:
        if is_cut or not (reply.text.strip() or reply.calls):
            raise BadReply(f"the reply was {'cut off' if reply.cut_off else 'empty'}")
        if schema is not None and output:
            output = json.loads(unwrap(output))
            jsonschema.Draft202012Validator(schema).validate(output)
    except (BadReply, ValueError, jsonschema.ValidationError) as error:
        return Ran(error=one_line(f"{type(error).__name__}: {error}"), usage=usage), {}
    return Ran(output=output, steps=steps, tokens=tokens, usage=usage), said


def render(prompt: str, trace: Trace, logged: Mapping[str, str] | None = None) -> Messages:
    """A prompt that takes in the input is the user's message; any other is the system's.

    Raises CallFailed where the trace cannot fill the prompt, so that the rerun is unscored.
    """
    text, takes_input = fill(prompt, trace, logged or {})
    system = [] if takes_input else [{"role": "system", "content": text}]
    turns = as_messages(spoken(conversation(trace, text if takes_input else trace.input)))
    return system + [turn | {"content": as_text(turn["content"])} for turn in turns]
