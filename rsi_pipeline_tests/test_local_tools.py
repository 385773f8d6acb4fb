"""The local model's tool calls, as text and as messages."""

import json

import jsonschema
import pytest

from rsi_pipeline.models import local_tools as tools

CITY = {"type": "object", "properties": {"city": {"$ref": "#/$defs/City"}}, "required": ["city"]}
FIND = {"name": "find", "parameters": CITY | {"$defs": {"City": {"type": "string"}}}}
REQUEST = {"tools": [{"type": "function", "function": f} for f in (FIND, {"name": "stop"})]}
CALL = '<tool_call>\n{"name": "find", "arguments": {"city": "Köln"}}\n</tool_call>'


def test_a_call_that_the_model_wrote_is_shown_to_it_again_as_it_was():
    message = tools.message_of(f"One moment.\n{CALL}", REQUEST)
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"city": "Köln"}
    asked = {"role": "user", "content": [{"type": "text", "text": "Hello."}]}
    messages = [{"role": "developer", "content": "Help."}, asked, message]
    messages.append({"role": "tool", "content": "None."})
    system, *turns = (t["content"] for t in tools.turns_of(REQUEST | {"messages": messages}))
    assert system.startswith("Help.") and '{"name": "stop"}' in system
    assert turns == ["Hello.", f"One moment.\n{CALL}", "<tool_response>\nNone.\n</tool_response>"]


@pytest.mark.parametrize("text", [CALL[:30], CALL.replace("find", "buy"), "<tool_call>[]"])
def test_a_call_that_is_malformed_or_unknown_is_no_message(text):
    assert tools.message_of(text, REQUEST) is None


def test_tool_choice_limits_what_may_be_called():
    named = REQUEST | {"tool_choice": {"type": "function", "function": {"name": "find"}}}
    fits = jsonschema.Draft202012Validator(tools.schema_of_a_call(named)).is_valid
    assert fits({"name": "find", "arguments": {"city": "Köln"}})
    assert not fits({"name": "find", "arguments": {"city": 1}})
    assert not fits({"name": "stop", "arguments": {}})
    assert (tools.must_call(named), tools.must_call(REQUEST)) == (True, False)
    assert tools.message_of(CALL, REQUEST | {"tool_choice": "none"})["content"] == CALL


def test_only_talk_after_the_calls_may_be_cut_off():
    assert tools.has_ended_its_calls(f"{CALL}\nI found")
    assert not any(map(tools.has_ended_its_calls, ["I found", CALL, f"{CALL}\n{CALL[:20]}"]))
