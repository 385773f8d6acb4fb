import csv
import gzip
import json
import os
import sqlite3
from datetime import date

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline.config.settings import known_encoding
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.ingest.readers import files, json_files, text_files
from rsi_pipeline.loop.ingest.readers.rows import to_trace
from rsi_pipeline_tests.support.shop import row, week

ROWS = [
    {"id": "1", "input": "Café, s'il vous plaît", "output": 'One "long"\nanswer', "subject": "a"},
    {"id": "2", "input": "Tea; no milk", "output": "Yes", "subject": "b"},
]


def read(path, encoding="UTF-8"):
    return [row.item for row in files.rows_of(path, {}, known_encoding(encoding))]


def essentials(path, encoding="UTF-8"):
    return [trace.model_dump(include=set(ROWS[0])) for trace in read(path, encoding)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in ROWS)),
        ("a.json", json.dumps(ROWS, indent=2, ensure_ascii=False)),
        ("lines.json", "\n".join(map(json.dumps, ROWS))),
    ],
)
def test_json_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert essentials(tmp_path / name, encoding) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_spreadsheet_reads_the_same_however_it_was_saved(tmp_path, delimiter, encoding):
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as file:
        header = ["ID", "Input ", "OUTPUT", "Subject"]
        csv.writer(file, delimiter=delimiter).writerows(
            [header, ROWS[0].values(), [""] * 4, ROWS[1].values()]
        )
    assert essentials(tmp_path / "a.csv", encoding) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "shift_jis"])
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, rsi, name, encoding):
    word = "café" if encoding == "cp1252" else "返金"
    line = f'{{"input": "{word}", "output": "ok"}}'
    text = {"a.csv": f"input,output\n{word},ok\n", "a.json": f"[{line}]", "a.jsonl": line}[name]
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert "--encoding NAME" in rsi("inspect", name).error
    assert rsi("inspect", name, "--encoding", encoding, "--json").json[0]["input"] == word


def test_a_file_is_imported_once_its_encoding_is_set(shop, rsi):
    (shop.folder / "traces/a.csv").write_bytes("input,output\nCafé?,Oui\n".encode("cp1252"))
    with shop.session() as session:
        assert (
            "a.csv, line 2: it is not valid UTF-8"
            in import_traces(session.agent, session.store)[0].cause
        )
    shop.configure(encoding="cp1252")
    with shop.session() as session:
        assert import_traces(session.agent, session.store) == []
        assert [t.input for t in session.store.traces.between(date.min, date.max)] == ["Café?"]
    assert "'hex' is no encoding" in rsi("inspect", shop.folder, "--encoding", "hex").error


def test_a_torn_line_takes_no_other_with_it_and_half_an_emoji_is_marked(tmp_path):
    half = json.dumps({"input": "a", "output": "b\ud83d", "error": "\ud83d", "prompt": "\ud83d"})
    (tmp_path / "a.jsonl").write_bytes(b'{"input": "\xf0\x9f\n' + half.encode())
    torn, trace = read(tmp_path / "a.jsonl")
    assert (torn.row, "not valid UTF-8" in torn.cause, trace.output) == (1, True, "b\ufffd")


def test_a_bad_row_is_set_aside_and_the_rest_goes_on(shop):
    lines = [row(1), "{oops", {"id": "x", "output": "y"}, row(2, time="03/04/2026"), row(3)]
    text = "\n".join(x if isinstance(x, str) else json.dumps(x) for x in lines)
    (shop.folder / "traces/log.jsonl").write_text(text)
    (shop.folder / "traces/other.csv").write_text("a,b\n1,2\n")
    with shop.session() as session:
        problems = [str(bad) for bad in import_traces(session.agent, session.store)]
        assert session.store.traces.ids() == {"t1", "t3"}
    assert "log.jsonl, row 2: invalid JSON" in problems[0]
    assert "log.jsonl, row 3: it has no input" in problems[1]
    assert "log.jsonl, row 4: its time '03/04/2026' is unreadable or ambiguous" in problems[2]
    assert "other.csv has no column named input" in problems[3]


def test_importing_twice_changes_nothing(shop):
    shop.log([row(1), {"input": "No id", "output": "and no time"}])
    with shop.session() as session:
        import_traces(session.agent, session.store)
        first = session.store.traces.between(date.min, date.max)
        log = shop.folder / "traces/log.jsonl"
        log.with_name("copy.jsonl").write_text(log.read_text())
        assert import_traces(session.agent, session.store) == []
        assert session.store.traces.between(date.min, date.max) == first
    assert len(first) == 2


def test_an_id_that_is_used_for_another_trace_is_reported(shop):
    shop.log([row(1), row(2, id="t1")])
    with shop.session() as session:
        (bad,) = import_traces(session.agent, session.store)
        assert session.store.traces.per_week() == {week(1): 1}
    assert (bad.row, "another trace" in bad.cause) == (2, True)


def test_a_trace_falls_in_its_utc_week_only(shop):
    shop.log([row(1, time="2026-11-01T23:30-08:00")])
    with shop.session() as session:
        import_traces(session.agent, session.store)
        assert session.store.traces.per_week() == {date(2026, 11, 2): 1}


def test_a_chat_log_gives_each_tool_call_with_its_result():
    def call(name, arguments):
        return {"id": name, "function": {"name": name, "arguments": arguments}}

    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [call("a", '{"x": 1}'), call("b", "{")],
        },
        {"role": "tool", "tool_call_id": "b", "content": "second"},
        {"role": "tool", "tool_call_id": "a", "content": "first"},
        {"role": "assistant", "content": "Sunny."},
    ]
    trace = to_trace({"messages": messages, "user": "pat", "prompt_version": "v2"})
    assert (trace.input, trace.output, trace.subject) == ("Weather?", "Sunny.", "pat")
    assert trace.prompt_version == version_of("Be brief.")
    calls = [(c.name, c.arguments, c.result) for c in trace.tool_calls]
    assert calls == [("a", {"x": 1}, "first"), ("b", "{", "second")]


def test_a_file_past_the_limit_is_refused_and_so_is_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_WHOLE_FILE_BYTES", 100)
    monkeypatch.setattr(json_files, "MAX_ROW_CHARACTERS", 100)
    (tmp_path / "a.json").write_text(json.dumps(ROWS))
    with pytest.raises(BadFile, match="Split it"):
        read(tmp_path / "a.json")
    (tmp_path / "a.jsonl").write_text(f'{{"input": "{"x" * 300}"}}\n{json.dumps(ROWS[1])}')
    long, short = read(tmp_path / "a.jsonl")
    assert ("longer than" in long.cause, short.id) == (True, "2")


def test_numbers_that_a_data_frame_made_floats_read_the_same():
    whole = {"id": 1, "user": 7, "time": 1790000009 * 10**9, "input": "a", "output": "b"}
    assert to_trace(whole | {"id": 1.0, "user": "7.0", "time": 1.790000009e18}) == to_trace(whole)


def test_parquet_and_gzip_read_like_json(tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, ROWS)).encode()))
    (tmp_path / "c.JSON.gz").write_bytes(
        whole := gzip.compress(json.dumps(ROWS).encode("utf-8-sig"))
    )
    assert [essentials(path) for path in files.files_in(tmp_path)] == [ROWS] * 3
    (tmp_path / "c.JSON.gz").write_bytes(whole[:-20])
    with pytest.raises(BadFile, match="not a whole gzip"):
        read(tmp_path / "c.JSON.gz")


def test_a_query_is_read_afresh_each_time_and_cannot_write(shop, tmp_path):
    database = sqlite3.connect(tmp_path / "app.db", isolation_level=None)
    database.execute("create table log (n, question, answer)")
    os.environ["RSI_TRACES_URL"] = f"sqlite:///{tmp_path}/app.db"
    (shop.folder / "q.sql").write_text("select * from log where question like '%:x%'")
    (shop.folder / "traces/unnamed.sql").write_text("not a query")
    shop.configure(
        traces=["q.sql", "traces/*"], fields={"id": "n", "input": "question", "output": "answer"}
    )
    with shop.session() as session:
        for number in (1, 2):
            database.execute("insert into log values (?, 'Why :x?', 'So.')", [number])
            assert import_traces(session.agent, session.store) == []
            assert len(session.store.traces.ids()) == number
        (shop.folder / "q.sql").write_text("delete from log returning *")
        assert "readonly" in import_traces(session.agent, session.store)[0].cause
    assert database.execute("select count(*) from log").fetchone() == (2,)


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        (
            "a.json",
            '{"data": [{"ask": {"Text": "Hi"}, "Bot Reply": "Yes"}]}',
            "ask.Text, Bot Reply",
        ),
        ("a.csv", "ask.Text;Bot Reply\nHi;Yes\n", "ask.Text;Bot Reply"),
    ],
)
def test_an_unknown_file_says_what_it_holds_and_reads_once_mapped(tmp_path, rsi, name, text, found):
    (tmp_path / name).write_text(text)
    error = rsi("inspect", name).error
    assert (found in error, "--field input=PATH" in error) == (True, True)
    mapping = ["--field", "input=ask.Text", "--field", "output=Bot Reply"]
    (trace,) = rsi("inspect", name, *mapping, "--json").json
    assert (trace["input"], trace["output"]) == ("Hi", "Yes")


def test_a_sample_is_stored_with_its_rate_and_the_scorecard_says_so(shop, rsi):
    shop.configure(sample_rate=0.25, budget={"traces_per_week": 20})
    shop.traffic(400, topic="password")
    shop.observe()
    first, *_ = rsi("issues", shop.folder, "--json").json["weeks"]
    assert 75 < first["traces"] < 125
    assert first["sample_rate"] == pytest.approx(20 / (4 * first["traces"]), abs=1e-5)
    assert "A sample was judged" in rsi("issues", shop.folder).out


KEYS = st.sampled_from(["input", "output", "steps", "time", "messages", "role", "content"])
KEYS |= st.sampled_from(["id", "tool_calls", "function", "name", "type"])
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.just("user")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.dictionaries(KEYS, VALUES))
def test_any_row_is_a_trace_or_has_a_cause(value):
    try:
        assert to_trace(value).id
    except ValueError as error:
        assert str(error)
