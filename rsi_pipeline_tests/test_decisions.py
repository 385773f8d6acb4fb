import pytest

from rsi_pipeline_tests.support.endpoint import RULES, TITLES
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED


@pytest.fixture
def issues(shop, rsi):
    shop.traffic(120, ago=2)
    shop.observe()
    return lambda *options: rsi("issues", shop.folder, *options, "--json").json["issues"]


def test_later_weeks_keep_a_new_title_and_a_merge_until_it_is_undone(issues, shop):
    refund, parcel = issues()
    (both,) = issues("--rename", refund["id"], "Misroutes", "--merge", parcel["id"], refund["id"])
    assert both["subjects"] == refund["subjects"] + parcel["subjects"]
    shop.traffic(40, start=120, topic="parcel")
    shop.observe()
    (later,) = issues()
    assert (later["title"], len(later["subjects_by_week"])) == ("Misroutes", 2)
    assert {i["title"] for i in issues("--restore", parcel["id"])} == {
        "Misroutes",
        TITLES["parcel"],
    }


def test_no_edit_aims_at_a_dismissed_issue(issues, shop):
    issues("--dismiss", issues()[0]["id"])
    shop.traffic(40, start=120)
    _, trial = shop.round()
    assert [issue["title"] for issue in issues()] == [TITLES["parcel"]]
    assert [rule.issue.title for rule in trial.candidate.rules] == [TITLES["parcel"]]


def test_a_dismissal_stops_an_edit_that_is_not_proposed_yet(issues, shop):
    _, trial = shop.round()
    assert RULES["refund"] in trial.candidate.prompt
    issues("--dismiss", trial.candidate.rules[0].issue.id)
    shop.round()
    with shop.session() as session:
        assert "dismissed" in session.store.rounds.trial(trial.candidate.id).verdict.reason


def test_a_merge_that_makes_no_sense_is_refused(issues, shop, rsi):
    shop.rubric(CHECKED, JUDGED)
    shop.observe()
    ids = {(i["dimension"], i["title"]): i["id"] for i in issues()}
    first, second = (ids["queue", title] for title in TITLES.values())
    issues("--merge", first, second)
    for pair, cause in [
        ((second, first), "one issue already"),
        ((first, ids["fit", TITLES["refund"]]), "merge within a dimension"),
        ((first, "nothing"), "No issue has the id nothing"),
    ]:
        assert cause in rsi("issues", shop.folder, "--merge", *pair).error
