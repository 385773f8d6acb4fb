import json
from pathlib import Path

import pytest

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.onboarding import draft_prompt
from rsi_pipeline.onboarding.draft_prompt import find_prompt
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import PROMPT, is_heldout, row, trace

CRITERION = {"name": "Right queue!", "rule": "It fits.", "question": "Fit?"}


def draft(request):
    """Its third criterion copies a customer's case number."""
    copying = {"name_3": "Copy", "rule_3": request.fields["examples"][0]["input"]["message"]}
    return {f"{key}_{n}": text for key, text in CRITERION.items() for n in (1, 2, 3)} | copying


@pytest.fixture
def init(endpoint, rsi):
    for name, numbers in (("a [1].jsonl", range(20)), ("b.jsonl", range(20, 40))):
        rows = [row(n) | {"prompt": PROMPT} for n in numbers]
        Path(name).write_text("\n".join(map(json.dumps, rows)))

    def grade(request):
        keys = request.body["response_format"]["json_schema"]["schema"]["properties"]
        wrong = "Fit?" in request.text and "general" in request.text
        return {key: [] if "evidence" in key else "no" if wrong else "yes" for key in keys}

    endpoint.script |= {"grade": grade, "draft": draft}
    model = ["--model", "scripted", "--api-base", endpoint.url]
    return lambda: rsi("init", "mine", "--from", "a [1].jsonl", "b.jsonl", *model, "--json")


def test_traces_become_an_agent_with_a_draft_that_was_tried(init, endpoint, rsi):
    made = init().json
    assert (made["traces"], Path("mine/prompt.md").read_text()) == (40, PROMPT)
    assert load_agent(Path("mine")).rubric.names() == ["completeness", "right_queue"]
    assert set(made["levels"]["right_queue"]) == {1, 3}
    assert made["warnings"] == ["completeness gave all 5 traces level 3. It may be too easy."]
    assert not any(map(is_heldout, endpoint.requests))
    assert rsi("check", "mine", "--json").json["traces"] == 40


def test_a_failure_leaves_nothing_so_that_the_command_can_be_repeated(init, endpoint):
    working = dict(endpoint.script)
    endpoint.always(script.failure(404))
    assert "scripted" in init().error
    endpoint.script = working | {"draft": lambda _: "Sure! Here is a rubric."}
    assert "drafted nothing" in init().json["warnings"][0]


def test_a_trace_that_a_filter_refuses_does_not_stop_the_draft(init, endpoint):
    def filtering(request):
        is_first = request.fields["examples"] == endpoint.made("draft")[0].fields["examples"]
        return (400, {"error": {"code": "content_filter"}}) if is_first else draft(request)

    endpoint.script["draft"] = filtering
    assert "right_queue" in init().json["levels"]


def test_the_date_is_not_frozen_though_the_newest_traces_are_all_of_one_day():
    traces = [
        trace(250 * day + n, time=f"2026-11-0{day}").but(prompt=f"Be kind.\nToday is day {day}.")
        for day in (1, 2, 3)
        for n in range(250)
    ]
    assert find_prompt(traces, Redactor().text)[0] == "Be kind.\n{part_1}"


def test_only_a_sample_of_a_long_log_is_compared(monkeypatch):
    compared = []
    monkeypatch.setattr(draft_prompt, "are_alike", lambda *pair: not compared.append(pair))
    traces = [trace(n).but(prompt="Be kind.") for n in range(1000)]
    assert find_prompt(traces, Redactor().text)[0] == "Be kind."
    assert len(compared) <= draft_prompt.NEWEST


def test_of_a_filled_template_only_the_shared_lines_are_kept():
    traces = [
        trace(n).but(prompt=f"Be kind.\nThe user is number {n}.\nBe brief.") for n in range(5)
    ]
    prompt, (note,) = find_prompt(traces, Redactor().text)
    assert (prompt, "your template" in note) == ("Be kind.\n{part_1}\nBe brief.", True)


def test_a_prompt_with_a_regular_users_details_is_not_taken_for_the_template():
    traces = [
        trace(n, subject=f"user-{n % 3}").but(
            prompt=f"Be kind.\nThe user lives at {n % 3} Elm Row."
        )
        for n in range(12)
    ]
    assert find_prompt(traces, Redactor().text)[0] == "Be kind.\n{part_1}"


def test_a_drafted_rule_is_kept_whole_whatever_its_name(init, endpoint):
    rule = "It is kind, and it is clear. " * 20 + "It ends."
    criterion = CRITERION | {"name": "礼貌", "rule": rule}
    endpoint.script["draft"] = lambda r: draft(r) | {f"{k}_1": v for k, v in criterion.items()}
    assert not init().error
    assert [d.description for d in load_agent(Path("mine")).rubric.dimensions][1] == rule
