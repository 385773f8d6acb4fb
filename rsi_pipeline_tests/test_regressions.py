from itertools import count

import pytest

from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES, failure
from rsi_pipeline_tests.support.shop import HELDOUT, is_heldout, numbers, row

SEEN = numbers("train", "dev")
GUARDED = next(n for n in SEEN if n >= 500)  # an old trace, which no search would draw


@pytest.fixture
def guarded(shop, rsi):
    """A shop with one regression case, which the baseline passes."""
    shop.traffic()
    shop.log([row(GUARDED, "password", ago=15)])
    shop.observe()
    assert rsi("regressions", shop.folder, "--add", f"t{GUARDED}", "--json").json
    return shop


def on_the_case(endpoint, reply, side=RULES["refund"]):
    def agent(request):
        hit = f"c{GUARDED:05}x" in request.text and side in request.text
        return (hit and reply()) or script.agent(request)

    endpoint.script["agent"] = agent


def test_the_training_cases_that_a_merged_edit_mended_are_kept(shop, rsi):
    shop.traffic()
    candidate = shop.propose().candidate
    assert rsi("regressions", shop.folder, "--json").json == []

    shop.merge(candidate)
    shop.traffic(start=120, ago=0, prompt=candidate.prompt)
    verdict = shop.round()[1].verdict
    cases = rsi("regressions", shop.folder, "--json").json
    mended = {int(case["trace_id"][1:]) for case in cases}
    assert mended and mended <= set(numbers("train"))
    assert all("refund" in row(n)["input"]["message"] for n in mended)
    assert (verdict.accepted, verdict.regressions.cases) == (True, len(cases))


def test_a_candidate_that_breaks_a_case_meets_no_heldout_subject(guarded, endpoint, rsi):
    on_the_case(endpoint, lambda: {"queue": "billing"})
    said = rsi("run", guarded.folder).out
    assert "breaks a regression case" in said and f"t{GUARDED} fails on queue" in said
    assert not any(map(is_heldout, endpoint.made("agent")))

    assert "retired" in rsi("regressions", guarded.folder, "--retire", f"t{GUARDED}").out
    assert guarded.round()[1].verdict.accepted


def test_a_case_added_after_the_search_still_blocks(shop, endpoint, rsi):
    shop.traffic(50)
    shop.log([row(GUARDED, "password", ago=15)])
    on_the_case(endpoint, lambda: {"queue": "billing"})
    assert shop.round()[1].verdict.status == "undecided"
    rsi("regressions", shop.folder, "--add", f"t{GUARDED}")
    shop.traffic(100, start=50)
    result = rsi("run", shop.folder)
    assert "It breaks 1 of 1 regression case" in result.out
    assert f"t{GUARDED} fails on queue" in result.out


def test_one_unlucky_run_does_not_block(guarded, endpoint):
    runs = count()
    on_the_case(endpoint, lambda: next(runs) % 4 == 0 and {"queue": "billing"})
    assert guarded.round()[1].verdict.accepted
    assert next(runs) > 1


def test_a_case_that_the_baseline_fails_too_does_not_block(guarded, endpoint):
    on_the_case(endpoint, lambda: {"queue": "billing"}, side="")
    assert guarded.round()[1].verdict.accepted


def test_an_outage_on_a_case_is_reported_and_is_no_failure(guarded, endpoint):
    on_the_case(endpoint, lambda: failure(400))
    verdict = guarded.round()[1].verdict
    assert (verdict.accepted, verdict.regressions.unscored) == (True, 1)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--add", f"t{HELDOUT[0]}"], "is held out"),
        (["--add", "nothing"], "No trace has the id nothing"),
        (["--retire", f"t{SEEN[1]}"], "is no regression case"),
        (["--dimension", "tone"], "no dimension tone"),
    ],
)
def test_a_bad_change_to_the_cases_changes_nothing(shop, rsi, arguments, error):
    shop.traffic(20)
    shop.observe()
    assert error in rsi("regressions", shop.folder, "--add", f"t{SEEN[0]}", *arguments).error
    assert rsi("regressions", shop.folder, "--json").json == []
