"""Logs in which one run is spread over requests, files or events."""

import asyncio
import gzip
import json
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest

from rsi_pipeline.loop.ingest.readers import files
from rsi_pipeline_tests.support import exports, forms, runs
from rsi_pipeline_tests.support.exports import TIME, claude_line
from rsi_pipeline_tests.support.requests import (
    FINAL,
    SAID,
    SYSTEM,
    USER,
    Server,
    calling,
    logged,
    message,
    response,
)
from rsi_pipeline_tests.test_exports import write


def read(tmp_path, rows):
    return files.read_files([write(tmp_path / "log.jsonl", rows)])


def told(traces):
    return [(t.input, [c.name for c in t.tool_calls], t.output) for t in traces]


def test_a_loop_whose_context_is_trimmed_keeps_its_early_calls(tmp_path):
    """The task and the last ten messages are sent."""
    names, turns, rows = ["delete_account"] + ["track"] * 7, [], []
    for n, name in enumerate(names):
        call, result = calling(n, name)
        rows.append(logged([SYSTEM, USER, *turns[-10:]], call))
        turns += [call, result]
    rows.append(logged([SYSTEM, USER, *turns[-10:]], FINAL))
    traces, bad = read(tmp_path, rows)
    assert (told(traces), bad) == ([(USER["content"], names, SAID)], [])


def test_a_handoff_that_removes_tools_is_one_run(tmp_path):
    """The real OpenAI Agents SDK, with its own handoff filter, behind a gateway that logs."""
    import openai
    from agents.extensions.handoff_filters import remove_all_tools

    import agents

    rows, replies = [], iter([calling(1, "refund")[0], calling(2, "transfer_to_desk")[0], FINAL])

    def answer(body):
        made = exports.completion(next(replies)) | {"id": f"c{len(rows)}"}
        rows.append({"request": body, "response": made, "time": TIME})
        return 200, made

    def refund(n: int) -> str:
        return "done"

    async def run(url):
        agents.set_tracing_disabled(True)
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            model = agents.OpenAIChatCompletionsModel("m", client)
            desk = agents.Agent("desk", instructions="You run the desk.", model=model)
            first = agents.Agent(
                "triage",
                instructions="You sort.",
                model=model,
                tools=[agents.function_tool(refund)],
                handoffs=[agents.handoff(desk, input_filter=remove_all_tools)],
            )
            await agents.Runner.run(first, USER["content"])

    with closing(Server(answer)) as model:
        asyncio.run(run(model.url))
    traces, _ = read(tmp_path, rows)
    assert told(traces) == [(USER["content"], ["refund", "transfer_to_desk"], SAID)]


def test_a_codex_subagents_calls_are_steps_of_its_parents_turn(tmp_path):
    def session(meta, turn, question, name, arguments, answer):
        asked = [{"type": "input_text", "text": question}]
        call = {"type": "function_call", "call_id": f"call_{turn}", "name": name}
        lines = [
            ("session_meta", meta),
            ("event_msg", {"type": "task_started", "turn_id": turn}),
            ("response_item", {"type": "message", "role": "user", "content": asked}),
            ("response_item", call | {"arguments": json.dumps(arguments)}),
            ("response_item", {"type": "function_call_output", "call_id": f"call_{turn}"} | done),
            ("response_item", message(answer)),
        ]
        rows = [{"timestamp": TIME, "type": kind, "payload": each} for kind, each in lines]
        write(tmp_path / f"sessions/2026/09/21/rollout-{meta['id']}.jsonl", rows)

    done = {"output": '{"agent_id": "child"}'}
    task = {"message": "Clear the build folder."}
    session({"id": "root", "source": "cli"}, "t1", "Tidy up.", "spawn_agent", task, "Tidied.")
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "root", "depth": 1}}}
    meta = {"id": "child", "session_id": "root", "parent_thread_id": "root", "source": source}
    session(meta, "t2", task["message"], "exec_command", {"cmd": "rm -r a"}, "Cleared.")
    traces, _ = files.read_files(files.files_in(tmp_path / "sessions"))
    assert told(traces) == [("Tidy up.", ["spawn_agent", "exec_command"], "Tidied.")]
    (tmp_path / "sessions/2026/09/21/rollout-child.jsonl").unlink()
    assert "subagent" in files.read_files(files.files_in(tmp_path / "sessions"))[1][0].cause


def test_an_interrupted_claude_code_subagents_calls_are_not_lost(tmp_path):
    stop = "[Request interrupted by user for tool use]"
    start = {"type": "tool_use", "id": "toolu_1", "name": "Agent", "input": {"prompt": "Tidy."}}
    ended = {"type": "tool_result", "tool_use_id": "toolu_1", "content": stop, "is_error": True}
    lines = [
        claude_line("u1", "user", "Tidy up."),
        claude_line("a1", "assistant", [start], "m1"),
        claude_line("r1", "user", [ended], toolUseResult=f"Error: {stop}"),
        claude_line("u2", "user", [{"type": "text", "text": stop}]),
    ]
    harm = {"type": "tool_use", "id": "toolu_2", "name": "Bash", "input": {"command": "rm -r a"}}
    write(tmp_path / "p/s.jsonl", lines)
    own = [
        claude_line("s0", "user", "Tidy.", isSidechain=True),
        claude_line("s1", "assistant", [harm], "m2", isSidechain=True, agentId="a7"),
    ]
    write(tmp_path / "p/s/subagents/agent-a7.jsonl", own)
    traces, bad = files.read_files(files.files_in(tmp_path / "p"))
    assert (told(traces), bad) == ([("Tidy up.", ["Agent", "Bash"], None)], [])
    (tmp_path / "p/s/subagents/agent-a7.jsonl").unlink()
    assert "subagent" in files.read_files([tmp_path / "p/s.jsonl"])[1][0].cause


def test_an_atif_subagent_in_another_file_is_not_passed_over(tmp_path):
    (run,) = exports.atif()
    link = {"session_id": "sub", "trajectory_path": "trajectory.sub.json"}
    run["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = [link]
    traces, bad = read(tmp_path, [run])
    assert (traces, len(bad)) == ([], 1)


def turns_of_responses(**more):
    asked = {"model": "m", "instructions": SYSTEM["content"]} | more
    first = {"request": asked | {"input": "Cancel order 7."}}
    first["response"] = response("resp_1", message("That costs $40. Shall I go on?"))
    second = {"request": asked | {"input": "Yes, go on.", "previous_response_id": "resp_1"}}
    return [first, second | {"response": response("resp_2", message("Order 7 is cancelled."))}]


def test_a_turn_that_continues_a_response_has_its_history_and_subject(tmp_path):
    (first, second), _ = read(tmp_path, turns_of_responses())
    assert (len(second.history), second.subject) == (2, first.subject)


def test_a_turn_whose_earlier_response_is_missing_is_set_aside(tmp_path):
    traces, bad = read(tmp_path, turns_of_responses()[1:])
    assert (traces, len(bad)) == ([], 1)


def test_a_turn_after_an_item_reference_is_its_own_question(tmp_path):
    """Vercel's AI SDK sends an earlier answer as a reference, with OpenAI's default `store`."""
    first, second = turns_of_responses()
    del second["request"]["previous_response_id"]
    second["request"]["input"] = [
        {"role": "user", "content": [{"type": "input_text", "text": "Cancel order 7."}]},
        {"type": "item_reference", "id": "msg_1"},
        {"role": "user", "content": [{"type": "input_text", "text": "Yes, go on."}]},
    ]
    traces, bad = read(tmp_path, [first, second])
    assert (traces[1].input, len(traces[1].history), bad) == ("Yes, go on.", 2, [])


@pytest.mark.parametrize("case", ["safety_identifier", "user_beside_a_session", "vercel"])
def test_one_person_is_one_subject(tmp_path, case):
    if case == "vercel":
        spans = runs.spans()
        spans[0]["attributes"] = {"ai.telemetry.metadata.userId": "pat"}
        rows = [runs.otlp(spans)]
    elif case == "safety_identifier":
        rows = [logged([USER], FINAL, safety_identifier="pat")]
    else:
        rows = [logged([USER], FINAL, user="pat") | {"session_id": "s1"}]
    assert read(tmp_path, rows)[0][0].subject == "pat"


@pytest.mark.parametrize("form", ["completion", "responses", "chunks"])
def test_a_row_has_its_responses_time(tmp_path, form):
    made = {
        "completion": exports.completion(FINAL) | {"created": runs.START},
        "responses": response("resp_1", message(SAID)),
        "chunks": [chunk | {"created": runs.START} for chunk in exports.chunks(FINAL)],
    }[form]
    request = {"model": "m", "input" if form == "responses" else "messages": [USER]}
    (found,), _ = read(tmp_path, [{"request": request, "response": made}])
    assert found.time == datetime.fromtimestamp(runs.START, UTC)


def test_the_events_of_anthropics_stream_helper_give_the_answer_once(tmp_path):
    import anthropic

    begun = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": begun | {"usage": {"input_tokens": 9}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": SAID}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
        | {"usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    asked = {"model": "m", "max_tokens": 99, "messages": [USER]}
    with closing(Server(lambda _: forms.events(*events))) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="none")
        with client.messages.stream(**asked) as stream:
            seen = [event.model_dump(mode="json", warnings=False) for event in stream]
    traces, bad = read(tmp_path, [{"request": asked, "response": seen}])
    assert (traces[0].output, bad) == (SAID, [])


def test_the_events_of_openais_stream_helper_give_the_answer(tmp_path):
    import openai

    asked = {"model": "m", "messages": [USER]}
    with closing(Server(lambda body: forms.chat(body, False))) as model:
        client = openai.OpenAI(base_url=model.url, api_key="none")
        with client.chat.completions.stream(**asked) as stream:
            seen = [event.model_dump(mode="json", warnings=False) for event in stream]
    traces, bad = read(tmp_path, [{"request": asked, "response": seen}])
    assert (traces[0].output, bad) == (SAID, [])


def test_a_reply_that_is_in_the_messages_and_the_response_counts_once(tmp_path):
    """`messages.append(reply)`, and then `log(messages, response)`."""
    call, result = calling(1, "refund")
    rows = [logged([USER, call], call), logged([USER, call, result, FINAL], FINAL)]
    traces, bad = read(tmp_path, rows)
    assert (told(traces), bad) == ([(USER["content"], ["refund"], SAID)], [])


def test_two_users_interleaved_loops_without_ids_stay_apart(tmp_path):
    first, second = exports.gemini()
    rows = [each | {"user": who} for each in (first, second) for who in ("pat", "sam")]
    traces, _ = read(tmp_path, rows)
    assert [(t.subject, len(t.tool_calls), t.tokens) for t in traces] == [
        ("pat", 2, 30),
        ("sam", 2, 30),
    ]


def test_the_calls_that_geminis_sdk_ran_by_itself_are_steps(tmp_path):
    turns = [
        ("user", {"text": USER["content"]}),
        ("model", {"function_call": {"name": "track", "args": {}}}),
        ("user", {"function_response": {"name": "track", "response": {"result": "depot"}}}),
    ]
    reply = {"role": "model", "parts": [{"text": SAID[:6]}, {"text": SAID[6:]}]}
    made = {
        "candidates": [{"content": reply}],
        "automatic_function_calling_history": [{"role": r, "parts": [p]} for r, p in turns],
    }
    traces, _ = read(tmp_path, [{"request": {"contents": USER["content"]}, "response": made}])
    assert told(traces) == [(USER["content"], ["track"], SAID)]


def litellms(asked, said, **more):
    about = {"call_type": "completion", "startTime": TIME, "messages": asked}
    return about | {"response": exports.completion(said)} | more


@pytest.mark.parametrize("order", [1, -1])
def test_a_loop_that_litellm_cut_is_set_aside_from_its_start(tmp_path, order):
    call, result = calling(1, "track")
    result["content"] = "A long... (litellm_truncated skipped 9000 chars) ...result"
    rows = [litellms([USER], call), litellms([USER, call, result], FINAL)]
    traces, bad = read(tmp_path, rows[::order])
    assert (traces, sorted(each.row for each in bad)) == ([], [1, 2])
    assert all("MAX_STRING_LENGTH_PROMPT_IN_DB" in each.cause for each in bad)


def test_messages_that_a_callback_cut_are_not_the_users_input(tmp_path):
    cut = f"{[SYSTEM, USER]}"[:40] + "...truncated by litellm, this logger does not support"
    assert "LiteLLM cut it" in read(tmp_path, [litellms(cut, FINAL)])[1][0].cause


@pytest.mark.parametrize("named", [{"model_parameters": {"user": "pat"}}, {"trace_id": "pat"}])
def test_litellms_sdk_names_the_user_or_the_session(tmp_path, named):
    assert read(tmp_path, [litellms([USER], FINAL, id="c1", **named)])[0][0].subject == "pat"


def test_a_large_body_in_bedrocks_bucket_is_read_with_its_row(tmp_path):
    first, second = exports.bedrock()
    whole, _ = read(tmp_path, [first, second])
    name = f"data/{uuid.UUID(int=7)}_input.json.gz"
    body = json.dumps(second["input"].pop("inputBodyJson"))
    second["input"]["inputBodyS3Path"] = f"s3://logs/01/{name}"
    write(tmp_path / "01/log.json", [first, second])
    (tmp_path / "01/data").mkdir()
    (tmp_path / "01" / name).write_bytes(gzip.compress(body.encode()))
    traces, bad = files.read_files(files.files_in(tmp_path / "01"))
    assert (told(traces), bad) == (told(whole), [])


def test_tries_that_all_fail_are_one_run(tmp_path):
    failed = logged([USER], FINAL) | {"response": {"error": {"message": "429"}}}
    traces, _ = read(tmp_path, [failed | {"id": n} for n in "abc"])
    assert [trace.error for trace in traces] == ["429"]


def test_another_users_request_is_no_retry_of_a_failure(tmp_path):
    failed = logged([USER], FINAL, user="pat") | {"response": {"error": {"message": "429"}}}
    traces, _ = read(tmp_path, [failed, logged([USER], FINAL, user="sam")])
    assert [(trace.subject, trace.error) for trace in traces] == [("pat", "429"), ("sam", None)]
