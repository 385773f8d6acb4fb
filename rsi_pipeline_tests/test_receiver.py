import gzip
import json
import sqlite3
import subprocess
import sys
import time
from datetime import date

import pytest
import sqlalchemy as sa
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.spans import Span
from rsi_pipeline.core.weeks import week_due
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.ops import erasure
from rsi_pipeline.store import spans as stored_spans
from rsi_pipeline.web import receiver
from rsi_pipeline_tests.support import runs

TOKEN = "a-token-of-16-or-more"


@pytest.fixture
def session(shop):
    with shop.session() as opened:
        yield opened


@pytest.fixture
def client(session):
    return receiver.make_app([session.agent], "").test_client()


def traces(session):
    assert import_traces(session.agent, session.store) == []
    return session.store.traces.between(date.min, date.max)


def test_the_sdks_spans_survive_a_kill_though_they_come_twice_and_out_of_order(shop, session):
    provider, finished = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(finished))
    tracer, (root, *children) = provider.get_tracer("agent"), runs.spans()
    with tracer.start_as_current_span("run", attributes=root["attributes"]):
        for child in children:
            tracer.start_span(child["name"], attributes=child["attributes"]).end()
    spans = finished.get_finished_spans()[::-1]

    command = [sys.executable, "-m", "rsi_pipeline", "receive", shop.folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            url = server.stdout.readline().strip().partition("=")[2] + "/v1/traces"
            for batch, compression in ((spans[:3], None), (spans[1:], Compression.Gzip)):
                exporter = OTLPSpanExporter(url, compression=compression)
                assert exporter.export(batch) == SpanExportResult.SUCCESS
        finally:
            server.kill()
    (trace,) = traces(session)
    assert (trace.input, trace.output, trace.subject) == (runs.QUESTION, runs.ANSWER, "pat")
    assert [call.result for call in trace.tool_calls] == ["cold", "timed out"]


def test_a_late_span_has_its_trace_judged_again_and_a_repeat_does_not(session, client):
    *early, last = runs.spans()
    client.post("/v1/traces", json=runs.otlp(early))
    (trace,) = traces(session)
    assert trace.output is None
    weeks.score_week(session.store, session.judge, session.plan(), week := week_due(trace))
    client.post("/v1/traces", json=runs.otlp(early))
    assert (traces(session), len(session.store.findings.scores(week))) == ([trace], 1)
    client.post("/v1/traces", json=runs.otlp([last]))
    assert (traces(session)[0].output, session.store.findings.scores(week)) == (runs.ANSWER, [])


def test_a_run_with_no_root_waits_until_it_is_quiet(session, client, monkeypatch):
    client.post("/shop/v1/traces", json=runs.otlp(runs.spans()[1:]))
    assert traces(session) == []
    later = time.time() + intake.QUIET_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert traces(session)[0].output == runs.ANSWER


def test_a_span_that_outlives_its_siblings_cannot_spoil_their_trace(session, client, monkeypatch):
    monkeypatch.setattr(stored_spans, "KEPT_SECONDS", -1)
    client.post("/v1/traces", json=runs.otlp(runs.spans()))
    whole = traces(session)
    assert session.store.spans.of([runs.TRACE]) == []
    client.post("/v1/traces", json=runs.otlp(runs.spans()[:2]))
    assert traces(session) == whole


def test_an_erased_subjects_spans_are_dropped_as_they_come(session, client):
    erasure.erase(session.store, "pat")
    root, *children = runs.spans()  # only the root names the subject
    kept = []
    for batch in (children[:2], [root], children[2:]):
        assert client.post("/v1/traces", json=runs.otlp(batch)).status_code == 200
        kept.append(session.store.spans.waiting())
    assert kept == [1, 0, 0]


def test_an_erasure_counts_a_run_that_is_no_trace_yet_and_bars_its_late_spans(
    each_store, session, client, monkeypatch
):
    monkeypatch.setattr(intake, "QUIET_SECONDS", 0)
    root, *children = runs.spans()
    client.post("/v1/traces", json=runs.otlp([root]))
    assert erasure.erase(session.store, "pat").traces == [runs.TRACE]
    client.post("/v1/traces", json=runs.otlp(children))
    assert (traces(session), session.store.spans.of([runs.TRACE])) == ([], [])


def test_a_subject_may_have_more_runs_than_a_query_takes_parameters(session, monkeypatch):
    monkeypatch.setattr(erasure, "MOST_PARAMETERS", 40)
    spans = [Span(trace_id=f"run-{n}", id="root", user="pat") for n in range(120)]
    intake.keep(session.agent, session.store, "a file", enumerate(spans))

    def limit(connection, *_):
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 130)

    sa.event.listen(session.store.database.engine, "checkout", limit)
    assert (len(erasure.erase(session.store, "pat").traces), session.store.spans.waiting()) == (
        120,
        0,
    )


def test_an_erasure_leaves_other_runs_to_finish(each_store, session, client):
    client.post("/v1/traces", json=runs.otlp(runs.spans()[1:]))
    assert erasure.erase(session.store, "sam").traces == []
    assert (traces(session), session.store.spans.waiting()) == ([], 1)


def test_a_stored_run_goes_when_a_late_span_names_an_erased_user(
    each_store, session, client, monkeypatch
):
    monkeypatch.setattr(intake, "QUIET_SECONDS", 0)
    root, *children = runs.spans()
    client.post("/v1/traces", json=runs.otlp(children))
    erasure.erase(session.store, "pat")
    assert len(traces(session)) == 1
    client.post("/v1/traces", json=runs.otlp([root]))
    assert traces(session) == []


def test_an_exporter_is_asked_to_try_again_while_an_agent_does_not_load(session, client):
    partial = receiver.make_app([session.agent], "", is_whole=False).test_client()
    replies = [each.post("/other/v1/traces", json={}) for each in (client, partial)]
    assert [reply.status_code for reply in replies] == [404, 503]


def test_messages_may_come_as_log_records(session, client):
    span = runs.spans()[0] | {"attributes": {"gen_ai.operation.name": "chat"}}
    told = {"gen_ai.user.message": {"content": "Hi"}, "gen_ai.choice": {"message": "Hello"}}
    records = [
        {"traceId": runs.TRACE, "spanId": span["id"], "eventName": name}
        | {"body": {"kvlistValue": {"values": [{"key": key, "value": {"stringValue": text}}]}}}
        for name, body in told.items()
        for key, text in body.items()
    ]
    client.post("/v1/logs", json={"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})
    client.post("/v1/traces", json=runs.otlp([span]))
    assert [(trace.input, trace.output) for trace in traces(session)] == [("Hi", "Hello")]


def test_only_what_is_stored_is_acknowledged(session, client, monkeypatch):
    bad = runs.spans()[0] | {"id": ""}
    reply = client.post("/v1/traces", json=runs.otlp([bad, *runs.spans()]))
    assert reply.json["partialSuccess"]["rejectedSpans"] == "1"
    assert len(traces(session)) == 1
    with session.store.database.transaction() as connection:
        connection.exec_driver_sql("drop table spans")
    assert client.post("/v1/traces", json=runs.otlp(runs.spans())).status_code == 503


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff", {"Content-Type": receiver.PROTOBUF}, 400),
        (b"[1]", {}, 400),
        (b"{}", {"Content-Encoding": "gzip"}, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b" " * 2001, {}, 413),
        (gzip.compress(b" " * 2001), {"Content-Encoding": "gzip"}, 413),
        (b"{}", {}, 200),
    ],
    ids=range(7),
)
def test_a_bad_request_is_refused(session, monkeypatch, body, headers, status):
    monkeypatch.setattr(receiver, "MAX_BYTES", 2000)
    client, headers = (
        receiver.make_app([session.agent], "").test_client(),
        {"Content-Type": receiver.JSON} | headers,
    )
    assert client.post("/v1/traces", data=body, headers=headers).status_code == status


def test_beyond_loopback_it_needs_a_token(session):
    with pytest.raises(RsiError, match="RSI_RECEIVER_TOKEN"):
        receiver.listen([session.agent], "0.0.0.0", 0)
    client, export = (
        receiver.make_app([session.agent], TOKEN).test_client(),
        runs.otlp(runs.spans()),
    )
    for token, status, stored in (("wrong", 401, 0), (TOKEN, 200, 1)):
        reply = client.post("/v1/traces", json=export, headers={"Authorization": f"Bearer {token}"})
        assert (reply.status_code, len(traces(session))) == (status, stored)
    assert json.loads(reply.data) == {}


def test_a_container_on_the_same_machine_can_send_and_another_site_cannot(shop):
    with shop.session() as session:
        server = receiver.listen([session.agent], "127.0.0.1", 0)
        client = server.app.test_client()
        server.listener.close()
        hosts = ("host.docker.internal:4318", "elsewhere.example")
        answers = [client.post("/v1/traces", json={}, headers={"Host": host}) for host in hosts]
    assert [answer.status_code for answer in answers] == [200, 400]


def test_a_run_whose_subject_is_an_erased_conversation_leaves_no_span(session, client):
    erasure.erase(session.store, "chat-7")
    root, *children = runs.spans()
    spans = [root | {"attributes": {"session.id": "chat-7"}}, *children]
    client.post("/v1/traces", json=runs.otlp(spans))
    assert (traces(session), session.store.spans.of([runs.TRACE])) == ([], [])


def test_the_spans_of_a_run_outside_the_sample_are_not_stored(shop):
    shop.configure(sample_rate=1e-9)
    with shop.session() as session:
        client = receiver.make_app([session.agent], "").test_client()
        assert client.post("/v1/traces", json=runs.otlp(runs.spans())).status_code == 200
        assert session.store.spans.of([runs.TRACE]) == []


def test_a_received_run_that_gives_no_trace_is_reported_by_an_import(session, client):
    empty = runs.spans()[0] | {"attributes": {"gen_ai.operation.name": "chat"}}
    client.post("/v1/traces", json=runs.otlp([empty]))
    (bad,) = import_traces(session.agent, session.store)
    assert str(bad).startswith(f"The receiver, trace {runs.TRACE}: its spans hold no input")
