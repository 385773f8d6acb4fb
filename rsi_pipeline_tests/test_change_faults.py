"""Ways in which `rsi test` could give a wrong verdict, or lose a file."""

import json
from pathlib import Path

import pytest

from rsi_pipeline.config import Model
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.models.profiles import renamed
from rsi_pipeline_tests import test_components as components
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import HELDOUT, PROMPT, SEARCHED, number_in, row
from rsi_pipeline_tests.test_changes import BETTER, REWORDED, failing_on

pytestmark = pytest.mark.slow


def test_a_resumed_try_does_not_share_its_number_with_a_newer_one(shop, ask):
    shop.traffic(120, ago=12)
    assert ask(REWORDED)[0] == 4
    shop.traffic(120, start=120)
    newer = ask(f"Hello. {PROMPT}")[1]
    resumed = ask(REWORDED)[1]
    assert resumed["cost"]["calls"] > 0
    assert resumed["try"]["number"] != newer["try"]["number"]


def test_evidence_that_left_the_window_does_not_rule_out_a_loss(shop, ask, endpoint):
    endpoint.script["agent"] = failing_on("cheap", [n for n in HELDOUT if n >= 300][2::3])
    shop.traffic(300, ago=12, topic="password")
    assert ask(None, "--agent-model", "cheap", "--not-worse", "10")[0] == 0
    shop.traffic(300, start=300, topic="password")
    code, found = ask(None, "--agent-model", "cheap", "--not-worse", "10")
    assert code != 0, found["verdict"]["gain"]


def test_quoting_messages_that_five_subjects_sent_is_no_gain(shop, ask, endpoint):
    def agent(request):
        known, _, message = request.text.rpartition("Message: ")
        return {"queue": "billing"} if message.strip() in known else script.agent(request)

    endpoint.script["agent"] = agent
    inputs = [row(n, "refund")["input"] for n in HELDOUT[:200:5]]
    shop.log(row(n, "refund", input=inputs[i // 5]) for i, n in enumerate(HELDOUT[:200]))
    shop.log(row(n, "refund") for n in SEARCHED)
    code, found = ask("\n".join([*(each["message"] for each in inputs), PROMPT]))
    assert code != 0, found["verdict"]["gain"]


def test_quoting_messages_as_the_raw_log_spells_them_is_no_gain(shop, ask, endpoint):
    def agent(request):
        is_known = request.text.count(f"c{number_in(request):05}x") > 1
        return {"queue": "billing"} if is_known else script.agent(request)

    def message(number):
        return f"Hello,\n{row(number, 'refund')['input']['message']}"

    endpoint.script["agent"] = agent
    shop.log(row(n, "refund", input={"message": message(n)}) for n in range(120))
    code, found = ask("\n".join([*(json.dumps(message(n)) for n in HELDOUT if n < 120), PROMPT]))
    assert code != 0, found["verdict"]["gain"]


def test_a_model_of_the_same_provider_keeps_the_settings_without_a_prefix():
    model = Model(name="gpt-4o", api_key_env="OUR_KEY", max_tokens=77)
    assert renamed(model, "gpt-4o-mini") == model.model_copy(update={"name": "gpt-4o-mini"})


def test_the_report_does_not_overwrite_the_baseline(shop, rsi):
    Path("new.md").write_text(BETTER)
    rsi("test", shop.folder, "--prompt", "new.md", "--markdown", shop.folder / "prompt.md")
    assert (shop.folder / "prompt.md").read_text() == PROMPT


def test_a_failed_test_leaves_no_old_verdict_in_the_report(shop, rsi):
    Path("comment.md").write_text("**Accepted.**")
    Path("new.md").write_text("\n")
    assert rsi("test", shop.folder, "--prompt=new.md", "--markdown=comment.md").error
    assert "Accepted" not in Path("comment.md").read_text()


def test_a_model_that_skips_a_component_is_not_proven_no_worse(tmp_path, endpoint, rsi):
    def agent(request):
        answer = components.agent(request)
        is_skipped = request.body["model"] == "cheap" and answer == {"task": "assess"}
        return {"task": "search"} if is_skipped else answer

    hiring = components.Hiring(tmp_path / "hiring", endpoint)
    endpoint.script["agent"] = agent
    dimensions = load_agent(hiring.folder).rubric.dimensions
    kept = (d for d in dimensions if d.component not in ("", "supervisor"))
    hiring.rubric(*(d.model_dump(exclude_defaults=True) for d in kept))
    result = rsi("test", hiring.folder, "--json", "--agent-model=cheap", "--not-worse=25")
    verdict = json.loads(result.out)["verdict"]
    assert result.error != 0, (verdict["untested"], verdict["gain"])
