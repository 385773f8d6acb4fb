import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import gate
from benchmarks.gate import World, simulate
from rsi_pipeline import compare
from rsi_pipeline.core.records import Match
from rsi_pipeline.loop.validate import fidelity


@pytest.mark.parametrize("pairs", [10, 100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", gate.NO_GAIN)
def test_an_edit_with_no_true_gain_is_rarely_accepted(name, pairs):
    assert simulate(World(name, pairs, gate.NO_GAIN[name]), 100).accepted <= 0.05


@pytest.mark.slow
def test_carrying_evidence_over_rounds_adds_no_false_gains():
    rates = simulate(gate.CARRIED, 200)
    assert rates.accepted <= 0.05 < rates.t_test


@pytest.mark.slow
def test_a_real_gain_is_usually_accepted_early_and_its_interval_holds():
    small, large = simulate(gate.SMALL_GAIN, 500), simulate(gate.LARGE_GAIN, 500)
    assert small.accepted >= 0.75
    assert large.pairs_used <= 60
    assert min(small.low_holds, small.high_holds, large.low_holds, large.high_holds) >= 0.95


@pytest.mark.slow
def test_a_gain_that_costs_another_dimension_is_rarely_accepted():
    assert simulate(gate.HARMFUL, 100).accepted <= 0.10
    assert simulate(gate.HARMLESS, 100).accepted >= 0.95


def test_an_undecided_verdict_says_how_many_more_pairs_it_needs():
    before, after = [0, 0, 1] + [1] * 17, [1, 1, 0] + [1] * 17
    first = compare(before * 2, after * 2)
    repeats = (40 + first.pairs_needed) // 20
    assert not compare(before * (repeats - 3), after * (repeats - 3)).accepted
    assert compare(before * (repeats + 1), after * (repeats + 1)).accepted
    assert compare([0] * 20, [1] * 20).pairs_needed == 12
    assert compare([0, 1] * 20, [1, 0] * 20).pairs_needed is None


def test_no_verdict_comes_before_the_least_number_of_pairs():
    assert compare([0] * 31, [1] * 31).status == "undecided"
    verdict = compare([0] * 100, [1] * 100)
    assert (verdict.accepted, verdict.pairs_used) == (True, 32)
    assert compare([], []).pairs_used == 0


def test_a_worse_or_equal_candidate_is_rejected():
    assert compare([1] * 40, [0] * 40).status == "rejected"
    assert compare([1] * 1000, [1] * 1000).status == "rejected"


def harmed(every, pairs):
    after = [{"aim": 1, "other": 0 if n % every == 0 else 1} for n in range(pairs)]
    return compare([{"aim": 0, "other": 1}] * pairs, after, aim=["aim"])


def test_harm_blocks_before_it_is_proven_and_rejects_once_it_is():
    assert (harmed(8, 64).status, "other is down" in harmed(8, 64).reason) == ("undecided", True)
    assert harmed(2, 64).reason == "It is proven to harm other."
    assert harmed(100, 64).accepted
    assert harmed(100, 64).dimensions["other"].low < -0.05


def test_a_gain_is_not_accepted_while_the_overall_score_is_down():
    others = [f"d{n}" for n in range(20)]
    before, after = (
        dict.fromkeys(others, 1) | {"aim": 0},
        dict.fromkeys(others, 0.96) | {"aim": 0.5},
    )
    assert not compare([before] * 64, [after] * 64, aim=["aim"]).accepted


def test_unscored_pairs_are_left_out_and_too_many_block():
    few = compare([None] * 4 + [0] * 40, [1] * 44)
    assert (few.accepted, few.pairs_used, few.pairs_unscored) == (True, 32, 4)
    assert "unscored" in compare([None, 0] * 50, [1] * 100).reason


@pytest.mark.parametrize(("before", "after"), [([1], [3]), ([0], [float("nan")]), ([0, 1], [1])])
def test_scores_that_cannot_be_paired_are_refused(before, after):
    with pytest.raises(ValueError, match=r"candidate"):
        compare(before, after)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=80))
def test_the_interval_holds_the_mean_and_agrees_with_the_verdict(pairs):
    verdict = compare(*zip(*pairs, strict=True), min_pairs=2)
    assert verdict.gain.low - 1e-9 <= verdict.gain.mean <= verdict.gain.high + 1e-9
    assert verdict.gain.low >= 0 or not verdict.accepted


def test_an_edit_that_turns_successes_into_outages_shows_no_gain():
    baseline, candidate = [0, 1, 1, 1, 1, 1, 1] * 40, [1, None, 1, 1, 1, 1, 1] * 40
    assert compare(baseline, candidate).status == "undecided"
    assert compare([0, 0, None, 1, 1] * 4 + [0, 1] * 40, [1, 1, 1, None, 1] * 4 + [1] * 80).accepted


def test_pairs_with_no_score_on_either_side_count_against_the_gain():
    verdict = compare([0, None, 1, 1, 1, 1, 1] * 20, [1, None, 1, 1, 1, 1, 1] * 20)
    assert verdict.reason == "The gain is not proven if the unscored runs count against it."


@pytest.mark.slow
def test_an_edit_that_costs_an_ordinary_dimension_ten_points_is_rarely_accepted():
    assert simulate(gate.COSTLY, 200).accepted <= 0.10
    assert simulate(gate.NOISY, 200).accepted >= 0.90


def test_the_baselines_unscored_runs_may_have_been_its_best():
    """The edit mends one in seven, and breaks as many, on which the baseline has no score."""
    assert not compare([0, None, 1, 1, 1, 1, 1] * 40, [1, 0, 1, 1, 1, 1, 1] * 40).accepted


@pytest.mark.parametrize("noise", [0.05, 0.2, 0.5])
def test_a_faithful_runner_passes_every_look_however_noisy(noise):
    rng = random.Random(0)

    def passes(looks):
        sides = ([{d: float(rng.random() < noise) for d in "ab"} for _ in "12"] for _ in range(64))
        matches = [Match(production=old, baseline=new) for old, new in sides]
        return not any(fidelity.mismatch(matches[:size]) for size in looks)

    assert sum(passes([32, 64]) and passes([16, 32, 48, 64]) for _ in range(400)) >= 380
