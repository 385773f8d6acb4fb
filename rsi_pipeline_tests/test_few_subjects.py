"""Repeated runs of a noisy agent, and subjects that come after the candidate."""

import random
from collections import Counter

import pytest

from benchmarks import power
from rsi_pipeline.core.records import Pair
from rsi_pipeline.loop.validate.trial import pool_of
from rsi_pipeline.ops.erasure import erase
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES, failure
from rsi_pipeline_tests.support.shop import HELDOUT, SEARCHED, is_heldout, number_in, numbers, row
from rsi_pipeline_tests.test_changes import BETTER, REWORDED
from rsi_pipeline_tests.test_gate_guards import decide, pair

pytestmark = pytest.mark.slow


def noisy(rng, answer):
    return answer if rng.random() < 0.7 else {"queue": "nowhere"}


@pytest.fixture
def noisy_shop(shop, endpoint):
    rng = random.Random(0)
    endpoint.script["agent"] = lambda request: noisy(rng, script.agent(request))
    shop.log(row(n) | {"output": noisy(rng, row(n)["output"])} for n in range(120))
    return shop


def runs_of_each(endpoint):
    return set(Counter(map(number_in, filter(is_heldout, endpoint.made("agent")))).values())


def test_a_steady_agent_is_run_once_on_each_side(shop, ask, endpoint):
    shop.traffic(120)
    assert (ask(BETTER)[1]["verdict"]["runs"], runs_of_each(endpoint)) == (1, {2})


def test_a_noisy_agent_is_run_again_and_each_subject_counts_once(noisy_shop, ask, endpoint):
    verdict = ask(REWORDED)[1]["verdict"]
    assert verdict["runs"] > 1 and max(runs_of_each(endpoint)) == 2 * verdict["runs"]
    assert verdict["pairs_used"] <= sum(n < 120 for n in HELDOUT)


def test_repeats_never_take_the_budget_from_other_subjects(noisy_shop, ask):
    noisy_shop.configure(budget={"calls": 180})
    assert ask(REWORDED)[1]["verdict"]["runs"] == 1


def test_a_run_that_an_outage_lost_is_made_up_later(noisy_shop, ask, endpoint):
    works = endpoint.script["agent"]

    def agent(request):
        return failure(503) if number_in(request) == HELDOUT[0] else works(request)

    endpoint.script["agent"] = agent
    assert sum(ask(REWORDED)[1]["verdict"]["missing"].values()) == 1
    endpoint.script["agent"] = works
    assert not ask(REWORDED)[1]["verdict"]["missing"]


def test_an_unscored_repeat_counts_against_the_edit():
    def verdict(*later):
        return decide(Pair.of([pair(n), *(pair(n, queue) for queue in later)]) for n in range(60))

    assert verdict((0, 1)).accepted
    assert verdict((1, None)).status == "undecided"
    assert verdict((1, 0)).gain.mean == 0
    assert "unscored" in verdict((0, 1), (0, None)).reason


def test_repeats_prove_more_true_gains_and_no_more_false_ones():
    once, often = (power.rates(10, 0, power.noisy(0.1), 112, room=room)[0] for room in (0, 750))
    assert often >= once + 0.3
    assert power.rates(10, 0, power.noisy(0), 64)[1] <= 0.1


def test_a_tie_on_few_pairs_does_not_end_a_candidate():
    world = power.Simulation(random.Random(0), {})
    draws = iter([[(0, 0)] * 32, [(0, 1), (1, 0)] * 3 + [(1, 1)] * 34, [(0, 1)] * 40])
    world._draw = lambda _: next(draws)
    assert world.ends(40, 40) == (True, True)


def test_a_round_goes_on_with_every_subject_that_came_after_its_candidate(shop):
    shop.log(map(row, [*SEARCHED, *HELDOUT[:16]]))
    _, trial = shop.round()
    assert trial.verdict.status == "undecided"
    late = [n for n in numbers("train", "dev") if n > SEARCHED[-1]][:40]
    shop.log(map(row, late))
    _, trial = shop.round()
    assert trial.verdict.accepted and RULES["refund"] in trial.candidate.prompt
    assert {p.trace for p in trial.pairs} <= {f"t{n}" for n in [*HELDOUT[:16], *late]}


def test_a_late_trace_is_not_used_if_its_subject_or_input_was_seen_or_it_was_picked(shop):
    shop.log(map(row, [*SEARCHED, *HELDOUT[:16]]))
    candidate = shop.round()[1].candidate
    new, back, copy, picked = [n for n in numbers("train") if n > SEARCHED[-1]][:4]
    returning = row(back, subject=f"customer-{SEARCHED[0]}")
    shop.log([row(new), returning, row(copy, input=row(SEARCHED[1])["input"]), row(picked)])
    shop.observe()
    with shop.session() as session:
        session.store.traces.move_to_train({f"customer-{picked}"})
        assert set(pool_of(session.store, candidate).late) == {f"t{new}"}
        assert not pool_of(session.store).late


def test_erasing_a_subject_leaves_no_name_in_its_repeats(noisy_shop, ask):
    ask(REWORDED)
    with noisy_shop.session() as session:
        assert f"customer-{HELDOUT[0]}'" in str(session.store.tests.trials())
        erase(session.store, f"customer-{HELDOUT[0]}")
        assert f"customer-{HELDOUT[0]}'" not in str(session.store.tests.trials())
