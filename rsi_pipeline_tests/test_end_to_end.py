"""`rsi ui` with its real daemon, a scripted model and a loopback GitHub."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager

import dagster as dg
import httpx
import pytest
from dagster._core.scheduler.instigation import InstigatorStatus, InstigatorType

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.defs.automation import TICK_TAG
from rsi_pipeline.defs.instance import dagster_home
from rsi_pipeline.defs.launch import launch
from rsi_pipeline.triage import labels
from rsi_pipeline_tests.support.deployment import Deployment
from rsi_pipeline_tests.support.endpoint import RULES, failure
from rsi_pipeline_tests.support.lane import MENDS
from rsi_pipeline_tests.support.servers import PASSWORD, REDIS, Redis, free_port
from rsi_pipeline_tests.support.servers import until as wait_until
from rsi_pipeline_tests.support.shop import JUDGED, PROMPT, Shop, week

PATIENCE_SECONDS, NEVER = 900, "0 0 29 2 *"
SCHEDULE, STOPPED = InstigatorType.SCHEDULE, InstigatorStatus.STOPPED
LINKS = "{ assetNodes { metadataEntries { ... on UrlMetadataEntry { url } } } }"


@contextmanager
def daemon(*shops, cron=NEVER):
    """Yields a function that waits for a condition on the successful runs' job names."""
    for each in shops:
        each.configure(cron=cron, since=week(2))
    shop, folders = shops[0], [each.folder for each in shops]
    port = free_port()
    log = shop.folder / "ui.log"
    command = [sys.executable, "-m", "rsi_pipeline", "ui", *folders, f"--port={port}"]
    with dg.DagsterInstance.from_config(str(dagster_home())) as instance, log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)

        def until(condition):
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not condition([run.job_name for run in instance.get_runs() if run.is_success]):
                # One tick each is enough, and each takes half a minute.
                if instance.get_runs_count() >= len(shops):
                    for state in instance.all_instigator_state(instigator_type=SCHEDULE):
                        if state.is_running:
                            instance.update_instigator_state(state.with_status(STOPPED))
                failed = [run.job_name for run in instance.get_runs() if run.is_failure]
                alive = process.poll() is None and time.monotonic() < deadline
                assert alive and set(failed) <= {"other_observe"}, log.read_text()[-5000:]
                time.sleep(0.5)

        try:
            yield until
            pages = re.search(r"Pages: +(\S+)", log.read_text())[1]
            with httpx.Client(follow_redirects=True, timeout=PATIENCE_SECONDS) as client:
                assert f"127.0.0.1:{port}" in client.get(pages).text
                links = client.post(f"http://127.0.0.1:{port}/graphql", json={"query": LINKS})
            assert f"{pages}/agents/shop/agreement" in links.text
        finally:
            for run in instance.get_runs():
                if not run.is_finished:
                    instance.run_coordinator.cancel_run(run.run_id)
            process.send_signal(signal.SIGINT)
            process.wait(120)


def tick(shop):
    """What the schedule's run does."""
    launch(load_agent(shop.folder), "observe", "tick", (week(2), week(0)), {TICK_TAG: "true"})


def test_a_tick_leads_to_one_pull_request_and_a_merge_to_the_next_round(shop, github, endpoint):
    """Another agent ticks at the same minute, and fails once."""
    shop.traffic()
    other = Shop(shop.folder.with_name("other"), endpoint)
    other.configure(name="other")
    other.rubric(JUDGED)
    other.traffic(1, topic="password")
    grade = endpoint.script["grade"]
    endpoint.script["grade"] = lambda r: grade(r) if endpoint.made("grade")[1:] else failure(401)
    with daemon(shop, other, cron="* * * * *") as until:
        until(lambda done: "shop_publish" in done)
        (first,) = github.pulls
        edited = github.files(first["head"]["ref"])["prompt.md"]
        assert (RULES["refund"] in edited, github.files("main")["prompt.md"]) == (True, PROMPT)

        shop.traffic(240, start=120, ago=0, prompt=edited)
        github.merge(first)
        tick(shop)
        until(lambda done: done.count("shop_publish") == 2 and "other_improve" in done)
    with dg.DagsterInstance.from_config(str(dagster_home())) as instance:
        runs = [run for run in instance.get_runs() if "rsi/budget" in run.tags]
    tries = Counter((run.job_name, run.tags["rsi/budget"]) for run in runs)
    assert [(job, n) for (job, _), n in tries.items() if n > 1] == [("other_observe", 2)]
    _, second = github.pulls
    with shop.session() as session:
        merged, proposed = session.store.rounds.trials()
    assert (merged.proposal.state, proposed.candidate.baseline) == ("merged", edited)
    assert all(rule in github.files(second["head"]["ref"])["prompt.md"] for rule in RULES.values())


def fail_in_a_process(lane, *sites):
    code = """if True:
        import contextlib, sys, rsi_pipeline
        for site in sys.argv[2:]:
            watch = rsi_pipeline.watch(sys.argv[1], site=site, timeout=99)
            with contextlib.suppress(KeyError), watch:
                raise KeyError("a redesign")
    """
    subprocess.run([sys.executable, "-c", code, lane.folder, *sites], check=True)


def test_a_burst_from_two_processes_is_dispatched_once_across_a_restart(lane, github):
    lane.use_repository(github)
    lane.coding_agent(f"{MENDS} if '`both`' in given['stdin'] else open('app.txt', 'w')")
    fail_in_a_process(lane, *["four"] * 2, *["alone"] * 5, *["both", "untested"] * 3)
    fail_in_a_process(lane, *["four", "both", "untested"] * 2)
    with daemon(lane.shop) as until:
        until(lambda done: done.count("shop_act") == 2)
    lane.fail("ababa", site="both", error="KeyError: 'a redesign'")
    with lane.shop.session() as session:
        labels.label_and_group(session.agent.config, session.store, session.gateway)
    with daemon(lane.shop) as until:
        until(ticked_since(time.time()))
    assert {cluster.site: (cluster.failures, cluster.status) for cluster in lane.clusters()} == {
        "four": (4, "watching"),
        "alone": (5, "watching"),
        "both": (10, "pull request open"),
        "untested": (5, "dispatch failed"),
    }
    assert ([pull["draft"] for pull in github.pulls], len(lane.noted())) == ([True], 2)


def ticked_since(moment):
    def condition(_):
        with dg.DagsterInstance.from_config(str(dagster_home())) as instance:
            (state,) = [s for s in instance.all_instigator_state() if "failures" in s.name]
            ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, after=moment)
        return any(tick.skip_reason == "Nothing is due." for tick in ticks)

    return condition


@pytest.mark.skipif(not REDIS, reason="Redis is not installed")
def test_the_compose_files_commands_take_a_tick_to_a_pull_request(shop, github, hook, postgres):
    os.environ["RSI_DATABASE_URL"] = postgres.new_database()
    shop.configure(judge={"shard_traces": 40}, alerts={"webhook_env": "HOOK"})
    shop.traffic(80)
    shop.traffic(40, start=80, ago=2)
    with closing(Redis()) as redis, closing(Deployment(shop, redis)) as services:
        services.environment["RSI_STALL_SECONDS"] = "120"  # so the watchdog looks more often
        services.start("code", "worker", "worker 2", "pages", "receiver")
        services.wait_for("code")
        services.start("webserver", "daemon")
        services.wait_for("pages", "receiver", "webserver", "worker", "daemon")
        observing = services.tick()
        wait_until(lambda: hook.bodies, says=services.logs)

        assert [(body["event"], body["url"]) for body in hook.bodies] == [
            ("proposal", pull["html_url"]) for pull in github.pulls
        ]
        started = services.instance.all_logs(observing, dg.DagsterEventType.STEP_START)
        assert sum("shop_judge[" in event.step_key for event in started) == 3
        pages = f"http://127.0.0.1:{services.ports['3001']}"
        assert httpx.get(f"{pages}/agents/shop/", timeout=None).status_code == 401
        runs = [services.instance.all_logs(run.run_id) for run in services.instance.get_runs()]
        files = [
            path.read_text(errors="replace")
            for path in services.folder.rglob("*")
            if path.is_file()
        ]
        assert PASSWORD not in str([runs, services.instance.get_runs(), files])
    assert list(services.folder.rglob("*.db")) == []
