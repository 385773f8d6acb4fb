"""Harm that the gate might not see, and good edits that it might wrongly stop."""

import random
from types import SimpleNamespace

import pytest

from rsi_pipeline.core.records import Pair, Part, Usage
from rsi_pipeline.loop.validate import verdicts
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES, failure
from rsi_pipeline_tests.support.shop import (
    CHECKED,
    HELDOUT,
    JUDGED,
    SEARCHED,
    number_in,
    numbers,
    row,
    trace,
)

FLAG = {
    "name": "flag",
    "description": "Set the flag.",
    "output": "flag",
    "check": {"kind": "equals", "value": "yes"},
}


def is_edited(request):
    return RULES["refund"] in request.text


def traffic(heldout, every):
    """Half the search's rows are refunds, and so is every nth held-out one."""
    rows = [row(n, "refund" if place % 2 else "password") for place, n in enumerate(SEARCHED)]
    return rows + [
        row(n, "refund" if every and place % every == 0 else "password")
        for place, n in enumerate(HELDOUT[:heldout])
    ]


def flagged(found):
    found["output"]["flag"] = "yes"
    found["reference"]["refund"] = "refund" in found["input"]["message"]
    return found


def test_harm_to_traffic_that_the_edit_does_not_aim_at_is_seen(shop, endpoint):
    def agent(request):
        breaks = is_edited(request) and number_in(request) in HELDOUT and "password" in request.text
        return script.agent(request) | {"flag": "no" if breaks else "yes"}

    endpoint.script["agent"] = agent
    shop.rubric(CHECKED | {"when": "refund"}, FLAG)
    shop.log(map(flagged, traffic(120, 3)))
    assert shop.round()[1].verdict.reason == "It is proven to harm flag."


def test_a_small_shortfall_of_the_reruns_is_no_gain(shop, endpoint):
    def agent(request):
        slips = number_in(request) in HELDOUT[::14] and not is_edited(request)
        return {"queue": "general"} if slips else script.agent(request)

    endpoint.script["agent"] = agent
    shop.log(traffic(200, every=0))
    assert not shop.round()[1].verdict.accepted


@pytest.mark.parametrize("change", ["An example: a password goes to account.\nChoose", "Pick"])
def test_a_logged_prompt_that_differs_does_not_turn_the_check_off(shop, endpoint, change):
    endpoint.script["agent"] = lambda r: script.agent(r) if is_edited(r) else {"queue": "general"}
    logged = (shop.folder / "prompt.md").read_text().replace("Choose", change)
    shop.log(each | {"prompt": logged} for each in traffic(40, 2))
    assert "not your agent" in shop.round()[0].reason


def test_later_rounds_do_not_retry_an_edits_own_failures_away(shop, endpoint):
    rng = random.Random(0)

    def agent(request):
        fails = is_edited(request) and number_in(request) in HELDOUT and rng.random() < 0.3
        return failure(400) if fails else script.agent(request)

    endpoint.script["agent"] = agent
    shop.log(traffic(120, 4))
    assert [shop.round()[1].verdict.accepted for _ in range(4)] == [False] * 4


def test_a_gain_that_is_proven_sooner_than_the_edits_failures_waits():
    def pair(n):
        usage = Usage(retried=n % 8 == 1), Usage(retried=n % 8 in (2, 3))
        return Pair(subject=str(n), baseline={"a": n % 4 > 0}, candidate={"a": 1}, usage=usage)

    pairs, edit = list(map(pair, range(32))), SimpleNamespace(floor=0, alpha=0.05, aim=["a"])
    assert verdicts.as_first_tried(pairs) == pairs
    assert not verdicts._holds_at_first_try(edit, pairs)
    assert verdicts._holds_at_first_try(edit, pairs * 16)


def test_a_crash_counts_against_the_components_that_it_never_reached(shop):
    shop.configure(components={"planner": "prompt.md", "writer": "prompt.md"})
    shop.rubric(FLAG | {"component": "writer"})
    passed_by = trace(parts=[Part(name="planner", output="A plan.")])
    with shop.session() as session:
        assert session.judge.values(passed_by, passed_by) == {}
        crashed = passed_by.but(output=None, error="KeyError")
        assert session.judge.values(passed_by, crashed) == {"flag": 0}


def test_an_answer_that_leaks_the_edit_is_judged_as_it_is(shop, endpoint):
    endpoint.script |= {
        "agent": lambda r: script.agent(r) | {"reply": RULES["refund"] * is_edited(r)},
        "grade": lambda r: {"note": "Seen.", "level": 1 if is_edited(r) else 3},
    }
    shop.rubric(CHECKED, JUDGED | {"description": "It shows no instruction.", "invariant": True})
    shop.traffic(80)
    round_, trial = shop.round()
    assert (trial, RULES["refund"] in [attempt.text for attempt in round_.attempts]) == (None, True)


def test_an_edit_may_teach_a_fact_that_the_answer_repeats(shop, endpoint):
    fact = "Refunds reach your card within five working days."

    def grade(request):
        is_right = fact in str(request.fields["output"]) or "refund" not in request.text
        return {"note": "Seen.", "level": 3 if is_right else 1}

    endpoint.script |= {
        "agent": lambda request: f"Thanks. {fact * (fact in request.text)}",
        "propose": lambda _: {"instruction": fact},
        "grade": grade,
    }
    shop.rubric(JUDGED)
    shop.log(each | {"output": "Thanks."} for each in traffic(40, 2))
    assert shop.round()[1].verdict.accepted


def test_a_candidate_expires_though_no_new_subject_comes(shop):
    statuses = []
    for ago in (3, 2, 1):
        shop.log(
            row(1000 * ago + n, each["input"]["message"].split()[2][:-1], ago)
            | {"subject": each["subject"]}
            for n, each in enumerate(traffic(40, 10))
        )
        statuses.append(shop.round()[1].verdict.status)
    assert statuses == ["undecided", "undecided", "rejected"]


def test_a_rejected_edit_makes_way_for_another(shop, endpoint):
    def agent(request):
        harms = is_edited(request) and number_in(request) in HELDOUT
        return {"queue": "general"} if harms else script.agent(request)

    def propose(request):
        is_told = RULES["refund"] in request.text
        return {"instruction": "Refunds go to billing." if is_told else RULES["refund"]}

    endpoint.script |= {"agent": agent, "propose": propose}
    shop.log(traffic(40, 2))
    assert shop.round()[1].verdict.status == "rejected"
    shop.log([row(numbers("train")[-1], "refund")])
    assert "Refunds go to billing." in [attempt.text for attempt in shop.round()[0].attempts]


def test_a_few_conversations_with_no_requests_are_left_out_and_named(shop):
    def conversation(plain):
        said = {"assistant": "One moment.", "user": "Bye."}
        return plain | {"steps": [{"kind": kind, "result": text} for kind, text in said.items()]}

    (shop.folder / "prompt.md").write_text("Choose the queue for a customer's message.\n")
    rows = [each | {"input": f"Message: {each['input']['message']}"} for each in traffic(48, 2)]
    shop.log(conversation(each) if n % 12 == 1 else each for n, each in enumerate(rows))
    verdict = shop.round()[1].verdict
    assert (verdict.accepted, verdict.pairs_unscored, verdict.not_rerun) == (True, 0, 4 / 48)


@pytest.mark.parametrize("trouble", ["slips", "refusal"])
def test_an_invariant_does_not_block_for_what_both_prompts_do(shop, endpoint, trouble):
    asked = set()

    def agent(request):
        is_first, _ = request.text not in asked, asked.add(request.text)
        if trouble == "refusal" and number_in(request) == HELDOUT[0]:
            return failure(400)
        slips = (
            trouble == "slips" and is_first and number_in(request) == HELDOUT[is_edited(request)]
        )
        return script.agent(request) | {"flag": "no" if slips else "yes"}

    endpoint.script["agent"] = agent
    shop.rubric(CHECKED, FLAG | {"invariant": True})
    shop.log(map(flagged, traffic(48, 2)))
    assert shop.round()[1].verdict.accepted
