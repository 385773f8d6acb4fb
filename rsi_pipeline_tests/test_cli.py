import json
import random
import signal
import subprocess
import sys
import threading

import pytest

from rsi_pipeline._util.progress import time_left
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, git, row, week

pytestmark = pytest.mark.litellm


def test_run_reports_the_whole_round(shop, rsi):
    shop.use_git()
    shop.traffic()
    report = rsi("run", shop.folder, "--json").json
    assert report["scorecard"]["issues"][0]["title"] == "Refund requests miss billing"
    assert report["verdict"]["status"] == "accepted"
    assert report["proposal"]["branch"] in git(shop.folder, "branch")
    assert report["cost"]["tokens"] == 15 * report["cost"]["calls"] > 0

    again = rsi("run", shop.folder)
    for part in ("Refund requests miss", "+- Send refund", "Accepted.", "no model calls"):
        assert part in again.out
    assert rsi("issues", shop.folder, "--json").json == report["scorecard"]


def test_ctrl_c_says_how_to_go_on_and_the_next_run_finishes(shop, endpoint, rsi):
    shop.traffic()
    diagnose, reached, stopped = endpoint.script["diagnose"], threading.Event(), threading.Event()

    def held(request):
        reached.set()
        stopped.wait(60)
        return diagnose(request)

    endpoint.script["diagnose"] = held
    with subprocess.Popen(
        [sys.executable, "-m", "rsi_pipeline", "run", shop.folder],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as process:
        assert reached.wait(300)
        process.send_signal(signal.SIGINT)
        stopped.set()
        errors = process.communicate()[1]
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    assert "run the same command to go on" in errors
    assert rsi("run", shop.folder, "--json").json["verdict"]["status"] == "accepted"


def test_a_new_folder_runs_and_says_that_it_has_no_traces(rsi, tmp_path):
    (tmp_path / "my agent").mkdir()
    (tmp_path / "my agent/prompt.md").write_text("My own prompt.")
    assert "prompt.md" not in rsi("init", "my agent", "--json").json["files"]
    assert (tmp_path / "my agent/prompt.md").read_text() == "My own prompt."
    assert (
        rsi("run", "my agent", "--json").json["round"]["reason"].startswith("There are no traces")
    )
    assert "has an agent.yaml already" in rsi("init", "my agent").error


def test_an_agent_may_lie_anywhere_in_its_repository(shop, rsi, tmp_path):
    git(tmp_path, "init", "--initial-branch=main")
    git(tmp_path, "add", "shop/prompt.md")
    git(tmp_path, "commit", "-m", "First prompt")
    shop.configure(repository={"git": "."})
    shop.traffic()
    branch = rsi("run", shop.folder, "--json").json["proposal"]["branch"]
    assert git(tmp_path, "diff", "--name-only", "main", branch) == "shop/prompt.md\n"


def test_backfill_observes_its_weeks_and_never_proposes(shop, endpoint, rsi):
    for ago in (1, 2, 3, 4):
        shop.traffic(40, start=ago * 40, ago=ago)
    report = rsi("backfill", shop.folder, "--from", week(3), "--to", week(2), "--json").json
    assert [w["scored"] for w in report["scorecard"]["weeks"]] == [40, 40]
    weeks = rsi("issues", shop.folder, "--json").json["weeks"]
    assert [w["status"] for w in weeks[:4:3]] == ["not judged"] * 2
    assert not endpoint.made("propose") + endpoint.made("agent")


def test_check_reaches_each_model_once_and_warns(shop, endpoint, rsi):
    shop.rubric(JUDGED, CHECKED | {"output": "que"})
    (shop.folder / "prompt.md").write_text("Route {mesage}.")
    shop.traffic(20)
    report = rsi("check", shop.folder, "--json").json
    assert sorted(r.body["model"] for r in endpoint.requests) == ["agent", "l1", "l2", "proposer"]
    assert report["estimate"]["observe"]["calls"] >= 20
    assert report["estimate"]["total"]["dollars"] is None
    for part in ("{mesage}", "output has que", "no verdict is possible"):
        assert part in " ".join(report["warnings"])
    endpoint.close()
    assert "cannot be used" in rsi("check", shop.folder).error


def test_check_counts_what_is_still_to_judge(shop, endpoint, rsi):
    endpoint.script["agent"] = lambda _: "OK"

    def calls():
        return rsi("check", shop.folder, "--json").json["estimate"]["observe"]["calls"]

    shop.traffic(40)
    shop.observe()
    assert calls() == 0
    shop.rubric(JUDGED)
    everything = calls()
    shop.configure(budget={"traces_per_week": 10})
    assert (everything >= 40, 10 <= calls() < everything / 3) == (True, True)


def test_inspect_sets_aside_a_bad_file_and_a_reused_id(shop, rsi):
    shop.log([row(1), row(2), row(1, output="Another answer.")])
    (shop.folder / "traces/other.csv").write_text("question,answer\nHi,Hello\n")
    result = rsi("inspect", shop.folder / "traces", "--json")
    assert [trace["id"] for trace in result.json] == ["t1", "t2"]
    assert "other.csv has no column named input" in result.err
    assert "log.jsonl, row 3: its id belongs to another trace" in result.err


def test_inspect_needs_no_store_and_keeps_escapes_out_of_the_terminal(rsi, tmp_path):
    steps = [{"kind": "tool", "name": "find", "arguments": {"a": 1}, "result": "none"}]
    (tmp_path / "a.jsonl").write_text(json.dumps(row(1, steps=steps, output="\x1b[2J")) + "\n{")
    result = rsi("inspect", "a.jsonl", "--json")
    assert result.json[0]["tool_calls"] == [
        {"name": "find", "arguments": {"a": 1}, "result": "none"}
    ]
    assert "a.jsonl, row 2" in result.err
    assert "\x1b" not in rsi("inspect", "a.jsonl").out
    assert not (tmp_path / "home").exists()


def test_inspect_reads_real_chat_logs(rsi, public_data):
    (file, *_) = sorted(public_data.glob("traces/*openai*/*.jsonl"))
    traces = rsi("inspect", file, "--json").json
    assert len(traces) == len(file.read_text().strip().split("\n"))
    assert all(trace["input"] and (trace["output"] or trace["tool_calls"]) for trace in traces)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere"], "has no agent.yaml"),
        (["inspect", "nothing.csv"], "nothing.csv: No such file"),
        (
            ["init", "a", "--example", "chess"],
            "Choose from doc_fixer, event_desk, form_filler, hiring_assistant",
        ),
        (["init", "a", "--example", "support_routing"], "needs --data"),
        (["backfill", "shop", "--from=2020-01-01", "--to=2020-02-01"], "earlier `since`"),
        (["backfill", "shop", "--from=2026-02-01", "--to=2026-01-01"], "lies after --to"),
        (["run", "shop", "--model", "openai/any-model"], "Set OPENAI_API_KEY"),
    ],
)
def test_a_failure_is_one_line_with_its_mend(shop, rsi, tmp_path, arguments, message):
    shop.traffic(8)
    error = rsi(*arguments).error
    assert (message in error, "\n" in error) == (True, False), error
    assert not (tmp_path / "a").exists()


def test_members_follow_from_the_seed(rsi, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        rsi("init", name, "--example", "user_understanding", "--seed", seed)
    a, b, c = ((tmp_path / name / "inputs.jsonl").read_text() for name in "abc")
    assert a == b != c
    agent, first = load_agent(tmp_path / "a"), json.loads(a.partition("\n")[0])
    assert len(agent.rubric.dimensions) == 15
    checked = {d.check.reference for d in agent.rubric.dimensions if d.check} - {""}
    assert checked == set(first["reference"])


def test_routing_follows_the_benchmarks_protocol(rsi, tmp_path, public_data):
    data = public_data / "banking77"
    assert not rsi("init", "r", "--example", "support_routing", "--data", data, "--seed", 2).error
    queues = sorted(random.Random(2).sample(json.loads((data / "categories.json").read_text()), 20))
    assert load_agent(tmp_path / "r").output_schema["properties"]["queue"]["enum"] == queues
    assert ", ".join(queues) in (tmp_path / "r/prompt.md").read_text()


def test_the_demo_runs_the_whole_loop(rsi, endpoint, tmp_path):
    """The scripted agent answers with its whole prompt."""
    endpoint.script["agent"] = lambda r: {"answer": r.body["messages"][0]["content"]}
    endpoint.script["diagnose"] = lambda _: {
        "quotation": "14",
        "mistake": "Old.",
        "cause": "prompt",
    }
    endpoint.script["compare"] = lambda r: {
        "repeats": "yes" if "14" in r.fields["second"] else "no"
    }
    result = rsi("demo", "--model", "any", "--api-base", endpoint.url, "--json")
    candidate = result.json["candidate"]
    assert candidate["prompt"] == candidate["baseline"].replace("14 days", "30 days")
    assert (result.json["proposal"]["state"], "planted" in result.err) == ("open", True)


@pytest.mark.parametrize(
    ("done", "seconds", "told"),
    [(100, 120, "25% done, and about 6 minutes left"), (500, 120, "Nearly done")],
)
def test_the_demo_says_how_long_is_left(done, seconds, told):
    assert told in time_left(done, 400, seconds)
