"""After a stop, no paid call starts."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.defs.instance import open_instance
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.servers import until
from rsi_pipeline_tests.support.shop import JUDGED, PROMPT, trace, week
from rsi_pipeline_tests.test_dagster import defs_of


def ask(session, number):
    return session.gateway.complete("l1", [{"role": "user", "content": f"Hello {number}"}])


def test_calls_that_wait_for_a_slot_never_start_after_sigterm(shop, endpoint):
    shop.rubric(JUDGED)
    shop.configure(models={"concurrency": 4})
    shop.traffic(40, topic="password")
    grade, released = endpoint.script["grade"], threading.Event()

    def held(request):
        if len(endpoint.requests) > 1:  # the first call goes alone
            released.wait(300)
        return grade(request)

    endpoint.script["grade"] = held
    with subprocess.Popen(
        [sys.executable, "-m", "rsi_pipeline", "run", shop.folder],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        until(lambda: len(endpoint.requests) == 5)
        process.terminate()
        assert any("Stopped" in line for line in process.stderr)
        released.set()
        process.communicate()
    assert len(endpoint.requests) == 5


def test_a_call_that_waits_for_the_rate_limit_ends_unmade(shop, endpoint):
    shop.configure(models={"l1": {"name": "l1", "api_base": endpoint.url, "calls_per_minute": 2}})
    endpoint.always("Hello.")
    with ThreadPoolExecutor() as pool, shop.session() as session:
        ask(session, 0)
        waiting = pool.submit(ask, session, 1)
        assert not wait([waiting], 0.5).done
    assert (len(endpoint.requests), type(waiting.exception())) == (1, RsiError)


def test_the_users_agent_is_not_tried_again_after_a_stop(shop):
    runs = []

    class Busy(Loopback):
        def respond(self, *_):
            runs.append(session.gateway.close())
            return failure(503)

    server = Busy()
    shop.configure(runner={"url": server.url, "tools": "none"})
    with shop.session() as session, pytest.raises(RsiError, match="was stopped"):
        session.program.runner(PROMPT, trace(), "")
    server.close()
    assert len(runs) == 1


def test_a_workers_step_stops_with_its_run_though_no_signal_comes(shop, endpoint, monkeypatch):
    shop.rubric(JUDGED)
    shop.traffic(8, topic="password")
    job = defs_of(shop).resolve_job_def("shop_observe")
    monkeypatch.setenv("RSI_BROKER_URL", "redis://127.0.0.1")  # too late to change the executor
    grade = endpoint.script["grade"]

    stopped, stop = threading.Event(), Gateway.stop
    monkeypatch.setattr(Gateway, "stop", lambda gateway: (stop(gateway), stopped.set()))

    def terminate(request):
        if len(endpoint.requests) == 1:
            instance.report_run_canceling(instance.get_runs()[0])
            stopped.wait(300)  # a reply that comes only after the step has noticed
        return grade(request)

    endpoint.script["grade"] = terminate
    with open_instance() as instance:
        tags = range_tags(week(1), week(1))
        job.execute_in_process(instance=instance, tags=tags, raise_on_error=False)
    assert len(endpoint.requests) == 1
