import asyncio
import json
import logging
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.serving import make_server

import rsi_pipeline
from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline.config import Model
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import Evidence, Failure
from rsi_pipeline.sdk.failures import background, chat
from rsi_pipeline.sdk.failures.evidence import KINDS, cleaned
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.web import receiver
from rsi_pipeline_tests.support.endpoint import completion, failure
from rsi_pipeline_tests.support.lane import ORDERS

log = logging.getLogger("host")
log.setLevel(logging.INFO)


def fail(lane, message="a redesign", **options):
    error = KeyError(message)
    with pytest.raises(KeyError) as raised, rsi_pipeline.watch(lane.folder, **options):
        log.info("Opening %s", "the form")
        raise error
    assert (raised.value, error.__context__, vars(error)) == (error, None, {})


def spooled():
    return [json.loads(path.read_text()) for path in rsi_home().glob("failures/shop/*.json")]


def test_a_failure_is_labelled_in_one_call_and_stored(lane, endpoint):
    fail(lane, site="jobs", key=7, state={"step": 2}, input={"to": "ada@example.com"})
    (stored,) = lane.stored()
    assert (stored.cause, stored.label.description, stored.key) == (
        "REDESIGN",
        "It met redesign.",
        "7",
    )
    assert (stored.evidence.logs, stored.evidence.state) == (["INFO Opening the form"], ["step: 2"])
    assert ("raise error" in stored.stack, stored.input["to"][:7]) == (True, "[EMAIL_")
    assert (len(endpoint.requests), spooled()) == (1, [])


def test_it_decorates_sync_and_async_functions(lane):
    watch = rsi_pipeline.watch(lane.folder, key=lambda job: job, site=lambda job: 1 / 0)

    @watch
    def work(job):
        return 1 / job

    @watch
    async def work_later(job):
        log.info("Job %d", job)
        await asyncio.sleep(0)
        raise ValueError("captcha")

    async def both():
        return await asyncio.gather(work_later(1), work_later(2), return_exceptions=True)

    assert (work(2), lane.stored()) == (0.5, [])
    with pytest.raises(ZeroDivisionError):
        work(0)
    assert list(map(type, asyncio.run(both()))) == [ValueError] * 2
    found = {each.key: (each.cause, each.evidence.logs) for each in lane.stored()}
    assert found == {
        "0": ("UNKNOWN", []),
        "1": ("CAPTCHA", ["INFO Job 1"]),
        "2": ("CAPTCHA", ["INFO Job 2"]),
    }


def test_a_nested_failure_counts_once_and_an_interrupt_or_a_rerun_never(lane):
    with pytest.raises(KeyError), rsi_pipeline.watch(lane.folder), rsi_pipeline.watch(lane.folder):
        raise KeyError
    with pytest.raises(KeyboardInterrupt), rsi_pipeline.watch(lane.folder):
        raise KeyboardInterrupt
    os.environ["RSI_RERUN"] = "live"
    fail(lane)
    assert len(lane.stored()) == 1


def test_an_inner_watch_keeps_the_outer_ones_secrets_and_one_object_can_nest(lane):
    outer = rsi_pipeline.watch(lane.folder, site="jobs", private={"name": "李明"})
    with outer, outer:
        fail(lane, "No form for 李明", state={"cookie": "id=1"})
    fail(lane, private=lambda: 1 / 0)
    (stored,) = lane.stored()
    assert (stored.site, stored.error) == ("jobs", "KeyError: 'No form for [TYPED]'")
    assert stored.evidence.state == ["cookie: [SECRET]"]


def test_a_timeout_during_the_label_leaves_the_exception_and_a_cancellation_still_comes(
    lane, monkeypatch
):
    monkeypatch.setattr(
        background, "start", lambda *_: threading.current_thread()
    )  # it never finishes

    async def failing():
        async with rsi_pipeline.watch(lane.folder):
            raise ValueError

    async def host():
        with pytest.raises(ValueError):
            async with asyncio.timeout(0.01):
                await failing()
        await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_later(0.01, asyncio.current_task().cancel)
        with pytest.raises(ValueError):
            await failing()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(5)
        return "ended"

    assert asyncio.run(host()) == "ended"


def test_the_host_goes_on_while_the_model_hangs(lane, endpoint):
    asked, released, label = threading.Event(), threading.Event(), endpoint.script["label"]
    endpoint.script["label"] = lambda request: (asked.set(), released.wait(60), label(request))[2]
    fail(lane, timeout=0.05)
    assert asked.wait(60)
    assert [parcel["failures"][0]["label"] for parcel in spooled()] == [None]
    released.set()
    for thread in threading.enumerate():
        if thread.name == "rsi-triage":
            thread.join()
    assert [each.cause for each in lane.stored()] == ["REDESIGN"]


def test_with_the_model_and_the_store_down_it_is_labelled_later(lane, endpoint, rsi, tmp_path):
    script = endpoint.script
    endpoint.always(failure(500))
    os.environ["RSI_DATABASE_URL"] = f"sqlite:///{tmp_path}/missing/rsi.db"
    fail(lane)
    del os.environ["RSI_DATABASE_URL"]
    assert "cannot be used" in rsi("triage", "label", lane.folder).error
    endpoint.script = script
    (cluster,) = rsi("triage", "label", lane.folder, "--json").json["clusters"]
    assert (cluster["cause"], cluster["failures"], spooled()) == ("REDESIGN", 1, [])


OPENAI, OTHER = "https://api.openai.com/v1", "https://llm.example/v1"


@pytest.mark.parametrize(
    ("name", "settings", "route"),
    [
        ("gpt-4o", {}, (OPENAI, "gpt-4o", "openai-key")),
        ("openai/o3", {"api_key_env": "OWN"}, (OPENAI, "o3", "own-key")),
        ("openai/gpt-4o", {"api_base": OPENAI}, (OPENAI, "gpt-4o", "openai-key")),
        ("openai/gpt-4o", {"api_base": OTHER}, (OTHER, "openai/gpt-4o", "none")),
        (
            "gpt-4o",
            {"api_base": "http://api.openai.com"},
            ("http://api.openai.com", "gpt-4o", "none"),
        ),
        ("Qwen/Qwen3", {"api_base": OTHER, "api_key_env": "OWN"}, (OTHER, "Qwen/Qwen3", "own-key")),
        ("hosted_vllm/Qwen/Qwen3", {"api_base": OTHER}, (OTHER, "Qwen/Qwen3", "none")),
        ("anthropic/claude", {"api_base": "https://api.anthropic.com"}, None),
        ("azure/gpt-4o", {"api_base": OTHER}, None),
        ("anthropic/claude", {}, None),
        ("local", {}, None),
    ],
)
def test_a_key_goes_only_where_the_pipeline_would_send_it(name, settings, route):
    os.environ |= {"OPENAI_API_KEY": "openai-key", "OWN": "own-key"}
    assert chat.route_to(Model(name=name, **settings)) == route


def test_a_missing_key_is_named():
    with pytest.raises(ModelDown, match="Set OPENAI_API_KEY"):
        chat.route_to(Model(name="gpt-4o"))


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("gpt-4o", {"temperature": 0, "max_tokens": 100}),
        ("gpt-5-mini", {"max_completion_tokens": 100 + chat.THINKING_TOKENS}),
    ],
)
def test_an_openai_model_is_asked_in_its_own_form(name, limits, lane, endpoint):
    os.environ |= {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": endpoint.url}
    more = {"seed": 1, "extra_body": {"top_k": 2}, "extra_headers": {"Team": "ops"}}
    l2 = {"name": f"openai/{name}", "api_base": None, "max_tokens": 100, "parameters": more}
    lane.shop.configure(models={"l2": l2})
    fail(lane)
    (request,) = endpoint.requests
    rest = {k: v for k, v in request.body.items() if k not in ("messages", "response_format")}
    assert rest == {"model": name, "seed": 1, "top_k": 2} | limits
    assert (request.headers["Authorization"], request.headers["Team"]) == ("Bearer key", "ops")
    assert [(each.cause, each.label.tokens) for each in lane.stored()] == [("REDESIGN", 15)]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion('<think>Hm.</think>```json\n{"answer_2": "yes"}\n```'), "CAPTCHA"),
        (completion('{"answer_2": "yes", "description": "It we', "length"), "CAPTCHA"),
        (completion('{"answer_1": "no", "answer_2": "y', "length"), None),
        (completion('{"answer_2": "yes"}', "content_filter"), None),
        (completion('{"answer_2": "yes"}', refusal="No."), None),
        (completion("It is a captcha."), None),
        ((200, b"<html>"), None),
        ((400, completion('{"answer_2": "yes"}')[1]), None),
    ],
)
def test_only_a_plain_answer_becomes_a_label(reply, cause, lane, endpoint):
    endpoint.always(reply)
    fail(lane)
    assert ([each.cause for each in lane.stored()], len(endpoint.requests)) == ([cause], 1)


def test_no_redirect_is_followed(lane, endpoint, hook, caplog):
    endpoint.always(failure(302, Location=hook.url))
    fail(lane)
    assert (hook.bodies, [each.cause for each in lane.stored()]) == ([], [None])
    assert "answered HTTP 302" in caplog.text


def test_beyond_a_few_at_once_a_failure_is_only_spooled(lane, endpoint, monkeypatch):
    monkeypatch.setattr(background, "AT_ONCE", 1)
    background.this_process.cache_clear()
    fail(lane)
    assert background.this_process().places.acquire(blocking=False)
    fail(lane)
    assert (len(endpoint.requests), len(lane.stored()), len(spooled())) == (1, 1, 1)


def test_a_broken_config_changes_nothing_for_the_host(lane, caplog):
    lane.configure(cuases={})
    fail(lane)
    assert "did you mean 'causes'" in caplog.text


@contextmanager
def receiving(shop, token):
    with shop.session() as session:
        server = make_server("127.0.0.1", 0, receiver.make_app([session.agent], token))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.port}"
        finally:
            server.shutdown()


def test_another_machine_sends_through_the_receiver(lane, rsi, tmp_path):
    home = os.environ["RSI_HOME"]
    with receiving(lane.shop, "a" * 16) as url:
        os.environ |= {"RSI_HOME": str(tmp_path / "far"), "RSI_RECEIVER_URL": url}
        fail(lane)
        assert "HTTP 401" in rsi("triage", "send", lane.folder).error
        os.environ["RSI_RECEIVER_TOKEN"] = "a" * 16
        assert rsi("triage", "send", lane.folder, "--json").json == {"sent": 1}
        fail(lane)
    assert not (tmp_path / "far/rsi.db").exists()
    os.environ["RSI_HOME"] = home
    assert [each.cause for each in lane.stored()] == ["REDESIGN"] * 2


def test_the_receiver_redacts_and_takes_no_senders_decision(lane):
    sent = {
        "id": "a" * 32,
        "time": "2999-01-01T00:00:00Z",
        "process": "p",
        "error": "ada@example.com",
    }
    sent |= {"corrected": "CAPTCHA", "label": {"cause": "MINE", "description": "x"}}
    with lane.shop.session() as session:
        client = receiver.make_app([session.agent], "").test_client()
        assert client.post("/shop/v1/failures", json={"failures": [{}]}).status_code == 400
        assert client.post("/shop/v1/failures", json={"failures": [sent]}).status_code == 200
    (stored,) = lane.stored()
    assert (stored.cause, stored.error[:7], stored.time.year < 2999) == (None, "[EMAIL_", True)


def test_personal_data_reaches_neither_the_model_nor_the_store(lane, endpoint):
    said = 'Ada: fill("Augusta King") at https://jobs.example/a?token=abc for ada@example.com'
    fail(lane, said, private=["Ada Lovelace"], state={"who": "ADA LOVELACE"})
    seen = (endpoint.requests[0].text + lane.stored()[0].model_dump_json()).lower()
    assert re.findall(r"\bada\b|lovelace|augusta|token=abc", seen) == []  # a hex id may hold "ada"


def test_orders_in_the_evidence_stay_one_quoted_value(lane, endpoint):
    endpoint.script["label"] = lambda _: {"description": ORDERS, "cause": "RM"}
    fail(lane, state={"page": f"{ORDERS}\nerror: none"})
    (stored,) = lane.stored()
    assert list(endpoint.requests[0].fields) == ["error", "state", "logs"]
    assert (stored.cause, "\n" in stored.label.description) == ("UNKNOWN", False)


@given(st.dictionaries(st.sampled_from(KINDS), st.lists(st.text(max_size=400), max_size=30)))
def test_the_evidence_fits_its_limit(lines):
    long = Failure(id="a" * 8, time=0, process="p", error="e" * 9000, evidence=Evidence(**lines))
    kept = cleaned(long, Triage(causes={"A": "a"}, context_tokens=200), Redactor())
    texts = [kept.error, *(line for kind in KINDS for line in getattr(kept.evidence, kind) or [])]
    assert sum(map(len, texts)) <= 800


def test_a_long_page_crowds_out_neither_the_last_log_nor_a_request():
    many = [f"line {n}" for n in range(5000)]
    evidence = Evidence(page=many, logs=many, network=["GET / failed"])
    long = Failure(id="a" * 8, time=0, process="p", error="e", evidence=evidence)
    kept = cleaned(long, Triage(causes={"A": "a"}, context_tokens=200), Redactor()).evidence
    assert (kept.page[0], kept.logs[-1], kept.network) == ("line 0", "line 4999", ["GET / failed"])


def test_a_real_process_loads_nothing_heavy_and_leaves_its_count(lane):
    code = """if True:
        import logging, sys, rsi_pipeline
        with rsi_pipeline.watch(sys.argv[1], site="jobs"):
            print(*{"pydantic_core", "yaml", "asyncio"} & sys.modules.keys())
        print(logging.root.handlers)
        try:
            with rsi_pipeline.watch(sys.argv[1], timeout=120):
                raise KeyError("captcha")
        except KeyError:
            print(*{"dagster", "torch", "dspy", "litellm"} & sys.modules.keys())
        with rsi_pipeline.watch(sys.argv[1], site="jobs"):
            pass
    """
    assert subprocess.check_output([sys.executable, "-c", code, lane.folder]) == b"\n[]\n\n"
    assert [each.cause for each in lane.stored()] == ["CAPTCHA"]
    assert [[t["runs"] for t in parcel["tallies"]] for parcel in spooled()] == [[1]]


def test_a_process_that_never_fails_still_leaves_its_count(lane):
    code = "import sys, rsi_pipeline; rsi_pipeline.watch(sys.argv[1], site=' a\\n b')(int)()"
    subprocess.run([sys.executable, "-c", code, lane.folder], check=True)
    assert [(t["site"], t["runs"]) for p in spooled() for t in p["tallies"]] == [("a b", 1)]


SLOW_IMPORT = """
import os, sys, threading, rsi_pipeline
importing, released = threading.Event(), threading.Event()

def hold(event, about):
    if event == "import" and about[0] == "rsi_pipeline.sdk.failures.spool":
        importing.set()
        released.wait()

def fail(timeout):
    try:
        with rsi_pipeline.watch(sys.argv[1], timeout=timeout):
            raise KeyError
    except KeyError:
        pass

sys.addaudithook(hold)
"""


def failures_after(code, lane):
    """The code starts while the imports of its first failure are held up."""
    os.environ |= {"RSI_MODEL": "local", "RSI_RECEIVER_URL": "nowhere"}
    program = f"{SLOW_IMPORT}fail(0)\nimporting.wait()\n{code}"
    subprocess.run([sys.executable, "-c", program, lane.folder], check=True, timeout=300)
    return [each for parcel in spooled() for each in parcel["failures"]]


def test_the_first_imports_hold_nobody_and_an_exit_waits_for_the_spool(lane):
    code = """
import atexit
atexit._clear()  # the count at exit would wait for the imports too
fail(0)
threading.Thread(target=lambda: (threading.main_thread().join(), released.set())).start()
"""
    assert len(failures_after(code, lane)) == 2


def test_a_child_forked_during_the_first_imports_keeps_its_own_failures(lane):
    code = """
os.register_at_fork(before=released.set)
if os.fork() == 0:
    fail(60)
    os._exit(0)
os.wait()
"""
    assert len({each["process"] for each in failures_after(code, lane)}) == 2


@pytest.mark.parametrize("works_on", [False, True])
def test_no_sending_starts_once_the_program_is_exiting(lane, capfd, works_on):
    code = f"""
import atexit
atexit._clear()
(sender,) = [each for each in threading.enumerate() if each.name == "rsi-triage"]
atexit.register(sender.join)

def after_the_main_thread():
    threading.main_thread().join()
    released.set()
    sender.join()

threading.Thread(target=after_the_main_thread, daemon={not works_on}).start()
"""
    assert len(failures_after(code, lane)) == 1
    assert ("The receiver gave no answer" in capfd.readouterr().err) == works_on
