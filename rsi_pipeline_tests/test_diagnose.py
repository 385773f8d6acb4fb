import pytest

from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import MISTAKES, TITLES, failure
from rsi_pipeline_tests.support.shop import JUDGED, numbers, row, week

SEEN = numbers("train", "dev")


def own_sentence(request):
    message = request.fields["input"]["message"]
    return script.diagnose(request) | {"mistake": f"The agent misrouted {message}."}


def card_of(shop):
    shop.observe()
    with shop.session() as session:
        return scorecard_of(session.agent, session.store)


def diagnoses(shop):
    shop.observe()
    with shop.session() as session:
        return session.store.findings.diagnoses(week(20), week(0))


def test_an_exact_check_is_not_regraded(shop, endpoint):
    shop.log([row(SEEN[0], "refund")])
    (found,) = diagnoses(shop)
    assert (found.cause, found.quotation, found.regrade) == ("prompt", "refund", None)
    assert not endpoint.made("grade")


def test_l2_regrades_blind_and_a_judges_mistake_never_reaches_the_search(shop, endpoint):
    def harsh_l1(request):
        harsh = {"note": "Wrong letter case.", "level": 1}
        return harsh if request.body["model"] == "l1" else script.grade(request)

    endpoint.script["grade"] = harsh_l1
    shop.rubric(JUDGED)
    shop.traffic(20, topic="password")
    round_, _ = shop.round()
    assert {(d.cause, d.regrade) for d in diagnoses(shop)} == {("judge", 3)}
    assert {r.task for r in endpoint.requests if "letter case" in r.text} == {"diagnose"}
    assert [issue.cause for issue in card_of(shop).issues] == ["judge"]
    assert round_.reason == "No current issue has a cause that a prompt can mend."


@pytest.mark.parametrize(("answer", "cause"), [("no", "prompt"), ("yes", "judge")])
def test_a_regrade_clears_a_score_only_if_a_plain_question_agrees(shop, endpoint, answer, cause):
    def grade(request):
        if "Is this true of the output: Right." in request.text:
            return {"evidence_1": [], "evidence_2": [], "answer_1": answer}
        return {"note": "So it is.", "level": 1 if request.body["model"] == "l1" else 3}

    endpoint.script["grade"] = grade
    shop.rubric(JUDGED)
    shop.log([row(SEEN[0], "refund")])
    assert [each.cause for each in diagnoses(shop)] == [cause]


def test_a_quotation_that_is_not_in_the_trace_is_no_diagnosis(shop, endpoint):
    endpoint.script["diagnose"] = lambda r: script.diagnose(r) | {"quotation": "I am furious"}
    shop.log([row(SEEN[0], "refund")])
    (found,) = diagnoses(shop)
    assert (found.cause, "not in the trace" in found.sentence) == (None, True)
    assert card_of(shop).weeks[0].status == "low scores, not diagnosed"


def test_a_share_is_not_scaled_up_for_the_scores_that_l2_failed_on(shop, endpoint, rsi):
    endpoint.script["diagnose"] = lambda r: (
        script.diagnose(r) | ({"quotation": ""} if "parcel" in r.text.split("input")[-1] else {})
    )
    shop.log(row(n, "parcel" if place else "refund") for place, n in enumerate(SEEN[:20]))
    (issue,) = card_of(shop).issues
    assert (issue.share, issue.interval[1]) == (1 / 20, 1)
    assert "no usable answer for 19 low" in rsi("issues", shop.folder).out


def test_the_scorecard_says_when_diagnoses_are_in_no_issue(shop, rsi):
    shop.log(row(n, "refund") for n in SEEN[:3])
    diagnoses(shop)
    with shop.session() as run:
        found = run.store.findings.diagnoses(*run.store.window())
        run.store.findings.save_diagnoses([each.but(issue_id=None) for each in found[1:]])
        assert scorecard_of(run.agent, run.store).issues[0].share == 1 / 3
    assert "none is recorded yet for 2 low scores" in rsi("issues", shop.folder).out


def test_issues_keep_their_ids_and_are_ranked_by_subjects(shop, endpoint):
    shop.log(row(n, "refund", ago=2) for n in SEEN[:3])
    (before,) = card_of(shop).issues
    assert before.status == "new"

    reworded = "The agent routed a money-back request to general instead of billing."
    said = MISTAKES | {"refund": reworded}
    endpoint.script["diagnose"] = lambda r: (
        script.diagnose(r) | {"mistake": said[script.topic_in(r.fields["input"])]}
    )
    shop.log([row(SEEN[3], "refund")])
    shop.log(row(n, "parcel", subject=f"customer-{SEEN[4]}") for n in SEEN[4:14])
    refunds, parcels = card_of(shop).issues
    assert (refunds.id, refunds.subjects, refunds.status) == (before.id, 4, "recurring")
    assert (parcels.title, parcels.subjects, parcels.status) == (TITLES["parcel"], 1, "new")


def test_a_wavering_between_causes_is_one_issue(shop, endpoint):
    causes = iter(["model", "prompt", "model", "data"])
    endpoint.script["diagnose"] = lambda r: script.diagnose(r) | {"cause": next(causes)}
    shop.log(row(n, "refund") for n in SEEN[:4])
    assert [(i.cause, i.subjects) for i in card_of(shop).issues] == [("model", 4)]


def test_an_issue_is_gone_only_after_enough_clean_traces(shop):
    shop.log(row(n, "refund" if n in SEEN[:5] else "password", ago=3) for n in SEEN[:10])
    shop.log(row(n, "password", ago=2) for n in SEEN[10:12])
    assert card_of(shop).issues[0].status != "gone"
    shop.log(row(n, "password") for n in SEEN[12:20])
    assert card_of(shop).issues[0].status == "gone"


def test_an_empty_week_and_an_outage_do_not_read_as_no_issues(shop, endpoint):
    endpoint.script["grade"] = lambda r: failure(500) if "refund" in r.text else script.grade(r)
    shop.rubric(JUDGED)
    shop.log([row(1, "password", ago=2), row(2, "refund", ago=0)])
    statuses = [summary.status for summary in card_of(shop).weeks]
    assert statuses == ["no issues", "no traces", "every judgment failed"]


@pytest.mark.parametrize("called", [True, False])
def test_a_diagnosis_goes_only_to_a_trace_that_l2_read(shop, endpoint, called):
    """All share the grader's finding: a forbidden call, or one label taken for another."""
    endpoint.script["diagnose"] = own_sentence
    (shop.folder / "prompt.md").write_text("Choose billing or general.\n\nMessage: {message}")
    if called:
        shop.rubric({"name": "calls", "description": "Never pay.", "calls": {"forbidden": ["pay"]}})
    steps = [{"kind": "tool", "name": "pay", "result": "Paid."}] * called
    rows = [row(n, "refund", steps=steps) for n in SEEN[:4]]
    shop.log(rows)
    found = {each.trace_id: each.sentence for each in diagnoses(shop)}
    assert found == {r["id"]: f"The agent misrouted {r['input']['message']}." for r in rows}
