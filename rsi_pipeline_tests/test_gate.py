import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline import compare

WIN, LOSS, TIE = (0, 1), (1, 0), (1, 1)


def simulate(outcomes, weights, pairs, runs=200):
    rng = random.Random(0)
    return [
        compare(*zip(*rng.choices(outcomes, weights, k=pairs), strict=True)) for _ in range(runs)
    ]


def accepted(verdicts):
    return sum(verdict.accepted for verdict in verdicts) / len(verdicts)


@pytest.mark.parametrize(
    ("outcomes", "weights"),
    [
        ([WIN, LOSS, TIE], [15, 15, 70]),
        ([(0.5, 1), (1, 0.5), WIN, LOSS, TIE], [15, 15, 5, 5, 60]),
        ([(0.5, 0.55), (0.95, 0)], [95, 5]),  # small wins that hide rare disasters
    ],
)
def test_an_edit_with_no_true_gain_is_rarely_accepted(outcomes, weights):
    assert accepted(simulate(outcomes, weights, 200)) <= 0.05


def test_a_real_gain_is_usually_accepted_and_its_interval_holds():
    verdicts = simulate([WIN, LOSS, TIE], [25, 5, 70], 200)
    assert accepted(verdicts) >= 0.95
    assert sum(v.gain.low <= 0.2 <= v.gain.high for v in verdicts) >= 0.9 * len(verdicts)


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
