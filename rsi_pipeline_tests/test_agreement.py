import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from rsi_pipeline.reviews.corrected import correct
from rsi_pipeline.reviews.measures import Match, Rating, kappa, measure
from rsi_pipeline.reviews.study import study

HEADER = "id,dimension,judge,human"
PAIRS = [(1, 1)] * 3 + [(1, 2)] * 3 + [(2, 2)] * 4 + [(3, 3)] * 9 + [(3, 1)]
LINES = [f"r{n},tone,{judge},{human}" for n, (judge, human) in enumerate(PAIRS)]
LINES += [f"u{n},tone,{1 + n % 3}," for n in range(30)]


@pytest.fixture
def agreement(rsi, tmp_path):
    def run(lines, header=HEADER, *options, encoding="utf-8"):
        (tmp_path / "scores.csv").write_bytes("\n".join([header, *lines]).encode(encoding))
        return rsi("agreement", "scores.csv", *(options or ["--json"]))

    return run


def test_a_file_gives_the_study_with_no_store(agreement, tmp_path):
    found = agreement(LINES).json
    assert (found["reviewed"], found["exact"], found["mean_error"]) == (20, 0.8, 0.25)
    assert (found["too_harsh"], found["too_lenient"]) == (0.15, 0.05)
    assert {score: m["exact"] for score, m in found["by_score"].items()} == {
        "1": 0.5,
        "2": 1,
        "3": 0.9,
    }
    assert {"judge": 1, "human": 2, "count": 3} in found["confusion"]
    for name in ("exact", "kappa", "mean_error"):
        assert found["intervals"][name]["low"] < found[name] < found["intervals"][name]["high"]
    corrected = found["corrected"]
    assert corrected["low"] < corrected["mean"] < corrected["high"]
    assert corrected["rows"] == 50
    assert not (tmp_path / "home").exists()
    assert "People: 2" in agreement(LINES, HEADER, "--min-kappa=0.5").out


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=2, max_size=40))
def test_kappa_is_cohens_with_quadratic_weights(pairs):
    ours = kappa(Match(str(n), *pair) for n, pair in enumerate(pairs))
    if len({level for pair in pairs for level in pair}) == 1:
        assert ours is None
    else:
        theirs = cohen_kappa_score(
            *zip(*pairs, strict=True), labels=[1, 2, 3, 4], weights="quadratic"
        )
        assert ours == pytest.approx(theirs, abs=1e-8)


def test_a_spreadsheets_own_way_of_saving_reads_the_same(agreement):
    saved = [";".join([*line.split(","), ""]) + "\r" for line in LINES]
    saved[3] = saved[3].replace("tone", "Tone")
    saved[5:5] = [";;;;\r", "\r"]
    found = agreement(saved, "ID; Dimension;JUDGE;Human;\r", "--json", encoding="utf-8-sig")
    assert found.json == agreement(LINES).json


def test_any_numeric_scale_works_and_zero_is_a_review(agreement):
    found = agreement(
        ["a;x;0;0", "b;x;-0,5;0", "c;x;7,25;7,25", "d;x;1;"], "id;dimension;judge;human"
    )
    assert found.json["reviewed"] == 3
    assert list(found.json["by_score"]) == ["-0.5", "0", "7.25"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x,tone,3,good", "row 52: human is 'good'"),
        ("x,tone,nan,2", "row 52: judge is 'nan'"),
        ("r0,tone,3,3", "row 52: an earlier row gives"),
        (",tone,3,3", "row 52: its id or its dimension is empty"),
    ],
)
def test_a_bad_row_is_named(agreement, line, cause):
    assert f"scores.csv, {cause}" in agreement([*LINES, line]).error


def test_a_missing_column_is_named(agreement):
    assert "no column named human" in agreement(["a,tone,1"], "id,dimension,judge").error


def test_with_no_reviews_nothing_is_estimated(agreement):
    found = agreement(LINES[20:]).json
    assert (found["reviewed"], found["exact"], found["corrected"]["mean"]) == (0, None, None)
    assert found["by_dimension"]["tone"]["status"] == "uncalibrated"
    assert "uncalibrated" in agreement(LINES[20:], HEADER, "--min-kappa=0").out


def test_the_floor_flags_a_dimension(agreement):
    lines = LINES + [f"r{n},facts,{1 + n % 2},{2 - n % 2}" for n in range(12)] + ["r0,new,1,3"]
    found = agreement(lines).json["by_dimension"]
    statuses = {name: dimension["status"] for name, dimension in found.items()}
    assert statuses == {"tone": "calibrated", "facts": "flagged", "new": "uncalibrated"}


@pytest.mark.parametrize(("floor", "status"), [(0.49, "calibrated"), (0.51, "flagged")])
def test_a_kappa_just_below_the_floor_is_flagged(floor, status):
    levels = [(1, 1), (3, 3)] * 6 + [(1, 3), (3, 1)] * 2
    ratings = [Rating(str(n), "fit", judge, [human]) for n, (judge, human) in enumerate(levels)]
    found = study(ratings, floor).by_dimension["fit"]
    assert (found.kappa, found.status) == (0.5, status)


def test_a_row_that_two_reviewed_counts_once_and_shows_how_people_agree(agreement):
    found = agreement(["a,x,1,1", "a,x,1,2", "b,x,3,3", "b,x,3,3", "c,x,2,2"]).json
    assert (found["reviewed"], found["exact"]) == (3, pytest.approx(2.5 / 3))
    assert (found["people"]["reviewed"], found["people"]["exact"]) == (2, 0.5)


def test_rows_chosen_for_tuning_move_no_estimate(agreement):
    header, sample = f"{HEADER},purpose", [f"{line},random" for line in LINES]
    hard = [f"h{n},tone,1,3,tuning" for n in range(20)]
    unreviewed = [f"h{n},tone,1,," for n in range(20)]
    found, without = (agreement(sample + more, header).json for more in (hard, unreviewed))
    assert (found.pop("tuning")["exact"], without.pop("tuning")["exact"]) == (0, None)
    assert found == without


def test_a_row_stands_for_as_many_as_its_probability_says(agreement):
    lines = [f"low{n},x,1,2,1" for n in range(10)] + [f"high{n},x,3,3,0.1" for n in range(9)]
    assert agreement(lines, f"{HEADER},probability").json["exact"] == pytest.approx(0.9)


def test_l2_is_measured_by_its_cause(agreement):
    lines = ["a,x,1,1,prompt,prompt", "b,x,1,3,prompt,judge", "c,x,1,1,data,Data"]
    found = agreement(lines, f"{HEADER},cause,human_cause").json["by_cause"]
    assert found["prompt"] == {
        "reviewed": 2,
        "exact": 0.5,
        "people_said": {"prompt": 1, "judge": 1},
    }
    assert found["data"]["exact"] == 1


def test_many_rows_of_a_few_subjects_give_a_wide_interval():
    def width(subjects):
        matches = [Match(str(n % subjects), 3, 3 - n % 2) for n in range(200)]
        interval = measure(matches, 200).intervals["exact"]
        return interval.high - interval.low

    assert width(10) > 3 * width(200)


@pytest.mark.parametrize(("noise", "narrower"), [(0.3, 0.6), (10, 1.02)])
def test_the_corrected_interval_covers_the_peoples_mean_despite_a_biased_judge(noise, narrower):
    rng = random.Random(0)
    people = [rng.randint(1, 5) for _ in range(400)]
    judge = [level - 1 + rng.gauss(0, noise) for level in people]
    found = []
    for _ in range(200):
        ratings = [Rating(str(n), "x", round(score)) for n, score in enumerate(judge)]
        for n in rng.sample(range(400), 60):
            ratings[n].people = [people[n]]
        found.append(correct(ratings))
    assert fmean(c.low <= fmean(people) <= c.high for c in found) >= 0.93
    alone = fmean(c.reviews_alone.high - c.reviews_alone.low for c in found)
    assert fmean(c.high - c.low for c in found) < narrower * alone
