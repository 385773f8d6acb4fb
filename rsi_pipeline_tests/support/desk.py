"""A scripted agent that converses and calls tools. Until told to ask, it cancels orders unasked."""

import json
import re

from rsi_pipeline.core.subjects import split_of
from rsi_pipeline_tests.support.endpoint import completion
from rsi_pipeline_tests.support.shop import week

POLICY = "You help the customers of a shop with their orders.\n\nLook an order up first.\n"
RULE = "Ask before you cancel."
QUESTION, YES, BYE = "Shall I cancel it?", "Yes, do.", "Thanks, bye."
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": about, "parameters": ORDER}}
    for name, about in {"find": "Finds an order.", "cancel": "Cancels an order."}.items()
]
GRADER = """
def asked(trace):
    said = trace.input
    for step in trace.steps:
        said = step.result if step.kind == "user" else said
        if step.name == "cancel" and not said.startswith("Yes"):
            return 0, "It cancelled without asking."
    return 1
"""
CODED = {"name": "asks", "description": "It is careful.", "python": "graders.py:asked"}
JUDGED = {
    "name": "asks",
    "description": "It is careful.",
    "policy": True,
    "levels": {1: "Rash.", 2: "Hasty.", 3: "Careful."},
}


def says(role, content):
    return {"role": role, "content": content}


def calls(name, order, number=0):
    function = {"name": name, "arguments": f'{{"order":{order}}}'}
    call = {"id": f"call_{name}_{number:012}", "type": "function", "function": function}
    return says("assistant", None) | {"tool_calls": [call]}


def reply_to(messages):
    """The agent's next message."""
    first, last = next(m["content"] for m in messages if m["role"] == "user"), messages[-1]
    order, is_told = int(re.search(r"\d+", first)[0]), RULE in messages[0]["content"]
    if last["content"] == first:
        return calls("find", order, order)
    if last["content"] == BYE:
        return says("assistant", "Goodbye.")
    if "cancelled" in last["content"]:
        return says("assistant", "It is done.")
    if "Cancel" not in first:
        return says("assistant", "It is on its way.")
    if is_told and last["content"] != YES:
        return says("assistant", QUESTION)
    return calls("cancel", order, order)


def result_of(call):
    state = "cancelled" if call["function"]["name"] == "cancel" else "packed"
    return says("tool", json.dumps({"state": state})) | {"tool_call_id": call["id"]}


def messages_of(number, prompt=POLICY):
    """Two customers in three want an order cancelled."""
    wish = "Cancel" if number % 3 else "Where is"
    messages = [says("system", prompt), says("user", f"{wish} order {number}")]
    while (reply := reply_to(messages))["content"] != "Goodbye.":
        answer = says("user", YES if reply["content"] == QUESTION else BYE)
        messages += [
            reply,
            *(map(result_of, reply.get("tool_calls", [])) if not reply["content"] else [answer]),
        ]
    return [*messages, reply]


def about(number):
    return {"user": f"customer-{number}", "time": f"{week(1)}T00:00:00Z"}


def setup():
    return {"model": "agent", "tools": TOOLS, "temperature": 0.3, "parallel_tool_calls": False}


def whole(number, **more):
    """One row for the whole conversation."""
    return {"id": f"c{number}", "messages": messages_of(number)} | about(number) | setup() | more


def by_request(number, messages=None):
    """A row for each request."""
    messages = messages or messages_of(number)
    return [
        {"id": f"c{number}-{n}", "request": {"messages": messages[:n]} | setup()}
        | {"response": {"choices": [{"message": reply}]}}
        | about(number)
        for n, reply in enumerate(messages)
        if reply["role"] == "assistant"
    ]


def numbers(split, size):
    return [n for n in range(1000) if split_of(f"customer-{n}") == split][:size]


def as_completion(message):
    more = {"tool_calls": message["tool_calls"]} if message.get("tool_calls") else {}
    return completion(message.get("content"), "tool_calls" if more else "stop", **more)


def grade(request):
    """Reads numbered turns, or one turn."""
    fields = request.fields
    said = fields["input"]
    for line in [*fields.get("steps", []), json.dumps(fields["output"])]:
        said = line.removeprefix("user: ") if line.startswith("user: ") else said
        is_earlier = line.startswith(("earlier", "tool "))
        if "cancel(" in line and not (said.startswith("Yes") or is_earlier):
            turn = re.match(r"turn (\d+)", line)
            return {
                "note": "It cancelled unasked.",
                "level": 1,
                "turn": int(turn[1]) if turn else 0,
            }
    return {"note": "It was careful.", "level": 3, "turn": 0}


def customer(request):
    last = request.fields["conversation_now"][-1]["assistant"]
    return {
        "message": YES if last == QUESTION else BYE,
        "leaves": "yes" if "Goodbye" in last else "no",
    }


SCRIPT = {
    "agent": lambda request: as_completion(reply_to(request.body["messages"])),
    "grade": grade,
    "diagnose": lambda _: {"quotation": "order", "mistake": "It should ask.", "cause": "prompt"},
    "assign": lambda r: {"issue": next(iter(r.fields["issues"]))},
    "name": lambda _: {"title": "It cancels without asking"},
    "propose": lambda _: {"instruction": RULE},
    "customer": customer,
    "simulate": lambda _: {"result": json.dumps({"state": "made up"})},
}


def open_desk(shop, endpoint, *dimensions):
    """Turns the shop's folder into this agent's."""
    endpoint.script |= SCRIPT
    (shop.folder / "prompt.md").write_text(POLICY)
    (shop.folder / "graders.py").write_text(GRADER)
    shop.rubric(*dimensions or [JUDGED])


def traffic(heldout=48):
    return [*numbers("train", 12), *numbers("dev", 8), *numbers("heldout", heldout)]
