"""A model plays the customer, or a tool. Neither is shown the rubric or the agent's prompt."""

from typing import Any, Literal

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import as_text, shorten
from rsi_pipeline.core.records import Step, Trace
from rsi_pipeline.core.tool_schemas import logged_in
from rsi_pipeline.core.turns import in_order
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.runners.toolset import Toolset


class Customer(dspy.Signature):
    """You are the customer of `real_conversation`, and are having it again. You want the same
    things, know the same facts, and write in the same language and manner. Answer what the
    assistant says now. State no fact that the customer did not, and agree to nothing that they
    would not. Do not help the assistant, and know nothing that only it said."""

    real_conversation: list[dict[str, Any]] = dspy.InputField()
    conversation_now: list[dict[str, Any]] = dspy.InputField()
    message: str = dspy.OutputField(desc="What the customer writes next.")
    leaves: Literal["yes", "no"] = dspy.OutputField(
        desc="yes if the customer is done or gives up, and awaits no further reply; otherwise no."
    )


class Tool(dspy.Signature):
    """You are a tool of a real system. Give the result of the call, in the tool's usual form. It
    must agree with the data that the recorded calls show, and with the calls made since. If the
    system would refuse the call or find nothing, give that."""

    tool: Any = dspy.InputField()
    form_of_results: Any = dspy.InputField()
    recorded_calls: list[str] = dspy.InputField()
    calls_since: list[str] = dspy.InputField()
    arguments: Any = dspy.InputField()
    result: str = dspy.OutputField(desc="The result alone, as the tool would write it.")


def customers_reply(gateway: Gateway, trace: Trace, steps: list[Step], scope: str) -> str | None:
    """None if they leave. They see no tool call, as the real one did not."""

    def words(own: list[Step]) -> list[dict[str, Any]]:
        said = [*trace.history, Step(kind="user", result=trace.input), *own]
        names = {"user": "customer", "assistant": "assistant"}
        return [{names[step.kind]: step.result} for step in said if step.kind in names]

    shown = {"real_conversation": words(in_order(trace)), "conversation_now": words(steps)}
    found = _ask(gateway, Customer, shown, scope=scope, shared=["real_conversation"])
    return None if found["leaves"] == "yes" else found["message"].strip() or None


def tools_result(
    gateway: Gateway, tools: Toolset, trace: Trace, made: list[Step], call: Step
) -> str:
    """Both sides of a test get the same result for the same calls."""
    recorded = [step for step in trace.history + trace.steps if step.kind == "tool"]
    room = gateway.view("l2") // max(len(recorded) + len(made), 1)

    def lines(calls: list[Step]) -> list[str]:
        told = (
            f"{c.name}({as_text(c.arguments)}) -> {c.error or as_text(c.result)}" for c in calls
        )
        return [shorten(line, room) for line in told]

    shown = {
        "tool": (tools.known | logged_in([trace])).get(call.name, call.name),
        "form_of_results": tools.results.get(call.name),
        "recorded_calls": lines(recorded),
        "calls_since": lines(made),
        "arguments": call.arguments or {},
    }
    return str(_ask(gateway, Tool, shown)["result"])


def _ask(gateway: Gateway, task: Any, shown: dict[str, Any], **call: Any) -> dict[str, Any]:
    try:
        return ask(gateway, "l2", task, shown, **call)
    except BadReply as error:  # which would count against the agent
        raise CallFailed(f"the simulation failed: {error}") from None
