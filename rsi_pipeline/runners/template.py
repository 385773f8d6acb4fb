"""An agent that is a prompt template, a model and an optional output schema."""

import json
from collections.abc import Mapping

import jsonschema

from rsi_pipeline._util.errors import BadReply, Filtered, TooLong
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.placeholders import fill
from rsi_pipeline.core.records import Trace, Usage
from rsi_pipeline.models.gateway import Gateway, Messages
from rsi_pipeline.models.refusals import REFUSAL
from rsi_pipeline.models.replies import unwrap
from rsi_pipeline.runners.rollout import Ran, as_messages, conversation, spoken


def answer(gateway: Gateway, agent: Agent, messages: Messages, scope: str) -> Ran:
    schema = agent.output_schema
    try:
        reply = gateway.complete(
            "agent",
            messages,
            shared=len(messages[0]["content"]) * (messages[0]["role"] == "system"),
            schema=schema,
            temperature=agent.config.runner.temperature,
            scope=scope,
        )
    except TooLong as error:
        raise BadReply(str(error)) from error
    except Filtered as error:
        if str(error) != REFUSAL:
            raise
        return Ran(error="The model refused to answer.")  # this counts against the prompt
    written, output = reply.tokens_out + reply.discarded, reply.text
    tokens = reply.tokens_in + written
    usage = Usage(
        tokens=tokens,
        written=written,
        seconds=reply.seconds,
        retried=reply.retried,
        cut=reply.cut_off,
    )
    try:
        if reply.cut_off or not output.strip():
            raise BadReply(f"the reply was {'cut off' if reply.cut_off else 'empty'}")
        if schema is not None:
            output = json.loads(unwrap(output))
            jsonschema.Draft202012Validator(schema).validate(output)
    except (BadReply, ValueError, jsonschema.ValidationError) as error:
        return Ran(error=one_line(f"{type(error).__name__}: {error}"), usage=usage)
    return Ran(output=output, tokens=tokens, usage=usage)


def render(prompt: str, trace: Trace, logged: Mapping[str, str] | None = None) -> Messages:
    """A prompt that takes in the input is the user's message; any other is the system's.

    Raises CallFailed where the trace cannot fill the prompt, so that the rerun is unscored.
    """
    text, takes_input = fill(prompt, trace, logged or {})
    system = [] if takes_input else [{"role": "system", "content": text}]
    turns = as_messages(spoken(conversation(trace, text if takes_input else trace.input)))
    return system + [turn | {"content": as_text(turn["content"])} for turn in turns]
