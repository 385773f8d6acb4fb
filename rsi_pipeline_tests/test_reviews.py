import csv
import re
from pathlib import Path

import pytest
import yaml

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.reviews import agreement
from rsi_pipeline.reviews.answers import add, draw_queue, standing
from rsi_pipeline.reviews.queue import draw
from rsi_pipeline.session import Session
from rsi_pipeline_tests.support.shop import (
    CHECKED,
    HELDOUT,
    JUDGED,
    contrary,
    numbers,
    partial_credit,
    row,
    week,
)


@pytest.fixture
def judged(shop):
    shop.rubric(JUDGED)
    shop.traffic(200)
    shop.observe()
    return shop


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines(keepends=True)))


def save(rows, name="answers.csv", **dialect):
    with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(
            [[key.title() for key in rows[0]], [], *(r.values() for r in rows)]
        )
    return name


def test_a_queue_goes_out_blind_and_comes_back_from_a_spreadsheet(judged, rsi):
    assert rsi("reviews", judged.folder, "--export=queue.csv", "--json").json["exported"] == 50
    rows = rows_of("queue.csv")
    assert not {r["id"] for r in rows} & {f"t{n}" for n in HELDOUT}
    assert "The queue is wrong" not in Path("queue.csv").read_text("utf-8")
    assert "may hold answers" in rsi("reviews", judged.folder, "--export=queue.csv").error

    answers = [
        r | {"level": "2" if "general" in r["output"] else "3", "note": "ok; née"} for r in rows
    ]
    answers[0] |= {"level": "", "note": ""}
    command = "reviews", judged.folder, "--import", save(answers, delimiter=";"), "--reviewer=Ada"
    found = rsi(*command, "--json").json
    assert (found["imported"], found["waiting"]) == (49, 1)
    assert "Imported 0 new reviews" in rsi(*command).out
    study = rsi("agreement", judged.folder, "--json").json
    assert (study["reviewed"], study["too_lenient"], study["by_score"]["3"]["exact"]) == (49, 0, 1)
    assert study["corrected"]["low"] < 2.25 < study["corrected"]["high"]
    assert study["corrected"]["rows"] == 200


def test_one_bad_answer_names_its_row_and_nothing_is_taken(judged, rsi):
    rsi("reviews", judged.folder, "--draw=3", "--export=queue.csv", "--reviewer=Ada")
    rows = [r | {"level": level} for r, level in zip(rows_of("queue.csv"), "137", strict=True)]
    error = rsi("reviews", judged.folder, "--import", save(rows)).error
    assert "answers.csv, row 5: level is 7, not one of 1, 2, 3" in error
    assert rsi("reviews", judged.folder, "--json").json["reviews"] == 0


def test_exported_text_cannot_run_as_a_formula(shop, rsi):
    texts = ["=1+1", " +refund", "@SUM(A1)", "-2", "\t=cmd", "ok;=2+2", "ok\n=3"]
    shown = zip(numbers("train"), texts, strict=False)
    shop.log(row(n, id=f"={n}", input=f"{text} refund") for n, text in shown)
    shop.rubric(JUDGED)
    shop.observe()
    rsi("reviews", shop.folder, "--export=queue.csv", "--reviewer==Ada")
    rows = rows_of("queue.csv")
    assert len(rows) == len(texts)
    pieces = [piece for r in rows for cell in r.values() for piece in re.split("[;\n]", cell)]
    assert not [piece for piece in pieces if piece.strip().startswith(tuple("=+-@"))]
    answers = save([r | {"level": "3"} for r in rows])
    assert rsi("reviews", shop.folder, "--import", answers, "--json").json["imported"] == len(texts)


def test_doubted_rows_are_queued_for_tuning_and_kept_out_of_estimates(shop, endpoint):
    grade = endpoint.script["grade"]
    endpoint.script["grade"] = lambda r: (
        grade(r) | ({"level": 3} if r.body["model"] == "l2" else {})
    )
    shop.rubric(JUDGED)
    shop.traffic(400)
    shop.observe()
    shop.review(partial_credit, size=40)
    with shop.session() as session:
        queue, found = (
            session.store.reviews.queue().values(),
            agreement.agreement(session.agent, session.store),
        )
    sample = [item for item in queue if item.probability]
    assert 28 <= len(sample) < len(queue) == 40
    assert {item.probability for item in sample} == {
        len(sample) / sum(n < 400 for n in numbers("train", "dev"))
    }
    assert (found.reviewed, found.tuning.reviewed) == (len(sample), 40 - len(sample))


def test_two_draws_make_the_sample_of_one():
    scores, weeks = [(f"t{n}", "fit") for n in range(100)], [week(1)]
    first = {item.key: item for item in draw(scores, [], {}, weeks, 10)}
    twice, once = draw(scores, [], first, weeks, 15), draw(scores, [], {}, weeks, 25)
    assert [(q.key, q.probability) for q in twice] == [(q.key, q.probability) for q in once]


def test_a_draw_that_nobody_answers_moves_no_figure(shop, endpoint):
    shop.rubric(JUDGED)
    shop.configure(search={"window_weeks": 1}, judge={"votes": 3})
    grade = endpoint.script["grade"]
    endpoint.script["grade"] = lambda r: (
        grade(r) | ({"level": 2} if r.body["temperature"] and "password" in r.text else {})
    )  # split votes, so that there are tuning rows for the last draw to take
    for start, ago, answer in ((0, 2, partial_credit), (120, 1, contrary)):
        shop.traffic(120, start, ago=ago)
        shop.observe()
        shop.review(answer, size=20)
    with shop.session() as session:
        before = agreement.measured(session.agent, session.store, session.judge)
        assert before.tuning.reviewed
        assert draw_queue(session.agent.rubric, session.store, 200)
        assert agreement.measured(session.agent, session.store, session.judge) == before


def test_an_old_file_does_not_undo_a_correction(judged, rsi):
    rsi("reviews", judged.folder, "--draw", 3, "--export", "queue.csv")
    for level, new in (("1", 3), ("2: fair", 3), ("1", 0)):
        answers = save([row | {"level": level} for row in rows_of("queue.csv")])
        result = rsi("reviews", judged.folder, "--import", answers, "--reviewer", "Ada", "--json")
        assert result.json["imported"] == new
    assert "3 answers that a later one corrected" in result.err
    with judged.session() as session:
        assert {r.level for (r,) in standing(session.agent.rubric, session.store).values()} == {2}


def test_a_reviewer_of_a_check_sees_its_reference(shop, rsi):
    shop.traffic(8, topic="parcel")
    shop.observe()
    rsi("reviews", shop.folder, "--export", "queue.csv")
    assert {row["reference"] for row in rows_of("queue.csv")} == {"shipping"}
    assert "no report" in rsi("report", shop.folder, "--out", "queue.csv").error


def test_reviews_outlive_a_second_opinion_and_a_change_of_rubric(judged, rsi):
    judged.review(partial_credit, size=20)
    with judged.session() as session:
        first = session.store.reviews.all()
        add(
            session.agent.rubric,
            session.store,
            [r.but(reviewer="Bo") for r in first[:5]] + [first[9].but(level=1)],
        )
        assert session.store.reviews.all()[:20] == first

    judged.rubric(JUDGED | {"description": "The queue suits the message."})
    found = rsi("agreement", judged.folder, "--json").json
    assert (found["reviewed"], found["people"]["reviewed"]) == (20, 5)
    judged.rubric(JUDGED | {"name": "suits"})
    assert rsi("reviews", judged.folder, "--json").json["set_aside"] == 26
    judged.rubric(JUDGED)
    assert rsi("reviews", judged.folder, "--json").json["reviews"] == 25


def test_imported_ratings_move_nobody_and_no_heldout_row_is_shown_afterwards(judged, rsi):
    def heldout():
        with judged.session() as session:
            return {
                t.id for t in session.store.traces.between(*session.store.window(), heldout=True)
            }

    before = heldout()
    ratings = [
        {"id": f"t{n}", "dimension": "Fit", "level": 3, "reviewer": "Ada"} for n in range(200)
    ]
    found = rsi("reviews", judged.folder, "--import", save(ratings), "--json").json
    assert (found["imported"], found["random"]) == (200, 0)
    assert heldout() == before
    rsi("reviews", judged.folder, "--export=second.csv", "--reviewer=Bo")
    assert {r["id"] for r in rows_of("second.csv")} == {r["id"] for r in ratings} - before


def test_whatever_moves_a_heldout_subject_says_so(judged, capsys):
    with judged.session() as session:
        session.store.traces.move_to_train(
            {f"customer-{n}" for n in (HELDOUT[0], numbers("train")[0])}
        )
    assert "1 held-out subject" in capsys.readouterr().err


def test_a_reviewer_who_skips_the_hard_rows_calibrates_nothing(judged, rsi):
    rsi("reviews", judged.folder, "--draw=100", "--export=queue.csv", "--reviewer=Ada")
    easy = [r | {"level": "3"} for r in rows_of("queue.csv") if "general" not in r["output"]]
    rsi("reviews", judged.folder, "--import", save(easy))
    found = rsi("agreement", judged.folder, "--json").json["by_dimension"]["fit"]
    assert (found["exact"], found["status"]) == (1, "uncalibrated")
    assert found["skipped"] > found["reviewed"] >= 10


def test_a_new_scale_does_not_lift_a_flag_without_a_word(judged, rsi):
    judged.review(contrary, size=30)
    rubric = {"scale": {1: "bad", 2: "good"}, "dimensions": [CHECKED | {"name": "fit"}]}
    (judged.folder / "rubric.yaml").write_text(yaml.safe_dump(rubric))
    assert "reviews of 30 rows are on another scale" in rsi("issues", judged.folder).err


def test_agreement_is_the_same_whichever_model_its_reader_has(judged, endpoint):
    judged.review(partial_credit, size=30)
    endpoint.script["grade"] = lambda _: {"note": "All is well.", "level": 3}
    with Session(load_agent(judged.folder, "lenient", endpoint.url)) as session:
        measured = agreement.measured(session.agent, session.store, session.judge)
    with judged.session() as session:
        assert agreement.agreement(session.agent, session.store) == measured


def test_a_check_in_code_is_not_called_a_judges_opinion(shop):
    shop.traffic()
    text = Path(shop.propose().proposal.location).read_text()
    assert "ncalibrated" not in text and "judge's opinion" not in text
    assert "| queue (aim) | a check in code |" in text


def test_no_edit_aims_at_a_flagged_dimension(judged, endpoint):
    judged.review(contrary, size=30)
    round_, trial = judged.round()
    assert trial is None
    assert "agrees too little with people on fit" in round_.reason
    assert not endpoint.made("propose")


def test_an_accepted_edit_is_withdrawn_if_reviews_then_flag_its_aim(judged):
    assert judged.round()[1].verdict.accepted
    judged.review(contrary, size=30)
    assert judged.propose() is None
    with judged.session() as session:
        assert "agrees too little" in session.store.rounds.trials()[0].verdict.reason


@pytest.mark.parametrize(("size", "said"), [(0, "**uncalibrated** | 0"), (30, "calibrated | 30")])
def test_the_pull_request_says_whether_the_judge_was_checked(judged, size, said):
    if size:
        judged.review(partial_credit, size=size)
    assert f"| fit (aim) | {said} |" in Path(judged.propose().proposal.location).read_text()
