"""A trace keeps its requests as they were sent, and the store keeps what repeats once."""

import json

import pytest

from rsi_pipeline.core.turns import Turns
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.ops import erasure
from rsi_pipeline.store import tables
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.chats import read
from rsi_pipeline_tests.support.desk import ORDER, TOOLS, says
from rsi_pipeline_tests.support.shop import week


def requests_of(*traces):
    return [
        {"messages": t.transcript.sent(request), "model": setup.model, "tools": setup.tools}
        | setup.parameters
        for t in traces
        for request in t.transcript.requests
        for setup in [t.transcript.setups[request.setup]]
    ]


def imported(shop):
    with shop.session() as session:
        assert not import_traces(session.agent, session.store)
        found = session.store.traces.by_id(list(session.store.traces.ids()))
        return [found[name] for name in sorted(found)]


def stored_text(shop):
    with shop.session() as session:
        read_all = session.store.database.read
        return json.dumps(
            [[r.body for r in read_all(t.select())] for t in (tables.traces, tables.pieces)]
        )


@pytest.mark.parametrize("rows", [[desk.whole(1)], desk.by_request(1)], ids=["whole", "by request"])
def test_each_request_comes_back_from_the_store_as_it_was_sent(shop, each_store, rows):
    shop.log(rows)
    assert requests_of(*imported(shop)) == [row["request"] for row in desk.by_request(1)]


def test_the_requests_of_a_loop_keep_their_own_prompts_and_parameters(tmp_path):
    rows = desk.by_request(1)[:3]
    for n, row in enumerate(rows):
        _, *rest = row["request"]["messages"]
        row["request"] |= {"messages": [says("system", f"It is {n}:00."), *rest], "top_p": n / 4}
    (trace,), _ = read(tmp_path, *rows)
    assert requests_of(trace) == [row["request"] for row in rows]
    assert len(trace.transcript.messages) == 3 + 6


def test_no_key_or_address_of_a_logged_request_is_kept(tmp_path):
    (trace,), _ = read(tmp_path, desk.whole(1, api_key="k", api_base="http://127.0.0.1:9", n=5))
    assert trace.transcript.setups[0].parameters.keys() == {"temperature", "parallel_tool_calls"}


FIND = {"name": "find", "description": "Finds an order."}
SHOUTED = {"type": "OBJECT", "properties": {"order": {"type": "INTEGER"}}, "required": ["order"]}
USE = {"type": "tool_use", "id": "a", "name": "find", "input": {"order": 1}}
DIALECTS = {
    "anthropic": {
        "request": {
            "system": "Help.",
            "max_tokens": 50,
            "tools": [FIND | {"input_schema": ORDER}],
            "tool_choice": {"type": "any"},
            "messages": [
                says("user", "Hi"),
                says("assistant", [USE]),
                says("user", [{"type": "tool_result", "tool_use_id": "a", "content": "packed"}]),
            ],
        },
        "response": {"role": "assistant", "content": [{"type": "text", "text": "Packed."}]},
    },
    "responses": {
        "request": {
            "instructions": "Help.",
            "max_output_tokens": 50,
            "tools": [FIND | {"type": "function", "parameters": ORDER}],
            "tool_choice": "required",
            "input": [
                says("user", "Hi"),
                {
                    "type": "function_call",
                    "call_id": "a",
                    "name": "find",
                    "arguments": '{"order":1}',
                },
                {"type": "function_call_output", "call_id": "a", "output": "packed"},
            ],
        },
        "response": {"output": [says("assistant", [{"type": "output_text", "text": "Packed."}])]},
    },
    "gemini": {
        "request": {
            "systemInstruction": {"parts": [{"text": "Help."}]},
            "generationConfig": {"maxOutputTokens": 50},
            "tools": [{"functionDeclarations": [FIND | {"parameters": SHOUTED}]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
            "contents": [
                {"role": "user", "parts": [{"text": "Hi"}]},
                {
                    "role": "model",
                    "parts": [{"functionCall": {"name": "find", "args": {"order": 1}}}],
                },
                {"parts": [{"functionResponse": {"name": "find", "response": "packed"}}]},
            ],
        },
        "response": {"candidates": [{"content": {"parts": [{"text": "Packed."}]}}]},
    },
}


@pytest.mark.parametrize("name", DIALECTS)
def test_another_providers_request_becomes_a_chat_completion(tmp_path, name):
    (trace,), _ = read(tmp_path, DIALECTS[name])
    _, second = requests_of(trace)
    system, user, calling, result = second.pop("messages")
    assert second == {"model": "", "tools": TOOLS[:1], "max_tokens": 50, "tool_choice": "required"}
    assert (system, user) == (says("system", "Help."), says("user", "Hi"))
    (call,) = calling["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"order": 1}
    assert result == says("tool", "packed") | {"tool_call_id": call["id"]}


def test_the_spans_of_a_run_keep_their_requests(tmp_path):
    rows = desk.by_request(1)[:3]
    spans = [
        {"id": f"s{n}", "traceId": "t", "type": "GENERATION", "level": "DEFAULT", "model": "agent"}
        | {
            "startTime": f"{week(1)}T00:00:0{n}Z",
            "output": row["response"]["choices"][0]["message"],
        }
        | {"input": {key: row["request"][key] for key in ("messages", "tools")}}
        | {"modelParameters": {"temperature": "0.3", "parallel_tool_calls": False}}
        for n, row in enumerate(rows)
    ]
    (trace,), _ = read(tmp_path, *spans)
    assert requests_of(trace) == [row["request"] for row in rows]


def chatter(turns, word="word"):
    talk = [
        says(role, f"{role} {n} {word * 60}")
        for n in range(turns)
        for role in ("user", "assistant")
    ]
    return [says("system", desk.POLICY * 20), *talk]


def test_a_conversations_size_grows_with_its_length(shop):
    sizes = []
    for number, turns in enumerate((20, 40, 80)):
        shop.log(desk.by_request(number, chatter(turns, f"w{number}xy")))
        imported(shop)
        sizes.append(len(stored_text(shop)))
    assert (sizes[2] - sizes[1]) / (sizes[1] - sizes[0]) < 2.1


def test_a_request_is_redacted_like_its_trace(shop):
    messages = desk.messages_of(1)
    messages[1]["content"] += " for ada@example.com"
    messages[2]["tool_calls"][0]["function"]["arguments"] = '{"email": "ada@example.com"}'
    shop.log(desk.by_request(1, messages))
    first, _ = imported(shop)
    assert "example.com" not in stored_text(shop)
    assert first.transcript.messages[1]["content"] == first.input


def test_erasure_takes_a_subjects_requests_and_leaves_what_others_share(shop, each_store):
    shop.log(desk.by_request(1, chatter(4, "secret")) + desk.by_request(2, chatter(4)))
    kept = [trace for trace in imported(shop) if trace.subject == "customer-2"]
    with shop.session() as session:
        erasure.erase(session.store, "customer-1")
    assert ("secret" in stored_text(shop), imported(shop)) == (False, kept)


def test_retention_takes_old_requests(shop, each_store):
    old = [row | {"time": f"{week(9)}T00:00Z"} for row in desk.by_request(1, chatter(4, "secret"))]
    shop.log(old + desk.by_request(2, chatter(4)))
    shop.configure(retention_weeks=4)
    kept = imported(shop)[4:]
    with shop.session() as session:
        erasure.remove_old_text(session.agent, session.store)
    assert ("secret" in stored_text(shop), imported(shop)[4:]) == (False, kept)


def test_a_released_store_gets_its_requests_from_its_files(released):
    def chats():
        with released.shop.session() as session:
            traces = session.store.traces.by_id(list(session.store.traces.ids())).values()
            return {t.id: t for t in traces if str(t.input).startswith("Hello. My parcel")}

    before = chats()
    with released.shop.session() as session:
        import_traces(session.agent, session.store)
    after = chats()
    assert before and not any(trace.transcript for trace in before.values())
    assert {name: trace.but(transcript=None) for name, trace in after.items()} == before
    assert {len(Turns(t)) for t in after.values() if t.transcript} == {1}


def test_the_runs_of_a_conversation_are_one_subject_though_no_row_names_it(tmp_path):
    opening = [says("system", "Help."), says("user", "Hi"), says("assistant", "Hello.")]
    both = [desk.by_request(n, opening + chatter(3, f"w{n}")[1:]) for n in (1, 2)]
    rows = [row | {"user": None} for pair in zip(*both, strict=True) for row in pair]
    subjects = [trace.subject for trace in read(tmp_path, *rows)[0]]
    assert [len(set(subjects[n::2])) for n in (2, 3)] == [1, 1]
    assert set(subjects) == set(subjects[2:]) == {"c1-2", "c2-2"}
