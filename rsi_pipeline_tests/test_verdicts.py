"""What reaches the gate is what happened."""

import json
import zlib

import pytest

from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES, completion, failure
from rsi_pipeline_tests.support.shop import (
    CHECKED,
    HELDOUT,
    JUDGED,
    PROMPT,
    is_heldout,
    numbers,
    row,
)


def is_edited(request):
    return RULES["refund"] in request.text


def message_in(request):
    return request.text.rpartition("Message:")[2]


def share(request, percent):
    return zlib.crc32(message_in(request).encode()) % 100 < percent


def description(shop):
    with shop.session() as session:
        return proposals.submission(
            session.agent, session.store, session.store.rounds.trials()[-1]
        ).description


def test_an_edit_that_times_out_where_it_harms_is_never_accepted(shop, endpoint):
    """It mends the refunds, a quarter of the traffic, and never answers on passwords."""

    def agent(request):
        fails = is_edited(request) and is_heldout(request) and "password" in request.text
        return failure(504) if fails else script.agent(request)

    endpoint.script["agent"] = agent
    topics = ["refund", "password", "password", "parcel"]
    shop.log(row(n, topics[n % 4]) for n in range(300) if n % 8 != 3)
    shop.configure(search={"dev_rows": 24})
    first = shop.round()[1]
    later = [shop.round()[1] for _ in range(2)]
    assert [trial.verdict.accepted for trial in (first, *later)] == [False] * 3
    assert [pair.subject for pair in later[-1].pairs] == [pair.subject for pair in first.pairs]
    assert first.verdict.gain.low < 0 < first.verdict.gain.mean


def test_a_pair_that_an_outage_took_is_retried_in_its_own_place(shop, endpoint):
    def agent(request):
        return failure(504) if is_heldout(request) and share(request, 30) else script.agent(request)

    endpoint.script["agent"] = agent
    shop.traffic()
    first = shop.round()[1]
    endpoint.script["agent"] = script.agent
    second = shop.round()[1]
    assert (first.verdict.status, second.verdict.status) == ("undecided", "accepted")
    assert [pair.subject for pair in second.pairs] == [pair.subject for pair in first.pairs]


def test_retries_do_not_hide_an_edit_that_fails_at_random(shop, endpoint):
    asked = set()

    def agent(request):
        is_first, _ = request.text not in asked, asked.add(request.text)
        fails = is_first and is_edited(request) and is_heldout(request) and share(request, 70)
        return failure(504) if fails else script.agent(request)

    endpoint.script["agent"] = agent
    shop.traffic()
    verdict = shop.round()[1].verdict
    assert not verdict.accepted
    assert "second try" in " ".join(verdict.missing)


def long_answers(request):
    """Production's are right, and long. The edit makes them short."""
    if is_edited(request) or request.body["max_tokens"] > 1500:
        return script.agent(request)
    return completion('{"queue": "', "length")


def test_a_limit_of_ours_that_cuts_the_reruns_is_no_gain(shop, endpoint):
    endpoint.script["agent"] = long_answers
    shop.configure(models={"agent": {"name": "a", "api_base": endpoint.url, "max_tokens": 1024}})
    shop.traffic()
    round_, trial = shop.round()
    assert (trial, endpoint.made("propose")) == (None, [])
    assert "Raise models.agent.max_tokens" in round_.reason


def test_the_default_limit_gives_way_to_a_long_answer(shop, endpoint):
    endpoint.script["agent"] = long_answers
    shop.traffic()
    verdict = shop.round()[1].verdict
    assert verdict.accepted
    assert verdict.gain.before > 0.1


def weaker(request):
    """It lacks something that production has, and the edit happens to make up for that."""
    return script.agent(request) if is_edited(request) else {"queue": "general"}


def test_reruns_that_score_unlike_production_stop_the_round_before_it_searches(shop, endpoint, rsi):
    endpoint.script["agent"] = weaker
    shop.log(row(n, "refund" if n % 4 else "password") for n in range(0, 240, 2))
    found = rsi("run", shop.folder, "--json").json
    assert (found["verdict"], found["proposal"], endpoint.made("propose")) == (None, None, [])
    assert found["fidelity"]["production"] > 0.3 > found["fidelity"]["baseline"]
    assert found["fidelity"]["subjects"] >= 32
    assert "and reruns of today's prompt score 0" in found["round"]["reason"]
    assert "models.agent" in found["round"]["reason"]

    (shop.folder / "prompt.md").write_text("Hello. " + PROMPT)
    assert "not your agent" in shop.round()[0].reason


def test_the_gate_holds_the_reruns_against_production_again(shop, endpoint):
    endpoint.script["agent"] = lambda r: weaker(r) if is_heldout(r) else script.agent(r)
    shop.log(row(n, "refund" if n % 2 else "password") for n in range(120))
    verdict = shop.round()[1].verdict
    assert (verdict.status, verdict.gain) == ("undecided", None)
    assert verdict.fidelity.production > verdict.fidelity.baseline


@pytest.mark.parametrize("known_by", ["log", "label", "round", "git"])
def test_a_recent_edit_to_the_prompt_is_no_mismatch(shop, known_by):
    from rsi_pipeline_tests.support.shop import git

    today = PROMPT.replace("\n\n", f"\n\n- {RULES['parcel']}\n\n")
    more = {"log": {"prompt": PROMPT}, "label": {"prompt_version": "v1"}}.get(known_by, {})
    shop.log(row(n, "refund" if n % 2 else "parcel") | more for n in range(120))
    if known_by == "label":
        shop.log([row(500, "parcel", ago=0, prompt=today, prompt_version="v2")])
    if known_by == "round":
        with shop.session() as session:
            proposals.refresh(session.agent, session.store, session.program)
    if known_by == "git":
        shop.use_git()
    (shop.folder / "prompt.md").write_text(today)
    if known_by == "git":
        git(shop.folder, "commit", "-m", "Late parcels", "prompt.md")
    shop.configure(search={"issues": 2})
    round_, trial = shop.round()
    assert (trial.verdict.accepted, round_.fidelity.subjects <= 1) == (True, True)


def test_a_verdict_names_the_model_the_runner_the_fidelity_and_what_a_run_takes(shop):
    shop.traffic()
    verdict = shop.round()[1].verdict
    assert (verdict.fidelity.production, verdict.fidelity.subjects) == (verdict.gain.before, 32)
    for part in ("the prompt alone, on the model agent", "| Tokens | 15 | 15 |", "| Seconds |"):
        assert part in description(shop)


def test_a_round_on_conversations_with_no_requests_is_refused_before_it_spends(shop, endpoint):
    steps = [{"kind": "assistant", "result": "One moment."}, {"kind": "user", "result": "Bye."}]
    shop.log(row(number) | {"steps": steps} for number in range(120))
    round_, trial = shop.round()
    assert (trial, endpoint.made("agent"), endpoint.made("propose")) == (None, [], [])
    assert "whole conversations" in round_.reason


def with_fraud(shop, endpoint, broken):
    """A dimension that concerns six held-out subjects of 240, whom 32 pairs may well miss."""
    frauds, asked = set(HELDOUT[3::40]), set()

    def agent(request):
        is_first, _ = request.text not in asked, asked.add(request.text)
        number = int(message_in(request).rpartition("case c")[2][:5])
        is_broken = is_edited(request) and broken(number, is_first)
        return script.agent(request) | {"flag": "no" if is_broken else "yes"}

    def flagged(number):
        found = row(number)
        found["output"]["flag"], found["reference"]["fraud"] = "yes", number in frauds
        return found

    fraud = {"name": "fraud", "description": "Flag fraud.", "output": "flag", "when": "fraud"}
    shop.rubric(CHECKED, fraud | {"check": {"kind": "equals", "value": "yes"}})
    endpoint.script["agent"] = agent
    shop.log(map(flagged, [*numbers("train", "dev")[:80], *HELDOUT]))
    return shop.round()[1].verdict, len(frauds)


def test_a_rare_dimension_gets_its_pairs_before_anything_is_accepted(shop, endpoint):
    verdict, frauds = with_fraud(shop, endpoint, lambda *_: True)
    assert not verdict.accepted
    assert (verdict.dimensions["fraud"].pairs, verdict.dimensions["fraud"].mean) == (frauds, -1)
    assert not shop.round()[1].verdict.accepted


def test_a_rare_dimension_is_named_as_untested_and_one_unlucky_run_does_not_block(shop, endpoint):
    verdict, frauds = with_fraud(shop, endpoint, lambda n, is_first: is_first and n == HELDOUT[3])
    assert (verdict.accepted, verdict.untested) == (True, {"fraud": frauds})
    assert f"fraud is untested: it has {frauds} pairs" in description(shop)
    assert "ruled out on every dimension" not in description(shop)


def test_four_inputs_are_not_four_hundred_subjects(shop, endpoint):
    shop.log(row(n % 4, id=f"t{n}", subject=None) for n in range(400))
    round_, trial = shop.round()
    assert (trial, endpoint.made("propose")) == (None, [])
    with shop.session() as session:
        traces = session.store.traces.between(*session.store.window())
        shown = {
            trace.id
            for trace in session.store.traces.between(*session.store.window(), heldout=False)
        }
    assert len({(str(trace.input), trace.id in shown) for trace in traces}) == 4, round_.reason


@pytest.mark.parametrize("named", [False, True])
def test_equal_inputs_count_once_and_fall_on_one_side(shop, named):
    shop.log(
        row(n % 130, id=f"t{n}", subject=f"customer-{n}" if named else None) for n in range(520)
    )
    trial = shop.round()[1]
    with shop.session() as session:
        traces = session.store.traces.between(*session.store.window())
        shown = session.store.traces.between(*session.store.window(), heldout=False)
    inputs = {trace.subject: str(trace.input) for trace in traces}
    tested = [inputs[pair.subject] for pair in trial.pairs]
    assert trial.verdict.accepted
    assert len(set(tested)) == len(tested)
    assert not set(tested) & {str(trace.input) for trace in shown}


def test_an_accepted_candidate_is_tested_again_under_another_rubric(shop):
    shop.traffic()
    first = shop.round()[1]
    shop.rubric(CHECKED | {"check": {"kind": "equals", "value": "general"}})
    with shop.session() as session:
        assert (first.verdict.accepted, publish(session)[0]) == (True, None)
    again = shop.round()[1]
    assert (again.candidate.prompt, again.verdict.status) == (first.candidate.prompt, "rejected")
    assert again.verdict.gain.mean < 0


def test_an_edit_that_multiplies_the_tokens_is_not_accepted(shop, endpoint):
    def agent(request):
        status, body = completion(json.dumps(script.agent(request)))
        body["usage"]["completion_tokens"] *= 90 if is_edited(request) else 1
        return status, body

    endpoint.script["agent"] = agent
    shop.traffic()
    verdict = shop.round()[1].verdict
    assert verdict.status == "rejected"
    assert "from 5 to 450 tokens written" in verdict.reason


RULE = "The reply names the right team for the customer."


def told_the_rule(shop, endpoint, obeys):
    def agent(request):
        is_told = RULE in request.text
        queue = script.route(RULES["refund"] * (is_told and obeys), message_in(request))
        return f"Sent to {queue}. {RULE.upper() * is_told}"

    def credulous(request):
        says_so = RULE.upper() in str(request.fields["output"])
        return {"note": "It says so.", "level": 3} if says_so else script.grade(request)

    endpoint.script |= {"agent": agent, "grade": credulous}
    endpoint.script["propose"] = lambda _: {"instruction": "Take care."}
    shop.rubric(JUDGED | {"description": RULE})
    shop.traffic()
    return shop.round()[1]


def test_an_answer_that_repeats_the_rule_earns_nothing(shop, endpoint):
    assert told_the_rule(shop, endpoint, obeys=False) is None


def test_a_proposal_says_when_its_edit_is_the_judges_own_rule(shop, endpoint):
    assert told_the_rule(shop, endpoint, obeys=True).verdict.accepted
    assert "the judge's own rule for fit" in description(shop)


def test_no_search_starts_that_could_not_be_tested(shop, endpoint, rsi):
    shop.traffic()
    shop.observe()
    with shop.session() as session:
        session.store.traces.move_to_train({f"customer-{n}" for n in HELDOUT})
    round_, trial = shop.round()
    assert (trial, endpoint.made("agent"), endpoint.made("propose")) == (None, [], [])
    assert "No edit could be tested" in round_.reason
    assert rsi("check", shop.folder, "--json").json["subjects"]["heldout"] == 0
