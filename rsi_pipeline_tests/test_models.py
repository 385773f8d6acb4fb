import json
import os
import threading
import time

import pytest

from rsi_pipeline._util.errors import BudgetSpent, ModelDown, RsiError
from rsi_pipeline.config import Model
from rsi_pipeline.models import forms, health, local
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.shop import JUDGED, week

pytestmark = pytest.mark.litellm


def say(gateway: Gateway, text="hello", role="agent"):
    return gateway.complete(role, [{"role": "user", "content": str(text)}]).text


def stored_scores(shop):
    with shop.session() as session:
        return session.store.findings.scores(week(1))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (failure(404), "HTTP 404"),
        (failure(401), "HTTP 401"),
        (failure(500), "HTTP 500"),
        (failure(400), "HTTP 400"),
        (failure(429), "HTTP 429"),
        ((200, b"<html>Welcome</html>", {"Content-Type": "text/html"}), "not a chat completion"),
        ((200, {"status": "ok"}), "not a chat completion"),
        ((200, {"choices": []}), "not a chat completion"),
        ((200, b""), "not a chat completion"),
        ((200, b"null"), "not a chat completion"),
        (None, "no connection"),
    ],
)
def test_a_dead_judge_stops_the_run_in_one_line(shop, endpoint, rsi, reply, cause):
    endpoint.always(reply) if reply else endpoint.close()
    shop.rubric(JUDGED)
    shop.traffic()
    result = rsi("run", shop.folder)
    assert result.error.startswith(f"Error: The model l1 at {endpoint.url} cannot be used")
    assert cause in result.error
    assert "\n" not in result.error
    assert "Traceback" not in result.err
    assert len(endpoint.requests) <= 20
    assert not [score for score in stored_scores(shop) if "400" not in score.note]


def test_a_model_that_dies_midway_stops_the_run_within_20_calls(shop, endpoint):
    endpoint.script["grade"] = lambda r: failure(503) if endpoint.requests[30:] else script.grade(r)
    shop.rubric(JUDGED)
    shop.configure(models={"concurrency": 1})
    shop.traffic()
    with pytest.raises(ModelDown):
        shop.observe()
    assert len(endpoint.requests) <= 30 + 20
    assert sum(score.level is not None for score in stored_scores(shop)) == 30


def test_a_cap_on_calls_holds_across_workers_and_work_is_kept(shop, endpoint):
    shop.rubric(JUDGED)
    shop.configure(budget={"calls": 50}, models={"concurrency": 8})
    shop.traffic(80, topic="password")
    with pytest.raises(BudgetSpent, match="50 calls"):
        shop.observe()
    assert len(endpoint.requests) == len(stored_scores(shop)) == 50
    shop.observe()
    assert len(endpoint.requests) == len(stored_scores(shop)) == 80


@pytest.mark.parametrize(("unit", "cap"), [("tokens", 400), ("dollars", 0.4)])
def test_caps_on_tokens_and_dollars_are_never_passed(shop, endpoint, unit, cap):
    endpoint.always("ok")
    priced = {"api_base": endpoint.url, "max_tokens": 5, "price": {"input": 1000, "output": 1000}}
    shop.configure(budget={unit: cap}, models=dict.fromkeys(shop.config["models"], priced))
    with shop.session() as session:
        with pytest.raises(BudgetSpent, match=unit):
            session.gateway.map(lambda n: say(session.gateway, n), range(100), "")
        assert cap / 2 < getattr(session.store.ledger.spent(), unit) <= cap


def test_a_dollar_cap_needs_a_price_and_no_price_is_not_free(shop, endpoint):
    endpoint.always("ok")
    with shop.session() as session:
        say(session.gateway)
        assert str(session.store.ledger.spent()).endswith("15 tokens, price unknown")
    shop.configure(budget={"dollars": 5})
    with shop.session() as session, pytest.raises(RsiError, match=r"price, or use budget\.tokens"):
        say(session.gateway, "again")
    assert len(endpoint.requests) == 1


def test_a_server_that_reports_no_usage_does_not_look_free(shop, endpoint):
    status, body = script.completion("Hello.")
    del body["usage"]
    endpoint.always((status, body))
    with shop.session() as session:
        say(session.gateway)
        assert session.gateway.tokens_used == session.store.ledger.spent().tokens > 0


@pytest.mark.parametrize("limit", [3, 101])  # one shared pool would stop at 100
def test_the_concurrency_limit_is_reached_and_held(shop, endpoint, limit):
    together, inside, most = threading.Barrier(limit, timeout=30), [], []

    def agent(request):
        inside.append(request)
        most.append(len(inside))
        if request.text != "hello":
            together.wait()
        inside.pop()
        return "ok"

    endpoint.script["agent"] = agent
    shop.configure(models={"concurrency": limit})
    with shop.session() as session:
        say(gateway := session.gateway)
        threads = [threading.Thread(target=say, args=(gateway, n)) for n in range(2 * limit)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert (max(most), len(most)) == (limit, 2 * limit + 1)


def test_retry_after_is_obeyed(shop, endpoint):
    times = []

    def agent(_):
        times.append(time.monotonic())
        return "ok" if times[1:] else failure(429, **{"Retry-After": "1"})

    endpoint.script["agent"] = agent
    with shop.session() as session:
        assert say(session.gateway) == "ok"
    assert times[1] - times[0] >= 1


def test_a_key_is_sent_and_never_stored_or_shown(shop, endpoint, rsi, tmp_path):
    os.environ["JUDGE_KEY"] = key = "sk-very-secret"
    endpoint.always((401, {"error": {"message": f"Incorrect key {key}"}}))
    shop.configure(
        models={"l1": {"name": "l1", "api_base": endpoint.url, "api_key_env": "JUDGE_KEY"}}
    )
    shop.rubric(JUDGED)
    shop.traffic(2)
    result = rsi("run", shop.folder)
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {key}"
    assert key not in result.error + result.out + result.err
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and key.encode() in f.read_bytes()]


def test_the_local_model_is_started_once_on_demand_and_stopped(shop, endpoint, monkeypatch):
    events = []

    class Server:
        def __enter__(self):
            events.append("start")
            return endpoint.url

        def __exit__(self, *_):
            events.append("stop")

    monkeypatch.setattr(local, "serve", Server)
    endpoint.always("ok")
    shop.configure(models={"agent": "local", "l1": "local"})
    with shop.session() as session:
        assert events == []
        say(session.gateway, 1), say(session.gateway, 2, "l1")
        assert session.store.ledger.spent().dollars == 0
    assert events == ["start", "stop"]


def test_our_own_server_gets_its_first_calls_together():
    state = health.Health(Model(name="local"))
    with state.turn():
        assert state._has_room()
    state = health.Health(Model(name="local", api_base="http://127.0.0.1:1"))
    with state.turn():
        assert not state._has_room()


def test_a_cut_reply_stands_if_the_server_refuses_a_higher_limit(shop, endpoint):
    cut = script.completion("Half a", "length")
    endpoint.script["agent"] = lambda _: failure(400) if endpoint.requests[1:] else cut
    with shop.session() as session:
        assert say(session.gateway) == "Half a"
    first, second = (request.body["max_tokens"] for request in endpoint.requests)
    assert first < second


def test_a_relayed_stream_without_usage_is_counted_by_its_text():
    chunks = [{"delta": {"content": "word" * 50}}] * 2 + [{"delta": {}, "finish_reason": "stop"}]
    stream = "".join(f"data: {json.dumps({'choices': [chunk]})}\n\n" for chunk in chunks)
    assert forms.read(stream, forms.CHAT, Model(name="agent")).tokens_out == 100
