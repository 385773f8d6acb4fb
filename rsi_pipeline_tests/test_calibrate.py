import json
import re
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline.calibrate import cutoffs, faults, guidance, judge_round, variance
from rsi_pipeline.calibrate.referee import Reviewed
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.models import Model
from rsi_pipeline.core.subjects import review_subject, split_of
from rsi_pipeline.defs.agents import definitions_for
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.diagnose.causes import regrade
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.loop.round import publish
from rsi_pipeline.reviews import answers
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support import endpoint as scripted
from rsi_pipeline_tests.support.shop import (
    CHECKED,
    HELDOUT,
    JUDGED,
    git,
    is_heldout,
    number_in,
    partial_credit,
    row,
    trace,
    week,
)

RULE = "Give 2 where a message waits in the general queue."


def write_rule(endpoint, rule):
    def propose(request):
        of_judge = "careful person" in request.fields["prompt"]
        return {"instruction": rule} if of_judge else scripted.propose(request)

    endpoint.script["propose"] = propose


def judged_by(grade, shop, endpoint):
    endpoint.script["grade"] = grade
    write_rule(endpoint, RULE)
    shop.rubric(JUDGED)
    shop.traffic(180)
    shop.observe()
    return shop


@pytest.fixture
def mappable(shop, endpoint):
    """A judge that gives 2 where people give 1, until its rubric says otherwise."""

    def grade(request):
        said = scripted.grade(request)
        return said if RULE in request.text else said | {"level": max(said["level"], 2)}

    return judged_by(grade, shop, endpoint)


def no_credit(trace):
    return 3 if trace.output == trace.reference else 1


@pytest.fixture
def harsh(shop, endpoint):
    """A judge that gives no partial credit until its rubric says so."""

    def grade(request):
        said = scripted.grade(request)
        return said | {"level": max(said["level"], 2)} if RULE in request.text else said

    return judged_by(grade, shop, endpoint)


def calibrated(shop, only=None):
    with shop.session() as session:
        faults.find_faults(session.store, session.judge, session.program)
        round_ = judge_round.calibrate(
            session.agent, session.store, session.judge, session.program, only
        )
        publish(session)
        return round_, session.store.judge_rounds.trial(round_.candidate_id)


def test_one_command_mends_a_judge_in_a_pull_request_of_its_own(harsh, rsi, endpoint):
    harsh.use_git()
    harsh.review(partial_credit)
    found = rsi("calibrate", harsh.folder, "--json").json
    assert [(f["dimension"], f["direction"]) for f in found["faults"]["faults"]] == [
        ("fit", "too harsh")
    ]
    assert found["verdict"]["status"] == "accepted"
    assert found["variance"]["recommended_votes"] == 1
    branch = found["proposal"]["branch"]
    assert found["faults"]["faults"][0]["title"] in Path(found["proposal"]["location"]).read_text()
    assert git(harsh.folder, "diff", "--name-only", "main", branch) == "rubric.yaml\n"
    assert (
        "points of agreement with people on fit" in Path(found["proposal"]["location"]).read_text()
    )
    heldout = [n for n in range(180) if split_of(review_subject(f"customer-{n}")) == "heldout"]
    seen = "".join(
        request.text for task in ("explain", "propose") for request in endpoint.made(task)
    )
    assert "About my" in seen
    assert not [n for n in heldout if f"c{n:05}x" in seen]

    round_, trial = harsh.round()
    assert (trial, "An edit to a judge awaits" in round_.reason) == (None, True)
    git(harsh.folder, "merge", branch)
    assert rsi("agreement", harsh.folder, "--json").json["exact"] == 1
    assert harsh.propose().candidate.file == "prompt"
    assert "edit to the agent awaits" in rsi("calibrate", harsh.folder, "--no-variance").out


def test_cutoffs_are_tried_first_and_cost_no_search(mappable, rsi, endpoint):
    mappable.review(no_credit)
    _, trial = calibrated(mappable)
    assert (trial.verdict.accepted, endpoint.made("propose")) == (True, [])
    assert guidance.parse(trial.candidate.prompt).dimensions[0].cutoffs == {2: 2.5, 3: 2.5}
    mappable.merge(trial.candidate)
    asked = len(endpoint.made("grade"))
    found = rsi("agreement", mappable.folder, "--json").json
    assert (found["exact"], found["tuning"]["reviewed"] > 0) == (1, True)
    assert len(endpoint.made("grade")) == asked
    with mappable.session() as run:
        dimension, wrong = run.agent.rubric.dimensions[0], trace(0)
        score = run.judge.score(wrong, dimension)
        assert (score.votes, score.level, regrade(run.judge, wrong, score).regrade) == ([2], 1, 2)
    mappable.configure(models={"l2": mappable.config["models"]["l1"]})
    with mappable.session() as run:
        assert regrade(run.judge, wrong, score).regrade == 1  # only L1's model is mapped


def test_cutoffs_do_not_move_the_levels_of_another_model(mappable, rsi):
    mappable.review(no_credit)
    mappable.merge(calibrated(mappable)[1].candidate)
    assert "cutoffs" not in rsi("check", mappable.folder).err
    first = mappable.config["models"]["l1"]
    mappable.configure(models={"l1": mappable.config["models"]["l2"]})
    with mappable.session() as run:
        score = run.judge.score_all(trace(0))[0]
    assert (score.votes, score.level) == ([2], 2)
    assert "The cutoffs of fit are not used" in rsi("check", mappable.folder).err
    _, trial = calibrated(mappable)
    (dimension,) = guidance.parse(trial.candidate.prompt).dimensions
    assert (trial.verdict.accepted, dimension.cutoffs) == (True, {2: 2.5, 3: 2.5})
    assert "l2 " in dimension.cutoffs_for
    mappable.merge(trial.candidate)
    mappable.configure(models={"l1": first})
    assert calibrated(mappable)[1].candidate.rules[0].text.startswith("cutoffs")


@pytest.mark.parametrize(
    ("change", "parameters", "are_used"),
    [
        ({"guidance": ["Be fair."], "name": "renamed"}, {}, True),
        ({"levels": JUDGED["levels"] | {2: "The queue is wrong."}}, {}, False),
        ({"description": "It is polite."}, {}, False),
        ({}, {"reasoning_effort": "high"}, False),
    ],
)
def test_cutoffs_hold_only_for_the_rule_that_they_were_fitted_to(change, parameters, are_used):
    fitted = {"cutoffs": {2: 1.5, 3: 1.5}, "cutoffs_for": Dimension(**JUDGED).fitted_to(Model())}
    dimension = Dimension(**JUDGED | fitted | change)
    assert bool(dimension.cutoffs_of(Model(parameters=parameters))) == are_used


def test_new_cutoffs_keep_the_samples_and_make_no_issue_look_gone(mappable, rsi):
    def observe(*weeks):
        with mappable.session() as run:
            import_traces(run.agent, run.store)
            loop.score(run, weeks)
            return scorecard_of(run.agent, run.store)

    mappable.rubric(JUDGED | {"cutoffs": {2: 1.5, 3: 1.5}})  # every answer now passes
    mappable.traffic(40, start=180, ago=0)
    card = observe(week(0))
    assert [(issue.status, issue.trend) for issue in card.issues] == [("new", None)] * 2
    assert f"Another judge scored 1 week ({week(1)})" in rsi("issues", mappable.folder).out
    mappable.configure(budget={"calls": 100})
    card = observe(week(1))
    assert (card.weeks[-2].judged, card.other_judge) == (180, [])


def test_erasure_reaches_the_test_of_a_judge(mappable, rsi):
    mappable.review(no_credit)
    _, trial = calibrated(mappable)
    subject = trial.pairs[0].subject.split()[-1]
    rsi("store", "erase", subject)
    with mappable.session() as run:
        (after,) = run.store.judge_rounds.trials()
    assert f'{subject}"' not in after.model_dump_json()
    assert len(after.pairs) == len(trial.pairs)


def test_guidance_has_its_turn_after_cutoffs_were_declined(mappable):
    mappable.review(no_credit)
    Path(calibrated(mappable)[1].proposal.location).unlink()
    mappable.review(no_credit, reviewer="Bo")
    assert [rule.text for rule in calibrated(mappable)[1].candidate.rules] == [RULE]


@pytest.mark.parametrize(
    ("counts", "is_offered"),
    [
        ({(2, 1): 100, (3, 3): 100}, True),
        ({(2, 3): 80, (2, 1): 20, (3, 3): 80, (3, 1): 20}, False),  # the votes tell nothing
        ({(1, 2): 100, (3, 3): 100}, False),  # the worst vote would pass
        ({(1, 1): 10, (2, 3): 20, (2, 2): 10, (3, 3): 160}, False),  # half the failures would go
    ],
)
def test_cutoffs_are_offered_only_if_they_help_and_hide_no_failure(counts, is_offered):
    pairs = enumerate(Counter(counts).elements())
    rows = [cutoffs.Row(str(n), vote, vote, [person]) for n, (vote, person) in pairs]
    assert bool(cutoffs.cross_validated(Rubric(dimensions=[JUDGED]), rows)) == is_offered


@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from([0, 50, 100])), min_size=1))
def test_fitted_cutoffs_keep_the_ends_of_the_scale(pairs):
    scale = {0: "bad", 50: "fair", 100: "good"}
    rows = [cutoffs.Row("", vote * 100 / 6, 0, [person]) for vote, person in pairs]
    rubric = Rubric(scale=scale, dimensions=[JUDGED | {"levels": scale}])
    fitted = cutoffs.fit(rubric, rows)
    assert [rubric.mapped(fitted, [vote]) for vote in (0, 100)] == [0, 100]
    Rubric(scale=scale, dimensions=[JUDGED | {"levels": scale, "cutoffs": fitted}])


def test_an_edit_that_loses_rare_failures_is_not_accepted(harsh, endpoint):
    def person(trace):
        return 2 if int(trace.id[1:]) % 12 == 0 else partial_credit(trace) * 2 - 3

    def grade(request):
        said, is_rare = scripted.grade(request), number_in(request) % 12 == 0
        if RULE in request.text:
            return said | {"level": 3 if is_rare else said["level"]}
        return said | {"level": max(said["level"], 2)}

    endpoint.script["grade"] = grade
    harsh.configure(models={"l1": {"name": "other", "api_base": endpoint.url}})
    harsh.review(person)
    with patch.object(cutoffs, "found", return_value=None):
        verdict = calibrated(harsh)[1].verdict
    assert (verdict.gain.low > 0, verdict.accepted) == (True, False)
    assert "failures from passes worse" in verdict.reason


def test_an_edit_is_not_accepted_on_reviews_that_hold_no_failure(harsh, endpoint):
    endpoint.script["grade"] = lambda r: (
        scripted.grade(r) | ({"level": 3} if RULE in r.text else {})
    )
    harsh.review(lambda _: 3)
    verdict = calibrated(harsh)[1].verdict
    assert (verdict.gain.low > 0, verdict.status) == (True, "undecided")
    assert "people failed 0 of these subjects" in verdict.reason


def test_an_edit_is_not_accepted_while_its_kappa_may_be_chance(harsh, endpoint):
    def grade(request):
        said = 3 if RULE not in request.text or number_in(request) == lone else 2
        return {"note": "A guess.", "level": said}

    harsh.review(lambda t: 3 if int(t.id[1:]) % 7 == 0 else 2)
    with harsh.session() as run:
        reviewed = [int(name[1:]) for name, _ in run.store.reviews.queue()]
    lone = next(n for n in reviewed if n % 7 == 0 and not is_tuned_on(trace(n)))
    endpoint.script["grade"] = grade
    harsh.configure(models={"l1": {"name": "other", "api_base": endpoint.url}})
    harsh.configure(gate={"min_pairs": sum(not is_tuned_on(trace(n)) for n in reviewed)})
    verdict = calibrated(harsh)[1].verdict
    assert (verdict.gain.low > 0, verdict.accepted) == (True, False)
    assert "may be chance" in verdict.reason


def test_reviewed_cases_become_anchors_without_their_words(harsh, endpoint):
    def grade(request):
        said = scripted.grade(request)
        return said | {"level": max(said["level"], 2)} if "level 2 to a" in request.text else said

    def describe(request):
        return {"case_in_short": "It names a queue. " + re.search(r"c\d+x", request.text)[0]}

    def generalise(request):
        conduct, _, topic = request.fields["description"].rpartition(" ")
        return {"topics": [topic], "conduct": conduct}

    endpoint.script |= {"grade": grade, "anchor": describe, "generalise": generalise}
    harsh.review(partial_credit)
    _, trial = calibrated(harsh)
    assert trial.verdict.accepted
    lines = guidance.parse(trial.candidate.prompt).dimensions[0].guidance
    assert "A reviewer gave level 2 to a case like this: It names a queue." in lines
    seen = [trace(number_in(request)) for request in endpoint.made("anchor")]
    assert all(split_of(review_subject(each.subject)) == "train" for each in seen)


@pytest.mark.parametrize("leak", ["Maria got the general queue.", "Account 88412907 is in debt."])
def test_an_anchor_holds_no_first_name_and_nothing_private_from_a_note(harsh, endpoint, leak):
    endpoint.script |= {
        "anchor": lambda _: {"case_in_short": leak},
        "generalise": lambda _: {"topics": [], "conduct": leak},
    }
    n = next(n for n in range(180, 200) if n not in HELDOUT)
    harsh.log([row(n, input={"message": f"I am Maria. About my password, case c{n:05}x"})])
    harsh.observe()
    harsh.review(partial_credit)
    with harsh.session() as run:
        rubric, key = run.agent.rubric, (f"t{n}", "fit")
        noted = answers.review_of(rubric, key, "Bo", 3).but(note="Her account is 88412907.")
        answers.add(rubric, run.store, [noted])
    calibrated(harsh)
    assert endpoint.made("anchor")
    assert not any(leak in request.text for request in endpoint.made("grade"))


def test_the_schedule_calibrates_a_judge_once_for_each_batch_of_reviews(mappable):
    def tick():
        defs = definitions_for([load_agent(mappable.folder)])
        context = dg.build_schedule_context(repository_def=defs.get_repository_def())
        return defs.resolve_schedule_def("shop_on_new_reviews").evaluate_tick(context)

    mappable.review(no_credit, size=49)
    assert "The most is 49" in tick().skip_message
    mappable.review(no_credit, size=2)
    assert "Review about" in calibrated(mappable, "fit")[0].reason
    assert "The most is 0" in tick().skip_message
    mappable.review(no_credit, size=2)
    assert tick().run_requests  # the run that lacked reviews has used up none
    mappable.review(no_credit)
    mappable.use_git()
    mappable.rubric(JUDGED | {"description": "It suits."})
    assert "differs" in calibrated(mappable, "fit")[0].reason
    mappable.rubric(JUDGED)
    (request,) = tick().run_requests
    assert (request.asset_selection[-1].path[-1], request.tags["rsi/judge"]) == (
        "judge_edits",
        "fit",
    )
    assert calibrated(mappable)[1].proposal
    assert "The most is 0" in tick().skip_message


@pytest.mark.parametrize("given", [{2: 1.5}, {2: 2.5, 3: 1.5}, {2: 1, 3: 2}, {2: 2, 3: 3.5}])
def test_cutoffs_must_fit_the_scale(given):
    with pytest.raises(ValueError, match=r"needs cutoffs for the levels \[2, 3\]"):
        Rubric(dimensions=[JUDGED | {"cutoffs": given}])


def is_tuned_on(trace):
    return split_of(review_subject(trace.subject)) != "heldout"


@pytest.mark.parametrize("is_reworded", [False, True])
def test_the_reviews_that_a_judge_was_tuned_on_no_longer_count(harsh, rsi, is_reworded):
    harsh.review(partial_credit)
    before = rsi("agreement", harsh.folder, "--json").json["reviewed"]
    candidate = calibrated(harsh)[1].candidate
    assert rsi("agreement", harsh.folder, "--json").json["reviewed"] == before
    harsh.merge(
        candidate.but(prompt=candidate.prompt.replace(RULE, RULE + " Always." * is_reworded))
    )
    found = rsi("agreement", harsh.folder, "--json").json
    with harsh.session() as session:
        reviewed = session.store.traces.between(*session.store.window(), heldout=False)
    tuned = sum(map(is_tuned_on, reviewed))
    assert (found["reviewed"], found["tuning"]["reviewed"]) == (before - tuned, tuned)

    harsh.traffic(40, start=180)
    harsh.observe()
    harsh.review(partial_credit)
    assert rsi("agreement", harsh.folder, "--json").json["tuning"]["reviewed"] == tuned


def test_ratings_of_heldout_subjects_test_a_judges_edit_and_reach_no_proposer(harsh, endpoint):
    with harsh.session() as session:
        rubric, traces = session.agent.rubric, session.store.traces.between(*session.store.window())
        given = [answers.review_of(rubric, (t.id, "fit"), "Ada", partial_credit(t)) for t in traces]
        answers.add(session.agent.rubric, session.store, given, random=True)
    trial = calibrated(harsh)[1]
    assert trial.verdict.accepted
    assert {review_subject(f"customer-{n}") for n in HELDOUT} & {p.subject for p in trial.pairs}
    assert not any(map(is_heldout, endpoint.made("explain") + endpoint.made("propose")))


def test_an_edit_that_helps_only_the_reviews_it_was_tuned_on_is_not_proposed(harsh):
    def answer(trace):
        unseen = split_of(review_subject(trace.subject)) == "heldout"
        return 1 if unseen and partial_credit(trace) == 2 else partial_credit(trace)

    harsh.review(answer)
    _, trial = calibrated(harsh)
    assert (trial.verdict.status, trial.proposal) == ("rejected", None)
    assert "no review has changed" in calibrated(harsh)[0].reason


def test_an_edit_that_only_gives_the_commonest_level_is_rejected(harsh, endpoint):
    endpoint.script["grade"] = lambda r: (
        scripted.grade(r) | ({"level": 2} if RULE in r.text else {})
    )
    harsh.traffic(120, start=180, topic="refund")
    harsh.observe()
    harsh.review(partial_credit)
    _, trial = calibrated(harsh)
    assert trial.verdict.gain.mean > 0.3
    assert trial.verdict.status == "rejected"
    assert "tells good from bad no better" in trial.verdict.reason


def test_only_random_reviews_of_heldout_subjects_test_an_edit():
    rows = {(f"t{n}", "fit"): Reviewed(trace(n), None, []) for n in range(30)}
    splits = {key: split_of(review_subject(row.trace.subject)) for key, row in rows.items()}
    for_tuning, *random = (key for key in rows if splits[key] == "heldout")
    assert list(judge_round._heldout(rows, rows.keys() - {for_tuning})) == random != []


def test_an_outage_is_no_disagreement(harsh, endpoint):
    grade = endpoint.script["grade"]
    endpoint.script["grade"] = lambda r: "not an answer" if RULE in r.text else grade(r)
    harsh.review(partial_credit)
    assert calibrated(harsh)[1] is None


def test_l2s_instructions_are_mended_by_the_causes_that_people_give(harsh, endpoint):
    rule = "A message that names no order is a fault of the data."
    write_rule(endpoint, rule)
    endpoint.script["diagnose"] = lambda r: (
        scripted.diagnose(r) | ({"cause": "data"} if rule in r.text else {})
    )
    harsh.traffic(120, start=180, topic="refund")
    harsh.observe()
    harsh.review(lambda trace: 3 if partial_credit(trace) == 3 else 1, cause="data")
    _, trial = calibrated(harsh)
    assert (trial.candidate.aim, trial.proposal.state) == ([L2], "open")
    assert guidance.parse(trial.candidate.prompt).diagnosis_guidance == [rule]


def test_a_declined_edit_is_not_proposed_again(harsh):
    harsh.review(partial_credit)
    Path(calibrated(harsh)[1].proposal.location).unlink()
    harsh.review(partial_credit, reviewer="Bo")
    round_, trial = calibrated(harsh)
    assert trial is None
    assert any("a person closed" in attempt.detail for attempt in round_.attempts)


def test_it_says_what_is_missing_before_it_spends_on_a_search(harsh, endpoint):
    assert "no reviews yet" in calibrated(harsh)[0].reason
    harsh.review(partial_credit, size=30)
    assert "rsi reviews DIR --draw" in calibrated(harsh)[0].reason
    harsh.use_git()
    harsh.rubric(JUDGED | {"description": "The queue suits the message."})
    assert "differs from the base branch's" in calibrated(harsh)[0].reason
    assert not endpoint.made("propose")


def test_a_check_is_left_to_a_person(shop):
    shop.rubric(CHECKED)
    shop.traffic(40)
    shop.observe()
    shop.review(partial_credit)
    assert "a person must mend the check" in calibrated(shop)[0].reason


RUBRIC = (ROOT / "rubrics/user_understanding.yaml").read_text()
LAYOUTS = [
    RUBRIC,
    RUBRIC.replace("\n", "\r\n"),
    json.dumps({"dimensions": [JUDGED | {"name": "skills"}]}),
]
LINES = st.lists(st.text("ab :#'\"-{}é", min_size=1).map(str.strip).filter(bool), max_size=2)


@given(st.sampled_from(LAYOUTS), st.sampled_from(["skills", L2]), LINES, LINES)
def test_guidance_is_written_into_a_rubric_and_every_other_line_stays(text, target, first, second):
    edited = guidance.rewritten(guidance.rewritten(text, target, first), target, second)
    assert guidance.parse(edited) == guidance.guided(guidance.parse(text), target, second)
    assert "\n" not in text or set(text.split("\n")) <= set(edited.split("\n"))


@pytest.mark.parametrize("old", ["", "    cutoffs:\n      2: 2  # by hand\n      3: 2\n", None])
def test_cutoffs_are_written_into_a_rubric(old):
    text = (
        f"dimensions:\n  - name: fit\n    description: Fits.\n{old}    levels: {JUDGED['levels']}\n"
    )
    text = json.dumps({"dimensions": [JUDGED]}) if old is None else text
    first = guidance.with_cutoffs(text, "fit", {2: 2, 3: 3}, "a/b")
    (found,) = guidance.parse(
        guidance.with_cutoffs(first, "fit", {2: 1.2, 3: 2.5}, "c: #1")
    ).dimensions
    assert (found.cutoffs, found.cutoffs_for) == ({2: 1.2, 3: 2.5}, "c: #1")


def test_variance_is_split_among_its_sources():
    rng = np.random.default_rng(0)
    sizes = {0.3: (2000, 1, 1), 0.2: (2000, 3, 1), 0.1: (2000, 3, 3)}
    values = sum(rng.normal(0, spread, size) for spread, size in sizes.items())
    assert variance.split(values) == pytest.approx((0.09, 0.04, 0.01), rel=0.1)


def test_a_noisy_judge_needs_more_votes_and_more_subjects(harsh, endpoint):
    def study(model):
        harsh.configure(models={"l1": {"name": model, "api_base": endpoint.url}})
        with harsh.session() as session:
            return variance.study_variance(
                session.agent.config, session.store, session.judge, session.program
            )

    steady = study("steady")
    endpoint.script["grade"] = lambda r: {
        "note": "A guess.",
        "level": 1 + len(endpoint.requests) % 3,
    }
    noisy = study("noisy")
    assert steady.dimensions["fit"].votes == 0 < steady.dimensions["fit"].subjects
    assert noisy.recommended_votes > steady.recommended_votes == 1
    assert noisy.recommended_heldout > steady.recommended_heldout >= 32
