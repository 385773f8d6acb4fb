import csv
import json
import random

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from rsi_pipeline.core.records import BadRow
from rsi_pipeline.core.spans import Span
from rsi_pipeline.loop.ingest.readers import files
from rsi_pipeline_tests.support import runs

CONTAINERS = [runs.otlp, runs.tempo, runs.jaeger, runs.bare]


def read(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    return files.read_files([tmp_path / "a.json"])


def assert_is_the_run(found):
    (trace,), bad_rows = found
    assert (trace.id, trace.subject, bad_rows) == (runs.TRACE, "pat", [])
    assert (trace.input, trace.output, trace.prompt) == (runs.QUESTION, runs.ANSWER, runs.PROMPT)
    assert (trace.tokens, trace.time.timestamp(), trace.error) == (30, runs.START, None)
    calls = [(s.name, s.arguments, s.result, bool(s.error)) for s in trace.steps]
    assert calls == [("weather", a, result, n == "c2") for n, a, result in runs.CALLS]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("convention", runs.CONVENTIONS)
def test_spans_give_the_run_in_any_order_and_with_repeats(tmp_path, container, convention):
    spans = runs.spans(convention) * 2
    random.Random(0).shuffle(spans)
    assert_is_the_run(read(tmp_path, container(spans)))


@pytest.mark.parametrize(
    "document", [{"data": runs.observations()}, runs.langsmith(), runs.anthropic()]
)
def test_other_logs_give_the_same_run(tmp_path, document):
    assert_is_the_run(read(tmp_path, document))


def test_a_run_may_lie_in_several_files_or_be_printed_by_a_console_exporter(tmp_path):
    first, *rest = runs.spans()
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(runs.otlp([span])) for span in rest))
    (tmp_path / "b.jsonl").write_text(
        "\n".join(json.dumps(s, indent=4) for s in runs.bare([first] * 2))
    )
    assert_is_the_run(files.read_files(files.files_in(tmp_path)))


def test_langfuses_tables_give_the_same_run(tmp_path):
    names = {"traceId": "trace_id", "parentObservationId": "parent_observation_id"}
    rows = [
        {names.get(k, k): json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()}
        for row in runs.observations()
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    for name in ("a.parquet", "a.csv"):
        assert_is_the_run(files.read_files([tmp_path / name]))


def test_earlier_turns_are_history_and_their_calls_are_not_this_runs(tmp_path):
    asked = [*runs.EXCHANGES[1][0], runs.FINAL, {"role": "user", "content": "Thanks!"}]
    attributes, _ = runs.genai(asked, {"role": "assistant", "content": "Any time."})
    (trace,), _ = read(tmp_path, runs.otlp([runs.spans()[0] | {"attributes": attributes}]))
    assert (trace.input, trace.output, trace.steps) == ("Thanks!", "Any time.", [])
    assert [turn.result for turn in trace.history] == [
        runs.QUESTION,
        "cold",
        "timed out",
        runs.ANSWER,
    ]


def test_a_guardrail_is_not_the_agent_and_a_skewed_clock_doubles_no_call(tmp_path):
    root, *rest = spans = runs.spans()
    rest[1]["start"] -= 2
    rest[0]["start"] += 1
    verdict, _ = runs.openinference(
        [{"role": "system", "content": "Safe?"}, runs.ASKED[1]], {"content": "Yes"}
    )
    guard = rest[0] | {
        "id": "a",
        "start": root["start"],
        "attributes": {"openinference.span.kind": "GUARDRAIL"},
    }
    call = guard | {"id": "b", "parent": "a", "end": root["end"], "attributes": verdict}
    (trace,), _ = read(tmp_path, runs.otlp([*spans, guard, call]))
    assert (trace.prompt, trace.output, len(trace.steps)) == (runs.PROMPT, runs.ANSWER, 2)


def test_a_conversation_keeps_each_answer_with_its_question(tmp_path):
    asked = [*runs.ASKED, runs.FINAL, {"role": "user", "content": "Thanks!"}]
    said = {"role": "assistant", "content": "Any time."}
    root, first, second, *_ = runs.spans()
    first["attributes"], second["attributes"] = (
        runs.genai(runs.ASKED, runs.FINAL)[0],
        runs.genai(asked, said)[0],
    )
    (trace,), _ = read(tmp_path, runs.otlp([root, first, second]))
    assert [step.result for step in trace.steps] == [runs.ANSWER, "Thanks!"]
    calls = [{"request": {"messages": asked}, "response": r} for r in (said, {"error": "Busy"})]
    found = [(t.input, t.output, t.error, len(t.history)) for t in read(tmp_path, calls)[0]]
    assert found == [("Thanks!", "Any time.", None, 2), ("Thanks!", None, "Busy", 2)]


def test_spans_with_no_content_say_what_to_turn_on(tmp_path):
    root, model, *_ = runs.spans()
    _, (bad,) = read(
        tmp_path, runs.otlp([root, model | {"attributes": {"gen_ai.operation.name": "chat"}}])
    )
    assert "CAPTURE_MESSAGE_CONTENT" in str(bad)
    _, (bad,) = read(tmp_path, runs.otlp([root]))
    assert "none of a model call" in str(bad)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


DOCUMENTS = [runs.otlp(runs.spans(runs.genai_events)), runs.jaeger(runs.spans()), runs.langsmith()]
DOCUMENTS += [runs.bare(runs.spans(runs.openinference)), runs.observations(), runs.anthropic()]
ODD = st.sampled_from([None, True, -1, 1e30, "", "x", "[]", [], [1], [[]], {}, {"role": 1}])


@given(st.sampled_from(DOCUMENTS), st.randoms(use_true_random=False), st.lists(ODD, min_size=3))
def test_a_damaged_export_gives_traces_or_causes(document, rng, values):
    document = json.loads(json.dumps(document))
    for value in values:
        holder, key = rng.choice(list(places(document)))
        holder[key] = json.loads(json.dumps(value))
    found = list(files.read_rows("a", [document]))
    if spans := [item for item in found if isinstance(item, Span)]:
        found.append(files.run_of(spans, "a", 1))
    assert all(item.cause for item in found if isinstance(item, BadRow))


SQL = ["execute_sql_query", "get_database_schema", "execute_sql_query"]
JOKES = [f"get_{kind}_suggestion" for kind in ("pun", "dad_joke", "one_liner")]
STOCK = ["ask_research_specialist", "lookup_stock_price", "ask_math_specialist"]
MATHS = ["ask_math_specialist", "multiply_numbers", "divide_numbers", "divide_numbers"]
PUBLIC = {  # the first run's input, words of its answer, its tool calls and its tokens
    "helm": ("list all Helm", "two Helm releases", ["helm_list_releases"], 3906),
    "tempo": ("list all helm", "two Helm releases", ["helm_list_releases"], 4777),
    "agno": ("What is currently", "To find out", ["duckduckgo_search"], 1071),
    "crewai": ("Define the HTML", "<!DOCTYPE html>", [], 354),
    "google-adk": ("hi", "Hello Langfuse", ["say_hello"], 76),
    "langgraph": ("Search the web", "primarily leads", ["Web-Search"], 234),
    "llamaindex": ("What is Langfuse?", "Langfuse is a tool", [], 94),
    "openai-agents": ("weather in Tokyo", "currently sunny", ["get_weather"], 184),
    "pydantic-ai": ("programming", "too many bugs", JOKES, 1524),
    "langfuse-traces": (
        "Merino",
        "refund",
        ["lookup_order", "get_return_policy", "issue_refund"],
        6472,
    ),
    "trace_albums": ("Which albums", "Greatest Hits", SQL, 7313),
    "trace_genres": ("Which 3 genres", "826.65", SQL, 3629),
    "stock": ("Sigma Systems", "private company", [], None),
    "rag": ("meta's revenue", "$40.1 billion", [], 648),
    "smol": ("AI trends", "how companies respond", ["web_search", "final_answer"], 25074),
    "adk": ("15 multiplied", "555", ["calculator"], 463),
    "openai_agents_genai": ("AMZN", "$240,980", [*STOCK, *["multiply_numbers"] * 2], 2123),
    "openai_agents_openinference": ("42 multiplied", "238", MATHS, 1422),
    "otel": ("Paris and London", "service timeout", ["get_weather"] * 2, 260),
    "pydantic_ai": ("Seattle", "light rain", ["get_weather"], 1329),
}


def test_every_public_file_reads_right(public_data, rsi):
    for path in files.files_in(public_data / "traces"):
        ((question, answer, tools, tokens),) = (
            v for k, v in PUBLIC.items() if path.name.startswith(k)
        )
        result = rsi("inspect", path, "--json")
        trace, *others = result.json
        assert (result.err, len(others)) == (
            "",
            9 if path.name[:5] == "stock" or "e-tr" in path.name else 0,
        )
        assert (question in str(trace["input"]), answer in str(trace["output"])) == (True, True), (
            path
        )
        assert ([call["name"] for call in trace["tool_calls"]], trace["tokens"]) == (tools, tokens)
        assert all(c["result"] or c["name"] == "final_answer" for c in trace["tool_calls"])
