"""`rsi test`: a person's change, put through the gate."""

from pathlib import Path

import pytest

from rsi_pipeline.config import Model
from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline.core.records import Candidate, Try
from rsi_pipeline.loop.validate.cases import change_cases
from rsi_pipeline.models.profiles import renamed
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import (
    CHECKED,
    HELDOUT,
    JUDGED,
    PROMPT,
    SEARCHED,
    number_in,
    row,
)
from rsi_pipeline_tests.test_runners import use

BETTER = with_rule(PROMPT, RULES["refund"])
REWORDED = PROMPT.replace("Choose", "Pick")


def failing_on(model, numbers=None):
    """An agent that answers wrongly on one model, for these rows or for all."""

    def agent(request):
        is_wrong = request.body["model"] == model and (not numbers or number_in(request) in numbers)
        return {"queue": "nowhere"} if is_wrong else script.agent(request)

    return agent


def test_a_better_prompt_is_accepted_on_an_empty_store_and_nothing_is_proposed(shop, ask):
    shop.traffic(200)
    code, found = ask(BETTER, "--markdown", "comment.md")
    assert (code, found["verdict"]["status"], found["agent"]) == (0, "accepted", "shop")
    assert found["verdict"]["gain"]["low"] > 0 < found["cost"]["calls"]
    assert found["fidelity"]["production"] == found["fidelity"]["baseline"] > 0
    comment = Path("comment.md").read_text()
    assert f"+- {RULES['refund']}" in comment and "95% interval" in comment
    assert "case c0" not in comment
    with shop.session() as session:
        assert not session.store.rounds.trials()
    assert (shop.folder / "prompt.md").read_text() == PROMPT


@pytest.mark.parametrize("options", [(), ("--not-worse", "5")])
def test_a_worse_prompt_is_rejected(shop, ask, options):
    (shop.folder / "prompt.md").write_text(BETTER)
    shop.traffic(200, prompt=BETTER)
    assert ask(PROMPT, *options)[0] == 3


def test_an_equal_prompt_is_not_better_and_is_not_worse_once_there_are_enough_subjects(shop, ask):
    shop.traffic(120)
    code, found = ask(REWORDED, "--not-worse", "5")
    assert code == 4 and found["verdict"]["pairs_needed"] > 0
    shop.traffic(280, start=120)
    code, found = ask(REWORDED, "--not-worse", "5")
    assert (code, found["try"]["number"]) == (0, 1)
    assert -0.05 <= found["verdict"]["gain"]["low"] < 0
    assert ask(REWORDED)[0] == 4


def test_a_loss_within_the_points_given_passes_though_it_is_over_the_harm_margin(
    shop, ask, endpoint
):
    endpoint.script["agent"] = failing_on("cheap", range(3, 600, 8))
    shop.traffic(600)
    code, found = ask(None, "--agent-model", "cheap", "--not-worse", "30")
    assert code == 0 and found["verdict"]["gain"]["mean"] < -0.05
    assert ask(None, "--agent-model", "cheap", "--not-worse", "5")[0] != 0


def test_repeating_a_test_gives_no_second_chance(shop, ask, endpoint):
    shop.traffic(200)
    first = ask(REWORDED)
    endpoint.script["agent"] = lambda _: {"queue": "billing"}
    code, again = ask(REWORDED.replace("\n", "\r\n") + "\n")
    assert (code, again["verdict"], again["cost"]["calls"]) == (4, first[1]["verdict"], 0)


def test_each_try_needs_more_evidence_until_its_traces_leave_the_window(shop, ask, endpoint):
    def agent(request):
        is_lucky = "Lucky" in request.text and number_in(request) in lucky
        return {"queue": "billing"} if is_lucky else script.agent(request)

    lucky = [n for n in HELDOUT if n % 4 < 2 and n < 120][:10]
    endpoint.script["agent"] = agent
    shop.traffic(120, ago=12)
    assert ask(f"Lucky. {PROMPT}")[0] == 0
    for number in range(4):
        ask(f"{number}. {PROMPT}")
    code, found = ask(f"Lucky! {PROMPT}", "--markdown", "comment.md")
    assert (code, found["try"]["number"]) == (4, 6)
    assert found["verdict"]["gain"]["low"] < 0
    assert "99.7% interval" in Path("comment.md").read_text()
    shop.traffic(120, start=120)
    assert ask(BETTER)[1]["try"]["number"] == 1


def test_the_tries_share_five_percent():
    texts = {"id": "", "round": "", "baseline": "", "prompt": "", "rules": [], "setup": ""}
    tries = [Candidate(**texts, tried=Try(number=n, aim=[])) for n in range(1, 2000)]
    assert sum(each.alpha for each in tries) < 0.05
    assert [tries[n].confidence for n in (0, 1, 20, 1998)] == ["95%", "98%", "99.97%", "99.999997%"]


def test_another_model_runs_on_one_side_only_and_the_judge_keeps_its_own(shop, ask, endpoint):
    judged_by = set()

    def grade(request):
        judged_by.add(request.body["model"])
        return script.grade(request)

    shop.rubric(JUDGED)
    endpoint.script |= {"agent": failing_on("cheap"), "grade": grade}
    shop.traffic(400)
    code, found = ask(None, "--agent-model", "cheap", "--not-worse", "5")
    gain = found["verdict"]["gain"]
    assert (code, gain["after"], judged_by) == (3, 0, {"l1"}) and gain["before"] > 0


def test_a_cheaper_model_shows_its_saving(shop, ask, endpoint):
    model = {"name": "gpt-4o", "api_base": endpoint.url, "price": {"input": 50, "output": 100}}
    shop.configure(models={"agent": model})
    shop.traffic(200)
    _, found = ask(None, "--agent-model=gpt-4o-mini", "--not-worse=20", "--markdown=comment.md")
    before, after = found["verdict"]["dollars"]
    assert before == pytest.approx(0.001) and 0 < after < before / 100
    comment = Path("comment.md").read_text()
    assert "Tokens stay the same.\nDollars fall by 100%." in comment
    assert "gpt-4o (before) and gpt-4o-mini (after)" in comment


@pytest.mark.parametrize("guard", ["regression case", "invariant"])
def test_another_model_must_keep_cases_and_invariants(shop, ask, endpoint, guard):
    number = next(n for n in SEARCHED if n % 4 == 3)  # a password, which the baseline gets right
    endpoint.script["agent"] = failing_on("cheap", [number])
    shop.traffic(200)
    assert ask(None, "--agent-model", "cheap", "--not-worse", "20")[0] == 0
    if guard == "invariant":
        shop.rubric(CHECKED | {"invariant": True})
    else:
        with shop.session() as session:
            change_cases(session.agent.rubric, session.store, [f"t{number}"], [], None)
    code, found = ask(None, "--agent-model", "cheap", "--not-worse", "20")
    assert code == 3 and guard in found["verdict"]["reason"]


def test_reruns_that_are_unlike_production_give_no_verdict(shop, ask, endpoint):
    shop.traffic(200, prompt=with_rule(BETTER, RULES["parcel"]))
    code, found = ask(BETTER, "--markdown", "comment.md")
    assert code == 4 and found["fidelity"]["production"] > found["fidelity"]["baseline"]
    assert "not your agent" in Path("comment.md").read_text()


def test_adopting_a_tested_prompt_is_no_mismatch_for_the_next_test(shop, ask):
    shop.traffic(300)
    assert ask(BETTER)[0] == 0
    (shop.folder / "prompt.md").write_text(BETTER)
    assert ask(with_rule(BETTER, RULES["parcel"]))[0] == 0


def test_a_prompt_gains_nothing_from_the_heldout_messages_that_it_quotes(shop, ask, endpoint):
    def agent(request):
        known, _, message = request.text.rpartition("Message: ")
        return {"queue": "billing"} if message.strip() in known else script.agent(request)

    endpoint.script["agent"] = agent
    shop.traffic(300)
    examples = [row(n)["input"]["message"] for n in HELDOUT if n % 4 < 2 and n < 300]
    code, found = ask("\n".join([*examples, PROMPT]))
    assert code == 4 and f"quotes {len(examples)} held-out subjects" in found["verdict"]["reason"]


def test_an_answer_earns_nothing_by_repeating_a_rule_from_a_persons_paragraph(shop, ask, endpoint):
    rule = JUDGED["description"]
    shop.rubric(JUDGED)
    shop.log(row(n, output="General.") for n in range(200))
    endpoint.script["agent"] = lambda r: f"General. {rule if rule in r.text else ''}"
    endpoint.script["grade"] = lambda r: {
        "note": "-",
        "level": 1 + 2 * (rule in r.fields["output"]),
    }
    code, found = ask(f"Be brief. {rule}\n{PROMPT}")
    assert (code, found["verdict"]["gain"]["mean"], found["verdict"]["restates"]) == (4, 0, ["fit"])


@pytest.mark.parametrize(
    ("rows", "prompt", "reason"),
    [
        (200, PROMPT + "\n", "changes nothing"),
        (0, BETTER, "Add more traces"),
        (40, BETTER, "Add more traces"),
        (200, PROMPT + "{customer}", "does not fill {customer}"),
    ],
)
def test_what_cannot_be_tested_costs_nothing(shop, ask, rows, prompt, reason):
    shop.traffic(rows)
    code, found = ask(prompt, "--not-worse", "10", "--markdown", "comment.md")
    assert (code, found["cost"]["calls"]) == (4, 0) and reason in found["verdict"]["reason"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ((), "Name a change"),
        (("--prompt", "absent.md"), "absent.md"),
        (("--prompt", "empty.md"), "is empty"),
        (("--agent-model", "cheap", "--not-worse", "nan"), "out of 100"),
        (("--prompt", "new.md", "--component", "router"), "leave it out"),
        (("--prompt", "new.md", "--markdown", "new.md"), "would overwrite"),
    ],
)
def test_a_wrong_option_is_named(shop, rsi, options, error):
    Path("empty.md").write_text("\n")
    Path("new.md").write_text(BETTER)
    assert error in rsi("test", shop.folder, *options).error
    assert Path("new.md").read_text() == BETTER


@pytest.mark.litellm
def test_an_agent_that_ignores_the_change_is_not_proven_no_worse(shop, rsi, ask):
    shop.traffic(120)
    use(shop, prompt=repr(PROMPT))
    Path("new.md").write_text("Say anything. {message}")
    assert "Nothing shows" in rsi("test", shop.folder, "--prompt=new.md", "--not-worse=20").error

    answer = "{'queue': 'account' if 'password' in input['message'] else 'general'}"
    (shop.folder / "agent.py").write_text(f"def run(input, prompt):\n    return {answer}\n")
    code, found = ask(None, "--agent-model", "cheap", "--not-worse", "20")
    assert code == 4 and "no call to api_base" in found["verdict"]["reason"]


@pytest.mark.litellm
def test_the_users_own_agent_runs_on_the_other_model(shop, ask, endpoint):
    endpoint.script["agent"] = failing_on("cheap")
    shop.traffic(120, topic="password")
    use(shop)
    assert ask(None, "--agent-model", "cheap", "--not-worse", "5")[0] == 3
    priced = shop.config["models"]["agent"] | {"price": {"input": 50, "output": 100}}
    shop.configure(models={"agent": priced})
    assert ask(REWORDED, "--not-worse", "20")[1]["verdict"]["dollars"] == pytest.approx([0.001] * 2)


def test_erasure_reaches_a_tests_evidence(shop, ask, rsi):
    shop.traffic(120)
    ask(REWORDED)
    assert not rsi("store", "erase", subject := f"customer-{HELDOUT[0]}", shop.folder).error
    with shop.session() as session:
        (trial,) = session.store.tests.trials()
    assert len(trial.pairs) > 32 and subject not in {pair.subject for pair in trial.pairs}


def test_a_key_does_not_follow_the_agent_to_another_provider():
    model = Model(name="openai/large", api_key_env="OUR_KEY")
    assert renamed(model, "openai/small").api_key_env == "OUR_KEY"
    assert renamed(model, "anthropic/small") == Model(name="anthropic/small")
