"""Each call counts once, no answer is invented, and what is unsure is set aside."""

import json
import re
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline._util.text import as_text
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.ingest import formats
from rsi_pipeline.loop.ingest.readers import files
from rsi_pipeline.ops import erasure
from rsi_pipeline_tests.support import exports, runs
from rsi_pipeline_tests.support.exports import EXPORTS, claude_line
from rsi_pipeline_tests.support.runs import ANSWER, ASKED, CALLS, PROMPT, QUESTION
from rsi_pipeline_tests.test_formats import ODD, places
from rsi_pipeline_tests.test_rereading import as_the_first_release_left_it, imported

SAMPLES = [(name, make) for name, makers in EXPORTS.items() for make in makers]
LOOPS = [exports.gateway, exports.streamed, exports.bedrock, exports.gemini, exports.litellm]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def read(tmp_path):
    return lambda rows: files.read_files([write(tmp_path / "a.jsonl", rows)])


@pytest.fixture
def one(read):
    def only_trace(rows):
        (trace,), bad_rows = read(rows)
        assert bad_rows == []
        return trace

    return only_trace


@pytest.fixture
def cause(read):
    def why_set_aside(rows):
        traces, (bad,) = read(rows)
        assert traces == []
        return bad.cause

    return why_set_aside


def calls(trace):
    return [(call.name, call.arguments) for call in trace.tool_calls]


def assert_is_the_run(trace):
    assert (trace.input, trace.output, trace.error) == (QUESTION, ANSWER, None)
    assert [(s.name, s.arguments) for s in trace.steps] == [("weather", a) for _, a, _ in CALLS]
    assert all(r in as_text(s.result) for s, (*_, r) in zip(trace.steps, CALLS, strict=True))


@pytest.mark.parametrize(("name", "make"), SAMPLES)
def test_every_format_gives_the_same_run(one, name, make):
    assert_is_the_run(trace := one(make()))
    assert trace.prompt == (None if name in ("Claude Code", "Codex") else PROMPT)
    if name != "ShareGPT":
        assert (trace.subject, trace.time.timestamp(), trace.tokens) == ("pat", runs.START, 30)


def test_the_table_of_formats_lists_those_that_are_tested():
    page = (Path(__file__).parents[1] / "docs/traces.md").read_text()
    table = page.partition("| Format |")[2].partition("\n\n")[0]
    listed = re.findall(r"(?m)^\| \[?([\w ]+)", table)
    assert [name.strip() for name in listed] == [*EXPORTS, "Plain rows"]
    assert {each.NAME for each in formats.SPANS + formats.CHATS + formats.SESSIONS} <= {*EXPORTS}


@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False), st.lists(ODD, min_size=2))
def test_a_damaged_log_gives_traces_or_causes(tmp_path_factory, sample, rng, values):
    rows = json.loads(json.dumps(sample[1]()))
    for value in values:
        holder, key = rng.choice(list(places(rows)))
        holder[key] = json.loads(json.dumps(value))
    _, bad_rows = files.read_files([write(tmp_path_factory.mktemp("log") / "a.jsonl", rows)])
    assert all(bad.cause for bad in bad_rows)


@pytest.mark.parametrize("make", LOOPS)
def test_a_loop_is_one_trace_newest_first_and_across_files(tmp_path, one, make):
    assert_is_the_run(one(make()[::-1]))
    paths = [write(tmp_path / f"{n}.jsonl", [row]) for n, row in enumerate(make())]
    for order in permutations(paths):
        (trace,), _ = files.read_files(list(order))
        assert_is_the_run(trace)


@pytest.mark.parametrize("make", LOOPS)
def test_a_run_that_ends_on_a_call_has_no_answer_until_its_next_row_comes(shop, make):
    first, second = make()
    write(shop.folder / "traces/log.jsonl", [first])
    (trace,) = imported(shop)
    assert (trace.output, len(trace.tool_calls)) == (None, 2)
    write(shop.folder / "traces/next.jsonl", [second])
    (trace,) = imported(shop)
    assert_is_the_run(trace)
    assert trace.tokens == 30


def test_words_on_the_way_to_a_call_are_no_answer(one):
    said = runs.CALLING | {"content": "Let me look."}
    for row in ({"messages": [*ASKED, said]}, {"request": {"messages": ASKED}, "response": said}):
        assert (one([row]).output, len(one([row]).tool_calls)) == (None, 2)


def test_two_users_loops_with_the_same_ids_stay_apart(read):
    ours, theirs = exports.gateway(), json.loads(json.dumps(exports.gateway()).replace("pat", "jo"))
    traces, _ = read([ours[0], theirs[0], ours[1]])
    assert {t.subject: (t.output, t.tokens) for t in traces} == {
        "pat": (ANSWER, 30),
        "jo": (None, 15),
    }


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_call_that_two_layers_record_is_one(one, is_inside):
    layer = [
        span | {"id": f"{n + 9:016x}", "parent": span["id" if is_inside else "parent"]}
        for n, span in enumerate(runs.spans(runs.openinference)[1:])
    ]
    layer = [span | {"name": "sdk"} for span in layer]
    assert_is_the_run(trace := one([runs.otlp(runs.spans() + layer)]))
    assert trace.tokens == 30


def test_the_same_call_made_twice_is_two(one):
    (call, _), (result, _) = runs.CALLING["tool_calls"], runs.RESULTS
    again = [{"role": "assistant", "tool_calls": [call]}, result]
    assert len(one([{"messages": [*ASKED, *again, *again, runs.FINAL]}]).tool_calls) == 2


HOSTED = ["web_search", "file_search", "code_interpreter", "image_generation", "a_newer"]


def test_every_kind_of_hosted_call_is_a_step(one):
    items = [{"type": f"{name}_call", "id": name, "status": "completed"} for name in HOSTED]
    items += [{"type": "mcp_call", "id": "m", "name": "drop", "arguments": "{}", "output": "gone"}]
    items += [{"type": "mcp_list_tools", "id": "l", "tools": [{"name": "drop"}]}]
    response = {"output": items + exports.response_items()[2]}
    trace = one([{"request": {"model": "m", "input": QUESTION}, "response": response}])
    assert ([name for name, _ in calls(trace)], trace.output) == ([*HOSTED, "drop"], ANSWER)


def test_a_search_within_a_reply_is_a_step_and_cited_words_are_one_sentence(one):
    content = [
        {"type": "text", "text": "I will search."},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "Oslo"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Snow"}]},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "cold.", "citations": [{"title": "Snow"}]},
    ]
    said = {"role": "assistant", "content": content}
    trace = one([{"request": {"messages": ASKED}, "response": said}])
    assert (trace.output, calls(trace)) == ("It is cold.", [("web_search", {"query": "Oslo"})])
    assert "Snow" in trace.tool_calls[0].result


WORDS = ["Oslo is ", "cold."]
STREAMS = {
    "Chat Completions": [{"choices": [{"delta": {"content": w}}]} for w in WORDS],
    "Responses": [{"type": "response.output_text.delta", "delta": w} for w in WORDS],
    "Messages": [{"type": "content_block_delta", "index": 0, "delta": {"text": w}} for w in WORDS],
    "Converse": [{"contentBlockDelta": {"delta": {"text": w}}} for w in WORDS],
    "Gemini": [{"candidates": [{"content": {"parts": [{"text": w}]}}]} for w in WORDS],
    "Ollama": [{"message": {"role": "assistant", "content": w}, "done": False} for w in WORDS],
}


@pytest.mark.parametrize("form", [list, exports.event_stream])
@pytest.mark.parametrize("provider", STREAMS)
def test_each_providers_chunks_are_joined_and_an_error_among_them_is_kept(one, provider, form):
    row = {"request": {"messages": ASKED}, "response": form(STREAMS[provider])}
    assert one([row]).output == "Oslo is cold."
    broken = one([row | {"response": form([*STREAMS[provider], {"error": {"message": "Busy"}}])}])
    assert (broken.output, broken.error) == (None, "Busy")


def span_of(attributes, **more):
    return runs.spans()[1] | {"attributes": attributes} | more


def test_retrievals_and_server_tools_are_read_as_the_conventions_define_them(one):
    parts = [
        {"type": "server_tool_call", "id": "s", "name": "search", "server_tool_call": {"q": "x"}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"n": 1}},
        {"type": "text", "content": ANSWER},
    ]
    said = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "Oslo"}
    found["gen_ai.retrieval.documents"] = '[{"id": "snow"}]'
    spans = [
        span_of(found, id="a"),
        runs.spans()[4] | {"attributes": runs.genai(ASKED, runs.FINAL)[0] | said},
    ]
    trace = one([runs.otlp(spans)])
    assert (trace.output, calls(trace)) == (ANSWER, [("search", {"q": "x"})])
    assert (trace.steps[0].arguments, trace.steps[0].result) == ("Oslo", [{"id": "snow"}])


def test_an_agents_span_has_the_answer_where_no_model_call_is_logged(one):
    attributes = runs.genai(ASKED, runs.FINAL)[0] | {"gen_ai.operation.name": "invoke_agent"}
    root, _, tool, *_ = runs.spans()
    trace = one([runs.otlp([root | {"attributes": attributes}, tool])])
    assert (trace.input, trace.output, len(trace.tool_calls)) == (QUESTION, ANSWER, 1)


def test_a_pause_for_approval_is_no_failure(one):
    root, asking, tool, *_ = runs.spans()
    paused = {"failed": True, "events": [("exception", {"exception.type": "GraphInterrupt"})]}
    trace = one([runs.otlp([root | paused, asking, tool | paused])])
    assert (trace.error, [call.error for call in trace.tool_calls]) == (None, [None, None])


def test_messages_under_input_and_output_are_a_chat(one):
    said = [runs.CALLING, *runs.RESULTS, runs.FINAL]
    for given_, made in ((ASKED, said), ({"messages": ASKED}, {"messages": ASKED + said})):
        assert_is_the_run(one([{"input": given_, "output": made}]))


@pytest.mark.parametrize("key", ["system", "system_prompt", "systemPrompt"])
def test_a_prompt_may_stand_beside_the_messages(one, key):
    assert one([{key: PROMPT, "messages": [ASKED[1], runs.FINAL]}]).prompt == PROMPT


@pytest.mark.parametrize("kind", ["Tool Call", "action", "tool_use", None])
def test_a_step_with_arguments_is_a_call_whatever_its_kind(one, kind):
    steps = [{"kind": kind, "name": "drop", "arguments": {"id": 3}}]
    assert calls(one([{"input": "Hi", "output": "Done", "steps": steps}])) == [("drop", {"id": 3})]


@pytest.mark.parametrize("cell", ["2,500", "2.500", "2 500", "2'500", "2500.0"])
def test_a_count_of_tokens_may_be_grouped(one, cell):
    assert one([{"input": "Hi", "output": "Done", "tokens": cell}]).tokens == 2500


def test_half_an_emoji_loses_no_trace(one):
    assert one([{"input": "Hi", "output": "Packed \ud83d"}]).output.startswith("Packed")


def test_a_subagents_calls_are_its_sessions_and_its_words_are_not(tmp_path, cause):
    lines = exports.claude_code()
    lines[5]["toolUseResult"] = {"agentId": "7", "totalToolUseCount": 1}
    assert "subagent" in cause(lines)
    blocks = [{"type": "text", "text": "Gone."}, {"type": "tool_use", "id": "d", "name": "drop"}]
    own = [claude_line("s1", "assistant", blocks, "m3", isSidechain=True)]
    write(tmp_path / "a/subagents/agent-7.jsonl", own)
    (trace,), bad_rows = files.read_files(files.files_in(tmp_path))
    assert (trace.output, trace.tool_calls[-1].name, bad_rows) == (ANSWER, "drop", [])
    assert "Gone." not in trace.model_dump_json()


@pytest.mark.parametrize("make", [exports.claude_code, exports.codex])
def test_a_session_that_goes_on_revises_its_last_turn(shop, make):
    write(shop.folder / "traces/log.jsonl", make()[:5])
    assert [trace.output for trace in imported(shop)] == [None]
    write(shop.folder / "traces/log.jsonl", make())
    assert [trace.output for trace in imported(shop)] == [ANSWER]


def test_each_turn_of_a_session_is_a_trace_with_the_earlier_ones_for_history(read):
    thanks = [claude_line("u2", "user", "Thanks!"), claude_line("a4", "assistant", "Sure.", "m3")]
    (_, trace), _ = read(exports.claude_code() + thanks)
    assert (trace.input, trace.output, trace.steps) == ("Thanks!", "Sure.", [])
    assert [turn.result for turn in trace.history] == [QUESTION, ANSWER]


def _over_the_limit():
    export = runs.otlp(runs.spans(runs.genai_flat))
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][-1]["droppedAttributesCount"] = 3
    return [export]


def _hidden():
    attributes, _ = runs.openinference(ASKED, runs.FINAL | {"content": "__REDACTED__"})
    return [runs.otlp([span_of(attributes | {"output.value": "__REDACTED__"})])]


UNSURE = {
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": _over_the_limit(),
    "OPENINFERENCE_HIDE_": _hidden(),
    "may be a tool call": [{"input": "Hi", "output": "Ok", "steps": [{"kind": "x", "name": "y"}]}],
    "no whole number": [{"input": "Hi", "output": "Ok", "tokens": "1.000"}],
    "an earlier response": exports.stateful_responses()[1:],
    "not whole JSON": [
        exports.streamed()[1] | {"response": exports.streamed()[1]["response"][:99]}
    ],
    "in S3": [exports.bedrock()[1] | {"output": {"outputBodyS3Path": "s3://logs/1"}}],
    "store_prompts_in_spend_logs": [exports.litellm()[1] | {"messages": "{}"}],
    "no known form": [{"request": {"messages": ASKED}, "response": {"words": ANSWER}}],
    "has no message": [*exports.claude_code(), {"type": "assistant", "uuid": "last"}],
    "does not print what the user asked": [{"type": "thread.started"}],
}


@pytest.mark.parametrize("reason", UNSURE)
def test_what_is_unsure_is_set_aside_with_the_reason(cause, reason):
    assert reason in cause(UNSURE[reason])


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_inspect_and_check_count_what_was_set_aside_by_cause(shop, rsi, command):
    rows = [*exports.gateway(), *UNSURE["in S3"], *UNSURE["no whole number"] * 7]
    path = write(shop.folder / "traces/log.jsonl", rows)
    summary = rsi(command, path if command == "inspect" else shop.folder).err.partition("by cause")
    assert "8 rows set aside" in summary[0]
    assert re.search(r"7 +its count of tokens.*\n +1 +its response is not in the log", summary[2])


@pytest.fixture
def pieces(shop):
    """The spans of a run, which the first release stored as a trace each."""
    rows = [row | {"id": row["span_id"]} for row in exports.braintrust()[:5]]
    write(shop.folder / "traces/log.jsonl", rows)
    plain = ({key: row[key] for key in ("id", "input", "output")} for row in rows)
    stored = [Trace(subject=row["id"], time=exports.TIME, **row) for row in plain]
    as_the_first_release_left_it(shop, stored, {})
    return stored


def test_spans_that_the_release_stored_as_a_trace_each_become_one(shop, pieces):
    (trace,) = imported(shop)
    assert_is_the_run(trace)


def test_pieces_become_one_though_the_run_has_less_than_the_first_of_them(shop, pieces):
    with shop.session() as session:
        session.store.traces.replace([piece.but(tokens=1000) for piece in pieces])
    assert [trace.tokens for trace in imported(shop)] == [30]


def test_a_run_stays_erased_if_one_of_its_pieces_was(shop, pieces):
    with shop.session() as session:
        erasure.erase(session.store, pieces[1].subject)
    assert "pat" not in {trace.subject for trace in imported(shop)}


def test_a_loops_start_is_not_stored_if_its_end_was_imported_first(shop):
    first, second = exports.gateway()
    write(shop.folder / "traces/next.jsonl", [second])
    imported(shop)
    write(shop.folder / "traces/log.jsonl", [first])
    assert [trace.output for trace in imported(shop)] == [ANSWER]


def test_a_tools_span_inside_another_for_the_same_tool_is_the_same_call(one):
    tool = {"openinference.span.kind": "TOOL", "tool.name": "weather"}
    outer = runs.spans()[2] | {"attributes": tool}
    root = runs.spans()[0] | {"attributes": {"input.value": QUESTION, "output.value": ANSWER}}
    inner = outer | {"id": "ab", "parent": outer["id"]}
    assert len(one([runs.otlp([root, outer, inner])]).tool_calls) == 1
