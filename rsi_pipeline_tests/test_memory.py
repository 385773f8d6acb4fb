import pytest

from rsi_pipeline.loop.diagnose import weeks
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import HELDOUT, Shop, numbers, row

SEEN = numbers("train", "dev")
SENTENCE = "The agent answered general, but the right answer is billing."


@pytest.fixture(autouse=True)
def one_cause(endpoint):
    endpoint.script["diagnose"] = lambda r: script.diagnose(r) | {"mistake": SENTENCE}


def recalled(shop, endpoint, number, ago=1):
    shop.log([row(number, "refund", ago=ago)])
    shop.observe()
    return endpoint.made("diagnose")[-1].fields.get("earlier_causes", [])


def test_later_calls_of_a_run_see_its_earlier_diagnoses(shop, endpoint, monkeypatch):
    monkeypatch.setattr(weeks, "FIRST_WAVE", 1)
    shop.log([row(SEEN[0], "refund")])
    assert [note["from"] for note in recalled(shop, endpoint, SEEN[1])] == ["this run"]


def test_old_diagnoses_are_told_as_their_issue_within_the_limit(shop, endpoint):
    shop.log(row(n, "refund", ago=12) for n in SEEN[:3])
    assert recalled(shop, endpoint, SEEN[3], ago=12) == []
    told = {"mistake": SENTENCE, "from": "the past", "times": 4}
    assert recalled(shop, endpoint, SEEN[4]) == [told]
    shop.configure(memory={"max_tokens": 10})
    assert recalled(shop, endpoint, SEEN[5]) == []


def test_of_two_causes_as_near_the_newer_comes_first(shop, endpoint):
    for ago, number, sentence in ((4, 0, SENTENCE), (1, 1, SENTENCE.replace("The agent", "It"))):
        endpoint.script["diagnose"] = lambda r, s=sentence: script.diagnose(r) | {"mistake": s}
        recalled(shop, endpoint, SEEN[number], ago)
    assert [note["mistake"][:2] for note in recalled(shop, endpoint, SEEN[2], ago=0)] == [
        "It",
        "Th",
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "subject", "shared"),
    [
        ("a", "a", SEEN[0], True),
        ("a", None, SEEN[0], False),
        (None, None, SEEN[0], False),
        ("a", "a", HELDOUT[0], False),
    ],
)
def test_causes_are_shared_where_both_agents_opt_in(
    shop, endpoint, tmp_path, ours, theirs, subject, shared
):
    other = Shop(tmp_path / "other", endpoint)
    other.configure(name="other", memory={"team": theirs})
    other.log([row(subject, "refund")])
    other.observe()
    with other.session() as session:
        session.store.traces.move_to_train({f"customer-{subject}"})  # as a review there would
    other.observe()
    assert endpoint.made("diagnose")
    shop.configure(memory={"team": ours})
    assert [note["from"] for note in recalled(shop, endpoint, SEEN[1])] == ["the team"] * shared
