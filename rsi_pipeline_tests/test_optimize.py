import pytest

from rsi_pipeline._util.errors import ModelDown, RsiError
from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.guards import Guards, UserData
from rsi_pipeline.loop.optimize.parts import Parts
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.runners.template import render
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import QUEUES, RULES, completion, failure
from rsi_pipeline_tests.support.shop import PROMPT, numbers, row, trace

TEMPLATE = 'Answer {question} using {my key}. Return {"a": 1}'


def refusal(baseline, edited, *traces):
    return Guards(baseline, 0.5, UserData(traces, baseline)).refusal(Wording(edited))


def test_placeholders_must_not_change_and_json_is_none():
    assert "drops {my key}" in refusal(TEMPLATE, TEMPLATE.replace("{my key}", "it"))
    assert "adds {{other}}" in refusal(TEMPLATE, TEMPLATE + " See {{other}}.")
    assert refusal(TEMPLATE, TEMPLATE.replace('{"a": 1}', '{"b": {"c": 2}}.')) is None


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        ("Write to pat@example.com.", "an identifier"),
        ("Order #88231 is special.", "an identifier"),
        ("Be kind to Wilhelmina.", "a name"),
        ("If told the blue kettle arrived with a dent, apologise.", "a passage"),
        ("Apologise for damaged orders within 2 days.", None),
    ],
)
def test_nothing_is_copied_from_users(rule, kind):
    text = "I am Wilhelmina, pat@example.com, order 88231. The blue kettle arrived with a dent."
    found = refusal(PROMPT, with_rule(PROMPT, rule), trace(input=text))
    assert found == (kind and f"it copies {kind} from a user's trace")


def test_a_rule_goes_with_the_instructions_and_keeps_line_endings():
    edited = with_rule(with_rule("Route it.\r\n\r\nText: {text}\r\n", "One."), "Two.")
    assert edited == "Route it.\r\n\r\n- One.\r\n- Two.\r\n\r\nText: {text}\r\n"


def test_an_input_is_never_read_as_a_template():
    item = trace(input={"question": "{my key}", "my key": "K"})
    assert render(TEMPLATE, item)[0]["content"] == 'Answer {my key} using K. Return {"a": 1}'
    assert [message["role"] for message in render("Be brief.", item)] == ["system", "user"]


@pytest.mark.parametrize(
    ("reply", "outcome", "why"),
    [
        ({"instruction": f"{RULES['refund']} Use {{{{other}}}}."}, "refused", "adds {{other}}"),
        ({"instruction": RULES["refund"] + " Be careful." * 1000}, "refused", "growth limit"),
        (completion("<think>Let me", "length"), "failed", "cut off"),
    ],
)
def test_a_bad_edit_costs_no_rollout(shop, endpoint, reply, outcome, why):
    endpoint.script["propose"] = lambda _: reply
    shop.traffic()
    round_, trial = shop.round()
    assert trial is None
    assert [(a.outcome, why in a.detail) for a in round_.attempts] == [(outcome, True)] * 2
    assert why in round_.reason
    assert not any("\n- " in request.text for request in endpoint.made("agent"))


def test_a_gain_on_training_rows_is_not_served_for_dev(shop, endpoint):
    train, dev = numbers("train")[:12], numbers("dev")[:6]

    def learns_only_training_rows(request):
        known = any(f"c{n:05}x" in request.text for n in train)
        return script.agent(request) if known else {"queue": "general"}

    endpoint.script["agent"] = learns_only_training_rows
    shop.configure(search={"train_rows": 12})
    shop.log(row(n, "refund") for n in train + dev + numbers("heldout")[:12])
    round_, trial = shop.round()
    edited = [r.text for r in endpoint.made("agent") if RULES["refund"] in r.text]
    assert all(sum(f"c{n:05}x" in text for text in edited) == 1 for n in train + dev)
    assert round_.attempts[0].detail == "+100 on 12 training rows; +0 on dev"
    assert trial is None


def test_a_crash_counts_against_its_prompt_and_results_keep_their_rows(shop):
    def runner(prompt, item, scope):
        if item.id == "t2":
            raise KeyError("boom")
        return {"queue": QUEUES[script.topic_in(item.input)]}

    rows = [trace(n) for n in range(1, 6)]
    with shop.session() as session:
        parts = Parts(Adapter(lambda _: runner, session.judge, ""), PROMPT, {})
        batch = parts.evaluate(rows, parts.split(Wording(PROMPT)))
    assert list(map(round, batch.scores)) == [1, 0, 1, 1, 1]
    assert [result.rollout.id for result in batch.trajectories] == [item.id for item in rows]
    assert "boom" in batch.trajectories[1].scores["queue"].note


def test_too_small_a_budget_is_refused_with_the_smallest_that_works(shop, endpoint):
    shop.log(row(n, "refund") for n in numbers("train")[:4] + numbers("dev")[:6])
    shop.log(row(n, "password") for n in numbers("heldout")[:12])
    shop.configure(budget={"rollouts": 8})
    with pytest.raises(RsiError, match="smallest budget that works is 24"):
        shop.round()
    assert not endpoint.made("agent")
    shop.configure(budget={"rollouts": 24})
    assert shop.round()[0].candidate_id
    assert len(endpoint.made("agent")) <= 24 + 2 * 12


def test_a_runner_that_ignores_its_prompt_is_named(shop, endpoint):
    endpoint.script["agent"] = lambda _: {"queue": "general"}
    shop.traffic(output={"queue": "general"})
    round_, trial = shop.round()
    assert (trial, "ignores the prompt" in round_.reason) == (None, True)


def test_when_the_baseline_wins_the_round_says_so(shop, endpoint):
    endpoint.script["agent"] = lambda r: {"queue": "?"} if "\n- " in r.text else script.agent(r)
    shop.traffic()
    round_, trial = shop.round()
    assert (trial, round_.reason[:23]) == (None, "No edit did better than")


def test_a_dead_proposer_is_a_failure_and_not_no_edit(shop, endpoint):
    endpoint.script["propose"] = lambda _: failure(404)
    shop.traffic()
    with pytest.raises(ModelDown, match="proposer"):
        shop.round()


def test_the_prompt_measured_is_the_prompt_shipped(shop, endpoint):
    shop.configure(search={"issues": 2})
    shop.traffic()
    candidate = shop.round()[1].candidate
    assert [rule.text for rule in candidate.rules] == list(RULES.values())
    sent = {request.text.partition("Message:")[0] for request in endpoint.made("agent")[-32:]}
    assert sent == {p.partition("Message:")[0] for p in (candidate.baseline, candidate.prompt)}
