import zlib

import pytest

from rsi_pipeline._util.errors import BudgetSpent
from rsi_pipeline.loop.validate.heldout import Validator
from rsi_pipeline.loop.validate.lineup import Pool, line_up
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES, failure
from rsi_pipeline_tests.support.shop import HELDOUT, JUDGED, PROMPT, is_heldout, row, trace


def test_a_gain_that_shows_only_on_dev_is_rejected(shop, endpoint):
    def overfits(request):
        fails = is_heldout(request) and "password" not in request.text
        return {"queue": "general"} if fails else script.agent(request)

    endpoint.script["agent"] = overfits
    shop.traffic()
    _, trial = shop.round()
    assert trial.candidate.dev_after > trial.candidate.dev_before
    assert trial.verdict.status == "rejected"

    paid = len(endpoint.requests)
    assert shop.round()[1].verdict == trial.verdict
    assert len(endpoint.requests) == paid


def test_an_undecided_candidate_goes_on_with_fresh_subjects(shop, endpoint):
    shop.traffic(50)
    _, first = shop.round()
    assert first.verdict.status == "undecided"
    proposed = len(endpoint.made("propose"))

    shop.traffic(80, start=50, ago=0)
    shop.log(row(1000 + n, subject=f"customer-{n}", ago=0) for n in range(50))
    _, second = shop.round()
    assert (second.candidate, second.verdict.accepted) == (first.candidate, True)
    assert second.pairs[: len(first.pairs)] == first.pairs
    assert len({pair.subject for pair in second.pairs}) == len(second.pairs)
    assert len(endpoint.made("propose")) == proposed


def test_evidence_expires(shop):
    shop.configure(gate={"max_rounds": 2})
    shop.traffic(40)
    assert [shop.round()[1].verdict.status for _ in range(2)] == ["undecided"] * 2
    shop.traffic(10, start=40)
    assert "expired after 2 rounds" in shop.round()[1].verdict.reason


@pytest.mark.parametrize("change", ["prompt", "judge", "model"])
def test_evidence_is_reset_by_any_change(shop, endpoint, change):
    shop.traffic(50)
    _, first = shop.round()
    if change == "prompt":
        (shop.folder / "prompt.md").write_text("Hello. " + PROMPT)
    elif change == "judge":
        shop.rubric(JUDGED)
    else:
        shop.configure(models={"agent": {"name": "newer", "api_base": endpoint.url}})
    _, second = shop.round()
    assert second.candidate.id != first.candidate.id
    assert len(second.pairs) == len(first.pairs)
    with shop.session() as session:
        assert session.store.rounds.trial(first.candidate.id).verdict.status == "rejected"


def test_a_stopped_round_pays_for_nothing_twice_and_a_new_prompt_gets_a_new_round(shop, endpoint):
    shop.traffic()
    shop.observe()
    shop.configure(budget={"calls": 25})
    stops = 0
    while True:
        try:
            round_, trial = shop.round()
            break
        except BudgetSpent:
            stops += 1
    texts = [request.text for request in endpoint.made("agent")]
    assert (stops >= 3, trial.verdict.accepted) == (True, True)
    assert len(texts) == len(set(texts))
    assert len(endpoint.made("propose")) == 2

    shop.configure(budget={"calls": 5000})
    (shop.folder / "prompt.md").write_text("Hello. " + PROMPT)
    again, new = shop.round()
    assert (again.id != round_.id, new.candidate.baseline) == (True, "Hello. " + PROMPT)


def test_a_judge_outage_on_one_side_is_no_gain(shop, endpoint):
    """Both sides give the same queue. The mark lets the script fail one side's judge."""
    shop.traffic()
    candidate = shop.round()[1].candidate
    endpoint.requests.clear()

    def agent(request):
        mark = "new" if RULES["refund"] in request.text else "old"
        return f"{script.route('', request.text.rpartition('Message:')[2])} ({mark})"

    def grade(request):
        unlucky = zlib.crc32(str(request.fields["input"]).encode()) % 10 < 3
        return failure(503) if unlucky and "(old)" in request.text else script.grade(request)

    endpoint.script |= {"agent": agent, "grade": grade}
    shop.rubric(JUDGED | {"name": "queue"})
    shop.configure(models={"concurrency": 2})
    with shop.session() as session:
        trial = session.store.rounds.trial(candidate.id)
        trial = trial.but(pairs=[], candidate=candidate.but(id="again"))
        pool = Pool.of(trace(n) for n in HELDOUT[:64])
        validator = Validator(
            session.program.runner, session.judge, session.agent.config.gate, pool
        )
        lineup = line_up(trial, session.agent.rubric, pool, (), 64)
        *_, trial = validator.run(trial, lineup)
        verdict = validator.decide(trial, lineup)
    assert (verdict.accepted, verdict.gain.mean) == (False, 0)
    assert verdict.pairs_unscored > 10
    assert len(endpoint.made("grade")) == 128 + 4 * verdict.pairs_unscored  # each was retried


def test_nothing_held_out_reaches_the_proposer(shop, endpoint):
    """L2 repeats what it reads, so a leak through issues or memory would show too."""

    def diagnose(request):
        found = script.diagnose(request)
        return found | {"mistake": f"{found['mistake']} {request.fields['input']['message']}"}

    endpoint.script |= {
        "diagnose": diagnose,
        "name": lambda r: {"title": r.fields["notes"][0][-60:]},
    }
    shop.rubric(JUDGED)
    shop.traffic(60, ago=2)
    shop.traffic(60, start=60)
    shop.log(row(1000 + n, subject=f"customer-{n}", input="refund SECRET") for n in HELDOUT[:5])
    assert shop.round()[1].verdict.accepted
    (shop.folder / "prompt.md").write_text("Hello. " + PROMPT)
    shop.round()  # a second search, after the gate has opened held-out rows

    upstream = [r for r in endpoint.requests if r.body["model"] in ("l2", "proposer")]
    assert len(endpoint.made("propose")) == 3
    assert all("case c00" in request.text for request in endpoint.made("propose"))
    assert not [r.text for r in upstream if is_heldout(r) or "SECRET" in r.text]
    assert any(is_heldout(request) for request in endpoint.made("agent"))


def test_a_useless_edit_leads_to_no_pull_request(shop, github, endpoint, rsi):
    """The edit changes nothing. Luck favours it in the search, so the gate has to stop it."""
    shop.traffic()

    def agent(request):
        lucky = "Think hard." in request.text and not is_heldout(request)
        message = request.text.rpartition("Message:")[2]
        return {"queue": script.route(RULES["refund"] if lucky else "", message)}

    endpoint.script |= {"agent": agent, "propose": lambda _: {"instruction": "Think hard."}}
    assert not rsi("run", shop.folder).error
    with shop.session() as session:
        (trial,) = session.store.rounds.trials()
        assert (trial.verdict.status, session.store.rounds.awaiting_proposal()) == ("rejected", [])
    assert (github.pulls, list(github.branches)) == ([], ["main"])
