import gzip
import json
import os
import resource
import subprocess
import sys
import threading
import time

import dagster as dg
import pytest
import sqlalchemy as sa

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.defs import automation, retention, watchdog
from rsi_pipeline.defs.agents import definitions_for, find_agents
from rsi_pipeline.defs.instance import open_instance
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.defs.resources import BUDGET_TAG
from rsi_pipeline.loop.round import ingest
from rsi_pipeline.ops import alerts, erasure
from rsi_pipeline.store import tables
from rsi_pipeline_tests.support.deployment import COMPOSE
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.servers import free_port
from rsi_pipeline_tests.support.shop import JUDGED, Shop, numbers, row, trace, week
from rsi_pipeline_tests.test_dagster import execute, sense

TICK = range_tags(week(1), week(0)) | {automation.TICK_TAG: "true", BUDGET_TAG: "tick"}


@pytest.fixture
def instance():
    with open_instance() as opened:
        yield opened


def all_text(shop):
    """Every row of the store and of Dagster's, and every byte in the home folder."""
    files = [path.read_bytes() for path in rsi_home().rglob("*") if path.is_file()]
    with shop.session() as session:
        names = sa.inspect(session.store.database.engine).get_table_names()
        rows = [session.store.database.read(sa.text(f'SELECT * FROM "{name}"')) for name in names]
    return b"".join(files).decode(errors="replace") + str([list(map(tuple, r)) for r in rows])


def test_an_erased_subject_is_gone_everywhere_and_stays_gone(each_store, lane, endpoint, rsi):
    shop, diagnose = lane.shop, endpoint.script["diagnose"]
    endpoint.script["diagnose"] = lambda r: (
        diagnose(r) | {"quotation": r.fields["input"]["message"]}
    )
    shop.configure(since=week(1))
    shop.traffic()
    shown = next(n for n in numbers("train") if n % 4 == 0)
    lane.fail("a", subject=f"customer-{shown}", error=f"Nothing for c{shown:05}x")
    lane.tick()
    assert not rsi("run", shop.folder).error
    shop.review(lambda _: 1)
    with shop.session() as session:
        paired = int(session.store.rounds.trials()[0].pairs[0].subject.removeprefix("customer-"))
    traces = [f"c{shown:05}x", f'customer-{shown}"', f"customer-{paired}'", f'customer-{paired}"']
    assert all(text in all_text(shop) for text in traces[:2])

    erased = rsi("store", "erase", f"customer-{shown}", "--json").json["shop"]
    assert (erased["traces"], erased["failures"]) == (1, 1)
    assert not rsi("store", "erase", f"customer-{paired}", shop.folder).error
    shop.traffic(1, start=500)  # so the file is read again
    lane.fail("a", subject=f"customer-{shown}")
    shop.observe()
    text = all_text(shop)
    assert [text[: text.index(each) + 99][-400:] for each in traces if each in text] == []
    assert rsi("issues", shop.folder, "--json").json["weeks"][0]["traces"] == 119
    assert not rsi("report", shop.folder).error


def test_a_failure_that_names_only_an_erased_trace_does_not_come_back(lane, rsi):
    lane.shop.log([row(1), row(2)])
    lane.shop.observe()
    assert not rsi("store", "erase", "customer-1").error
    for number in (1, 2):
        lane.fail("a", trace_id=f"t{number}", error=f"Nothing for case-{number}")
    text = all_text(lane.shop)
    assert ("case-1" in text, "case-2" in text) == (False, True)


def test_a_subject_is_erased_by_the_address_that_redaction_hid(shop, rsi):
    shop.log([row(1, subject="ada@example.com"), row(2)])
    shop.observe()
    assert rsi("store", "erase", "ada@example.com", "--json").json["shop"]["traces"] == 1
    checkup = rsi("check", shop.folder, "--json").json
    assert (checkup["traces"], checkup["new_traces"]) == (1, 0)


def test_an_erasure_waits_for_the_judge_and_needs_no_folder(each_store, shop, endpoint, rsi):
    shop.rubric(JUDGED)
    shop.log([row(3, output="a NUL: \0, and its escape: \\u0000")])
    shop.log([row(7)])
    erasing = threading.Thread(target=lambda: erasure.erase(shop.session().store, "customer-7"))

    def grade(request):
        if "c00007x" in request.text:
            erasing.start()
            erasing.join(1)
        return {"note": request.fields["input"]["message"], "level": 3}

    endpoint.script["grade"] = grade
    shop.observe()
    erasing.join()
    with shop.session() as session:
        kept = [
            session.store.database.read(table.select()) for table in (tables.scores, tables.replies)
        ]
        assert session.store.traces.by_id(["t3"])["t3"].output.endswith("\\u0000")
    assert ("c00007x" in str(kept), "c00003x" in str(kept)) == (False, True)
    assert not rsi("slope", shop.folder).error
    (shop.folder / "agent.yaml").unlink()
    assert rsi("store", "erase", "customer-3", "--json").json["shop"]["traces"] == 1


def test_a_tick_goes_on_to_its_round_though_its_log_is_erased(each_store, shop, endpoint, instance):
    shop.rubric(JUDGED)
    shop.traffic(1, start=1)
    grade, forgotten = endpoint.script["grade"], []

    def erase_meanwhile(request):
        forgotten.append(retention.forget_runs(instance, "shop", retention.showing({"c00001x"})))
        return grade(request)

    endpoint.script["grade"] = erase_meanwhile
    assert execute(shop, instance, "observe", tags=TICK).success
    (request,) = sense(shop, instance, "after_tick").run_requests
    assert (forgotten[0], request.job_name) == (1, "shop_improve")


def test_the_agent_is_not_run_again_on_an_erased_subjects_input(shop, endpoint, rsi):
    (shop.folder / "inputs.jsonl").write_text(json.dumps(row(3, ago=0)))
    shop.configure(inputs="inputs.jsonl")
    assert not rsi("store", "erase", "customer-3", shop.folder).error
    with shop.session() as session:
        ingest(session, [week(0)])
    assert endpoint.requests == []


def test_retention_removes_old_text_and_keeps_the_counts(each_store, lane, rsi):
    shop, case = lane.shop, numbers("train")[0]
    shop.traffic(30, ago=4)
    shop.traffic(4, start=30)
    lane.fail("ab", hours_ago=24 * 30, error="An old error")
    lane.tick()
    assert not rsi("backfill", shop.folder, "--from", week(4), "--to", week(1)).error
    assert not rsi("regressions", shop.folder, "--add", f"t{case}").error
    card = rsi("issues", shop.folder, "--json").json
    assert "Set retention_weeks" in rsi("store", "prune", shop.folder).error

    shop.configure(retention_weeks=2)
    removed = rsi("store", "prune", shop.folder, "--json").json
    assert (removed["traces"], removed["failures"], removed["runs"]) == (29, 2, 1)
    assert (rsi("issues", shop.folder, "--json").json, lane.clusters()[0].failures) == (card, 2)
    with shop.session() as session:
        kept = (tables.traces, tables.scores, tables.diagnoses, tables.failures)
        text = str([session.store.database.read(sa.select(table.c.body)) for table in kept])
    assert [n for n in range(34) if f"c{n:05}x" in text] == [case, 30, 31, 32, 33]
    assert "An old error" not in text

    shop.rubric(JUDGED)  # a new judge cannot read them, so their scores stand
    shop.observe()
    assert rsi("issues", shop.folder, "--json").json["weeks"][0]["scored"] == 30
    assert not rsi("report", shop.folder).error


def test_the_last_kept_week_keeps_its_text(shop):
    shop.configure(retention_weeks=2)
    with shop.session() as session:
        session.store.traces.add([trace(2, ago=2), trace(3, ago=3)])
        erasure.remove_old_text(session.agent, session.store)
        assert [each.id for each in session.store.traces.between(week(3), week(0))] == ["t2"]


def test_a_webhook_hears_only_of_its_events_and_of_what_is_late_enough(shop, hook):
    events = ["proposal", "run_overdue"]
    shop.configure(alerts={"webhook_env": "HOOK", "events": events, "overdue_hours": 5})
    due = [alerts.Alert(event, "one", "Text.") for event in ("run_failed", "proposal")]
    due += [alerts.Alert("run_overdue", str(hours), "Text.", hours=hours) for hours in (4, 5)]
    with shop.session() as session:
        alerts.send(session.agent, session.store, due)
    assert [body["event"] for body in hook.bodies] == events


def test_each_event_is_sent_once_even_if_the_webhook_was_down(shop, github, endpoint, hook, rsi):
    shop.configure(alerts={"webhook_env": "HOOK"}, budget={"calls": 5}, since=week(1))
    shop.traffic()
    assert "budget of 5" in rsi("run", shop.folder).error
    shop.configure(budget={"calls": None})
    script = endpoint.script
    endpoint.always(failure(401))
    assert "cannot be used" in rsi("run", shop.folder).error
    endpoint.script = script
    shop.propose()
    with shop.session() as session:
        session.store.marks.set(watchdog.WATCHED_SINCE, time.time() - 8.1 * 86_400)

    hook.status = 500
    assert "The webhook in HOOK failed" in rsi("alerts", shop.folder).error
    hook.status = 200
    sent = {each["event"]: each for each in rsi("alerts", shop.folder, "--json").json["sent"]}
    assert sorted(sent) == ["budget_spent", "proposal", "run_failed", "run_overdue"]
    assert sent["proposal"]["url"] == github.pulls[0]["html_url"]
    assert "HTTP 401" in sent["run_failed"]["text"]
    assert rsi("alerts", shop.folder, "--json").json == {"sent": []}


def test_a_typo_in_an_agents_file_reaches_the_webhook_that_it_had(
    shop, endpoint, instance, hook, rsi
):
    shop.configure(alerts={"webhook_env": "HOOK"})
    sense(shop, instance, "watchdog")
    (shop.folder / "agent.yaml").write_text("name: [")
    other = Shop(shop.folder.with_name("other"), endpoint)
    other.configure(name="other")
    os.environ["RSI_AGENTS"] = f"{shop.folder}:{other.folder}"
    sensor = definitions_for(*find_agents()).resolve_sensor_def("agents_that_do_not_load_watchdog")
    with pytest.raises(dg.Failure, match=r"agent\.yaml"):
        sensor.evaluate_tick(dg.build_sensor_context(instance=instance))
    assert "agent.yaml" in rsi("alerts", shop.folder).error
    (sent,) = hook.bodies
    assert (sent["event"], sent["agent"], "agent.yaml" in sent["text"]) == (
        "run_failed",
        "shop",
        True,
    )


def test_a_webhook_can_be_tried_and_hears_of_a_store_that_is_down(shop, hook, rsi):
    os.environ["UNSET"] = " "  # a blank is no address
    shop.configure(alerts={"webhook_env": "UNSET"})
    assert "UNSET is not set" in str(rsi("check", shop.folder, "--json").json["warnings"])
    assert "Set UNSET" in rsi("alerts", shop.folder).error
    shop.configure(alerts=[{"webhook_env": "UNSET"}, {"webhook_env": "HOOK"}])
    assert "Set UNSET" in rsi("alerts", shop.folder, "--test").error
    shop.configure(alerts=[{"webhook_env": "HOOK"}])
    assert not rsi("alerts", shop.folder, "--test").error
    os.environ["RSI_DATABASE_URL"] = f"postgresql://rsi:a-password@127.0.0.1:{free_port()}/rsi"
    assert "its server is up" in rsi("alerts", shop.folder).error
    assert [each["event"] for each in hook.bodies] == ["test", "test", "run_failed"]
    assert "a-password" not in str(hook.bodies)


def test_a_dead_tick_is_failed_and_tried_again_on_the_same_budget(shop, instance, monkeypatch):
    monkeypatch.setattr(automation, "FIRST_RETRY_SECONDS", 0)
    dead = dg.DagsterRun("shop_observe", tags=TICK, status=dg.DagsterRunStatus.NOT_STARTED)
    instance.add_run(dead)
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "shop_observe"), dead.run_id)
    sense(shop, instance, "watchdog")
    assert not sense(shop, instance, "after_tick").run_requests

    os.environ["RSI_STALL_SECONDS"] = "0.001"
    watchdog.watch(instance, load_agent(shop.folder))
    del os.environ["RSI_STALL_SECONDS"]
    (again,) = sense(shop, instance, "after_tick").run_requests
    assert (again.job_name, TICK.items() <= again.tags.items()) == ("shop_observe", True)

    shop.rubric(JUDGED)
    shop.configure(budget={"calls": 1})
    shop.traffic(4)
    assert not execute(shop, instance, "observe", tags=again.tags).success
    assert not sense(shop, instance, "after_tick").run_requests  # a spent budget stays spent


def test_the_compose_file_keeps_its_promises():
    for service in COMPOSE["services"].values():
        assert service["healthcheck"]["test"]
        assert service.get("build") == "." or service["user"] != "root"
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for name, value in service["environment"].items():
            is_secret = name.endswith(("PASSWORD", "TOKEN", "KEY", "AUTH", "BASE_URL", "KER_URL"))
            assert "${" in value or not is_secret


@pytest.mark.parametrize(
    ("name", "make", "said"),
    [
        ("long.jsonl", lambda: b'{"input": "' + b"a" * 40_000_000 + b'"}', "32,000,000 bytes"),
        (
            "deep.jsonl",
            lambda: b'{"output": 1, "input": ' + b"[" * 300 + b"]" * 300 + b"}",
            "nested",
        ),
        ("wide.jsonl", lambda: b'{"input": [' + b"{}," * 10**7 + b"1]}", "objects and lists"),
        ("deeper.json", lambda: b"[" * 1_000_000, "nested too deeply"),
        ("bomb.json.gz", lambda: gzip.compress(b" " * 10**7) * 2000, "over 512 MB"),
        ("bomb.csv.gz", lambda: gzip.compress(b"a" * 10**7) * 2000, "over 512 MB"),
        ("bomb.jsonl.gz", lambda: gzip.compress(b"\n" * 10**7) * 2000, "times its size"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path, name, make, said):
    (tmp_path / name).write_bytes(make())
    done = subprocess.run(
        [sys.executable, "-m", "rsi_pipeline", "inspect", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, said in done.stderr, name in done.stderr) == (1, True, True), (
        done.stderr
    )
