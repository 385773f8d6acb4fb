"""Diagnoses become a short list of issues. A message here says which mistake L2 finds in it."""

from itertools import count

import pytest

from rsi_pipeline.loop.diagnose import weeks
from rsi_pipeline.loop.diagnose.issues import OTHER
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.ops.erasure import erase
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.shop import numbers, row

SEEN = numbers("train", "dev")
MISTAKES = {
    "rude": "Insults and sarcasm are never polite",
    "price": "Quote prices in euros with tax",
    "secret": "Passwords must stay confidential",
    "date": "Calendar dates follow the booking system",
    "french": "Translate replies into French",
    "missing": "Profile data is missing",
    "ignored": "Profile data is ignored",
}


def kind_of(note):
    return next(kind for kind, text in MISTAKES.items() if text in note)


@pytest.fixture
def log(shop, endpoint):
    number = count()

    def diagnose(request):
        _, kind, cause, n = request.fields["input"]["message"].split()
        return script.diagnose(request) | {"mistake": f"{MISTAKES[kind]} ({n}).", "cause": cause}

    def name(request):
        note = request.fields["notes"][0]
        return {"definition": f"Like this: {note}", "title": kind_of(note)}

    def assign(request):
        kind = kind_of(request.fields["note"])
        return {"issue": kind if kind in request.fields["issues"] else "None of these"}

    endpoint.script |= {"diagnose": diagnose, "name": name, "assign": assign}

    def log(ago=0, cause="prompt", **sizes):
        for kind, size in sizes.items():
            own = [SEEN[next(number)] for _ in range(size)]
            messages = ({"message": f"refund {kind} {cause} {n}"} for n in own)
            shop.log(
                row(n, "refund", ago) | {"input": m} for n, m in zip(own, messages, strict=True)
            )

    return log


def card_of(shop):
    shop.observe()
    with shop.session() as session:
        return scorecard_of(session.agent, session.store)


def sizes(shop):
    return [(issue.title, issue.subjects) for issue in card_of(shop).issues]


def test_rewordings_are_one_issue_and_take_a_call_each(shop, endpoint, log):
    log(rude=12, price=6)
    assert sizes(shop) == [("rude", 12), ("price", 6)]
    assert (len(endpoint.made("name")), len(endpoint.made("assign"))) == (2, 16)
    assert "Like this: Insults" in endpoint.made("assign")[0].fields["issues"]["rude"]


def test_the_model_can_keep_apart_what_embeddings_put_together(shop, log):
    log(missing=2, ignored=1)
    assert sizes(shop) == [("missing", 2), ("ignored", 1)]


def test_rare_mistakes_wait_in_other_until_enough_are_alike(shop, log):
    log(ago=2, rude=5, price=4, secret=3, date=2, french=2)
    before = card_of(shop).issues
    assert [(i.title, i.subjects, i.mendable) for i in before[2:]] == [
        ("secret", 3, True),
        (OTHER, 4, False),
    ]
    log(rude=1, date=2)
    assert sorted(sizes(shop)[:-1]) == [("date", 4), ("price", 4), ("rude", 6), ("secret", 3)]
    assert sizes(shop)[-1] == (OTHER, 2)
    assert {issue.id for issue in before} < {issue.id for issue in card_of(shop).issues}


def test_dismissing_other_hides_no_mistake_that_recurs(shop, log):
    log(ago=2, rude=3, price=3, secret=3, date=2)
    other = card_of(shop).issues[-1]
    with shop.session() as session:
        session.store.decide(lambda made: made.dismissed(other.id))
    log(date=1, french=1)
    assert (dict(sizes(shop))["date"], card_of(shop).dismissed[0].subjects) == (3, 1)


def test_a_stray_cause_makes_no_second_issue_and_a_rare_fault_keeps_its_own(shop, log):
    log(rude=14)
    log(cause="rubric", rude=2)
    log(cause="data", date=3)
    assert [(i.title, i.cause, i.subjects) for i in card_of(shop).issues] == [
        ("rude", "prompt", 16),
        ("date", "data", 3),
    ]


def test_an_issues_cause_follows_its_diagnoses(shop, log):
    log(ago=2, rude=16)
    log(ago=2, cause="data", date=2)
    assert card_of(shop).issues[1].cause == "data"
    log(rude=8, date=4)
    assert [(i.subjects, i.cause) for i in card_of(shop).issues] == [(24, "prompt"), (6, "prompt")]


def test_issues_that_get_one_name_are_one_issue(shop, endpoint, log):
    titles = iter(["Misroutes refunds", "misroutes refunds.", "Misroutes Refunds"] * 2)
    endpoint.script["name"] = lambda _: {"title": next(titles)}
    log(rude=1, price=1, date=1)
    assert [size for _, size in sizes(shop)] == [3]


def test_a_diagnosis_that_an_outage_left_unfiled_is_filed_later(shop, endpoint, log):
    log(ago=1, rude=3)
    card_of(shop)
    log(rude=1)
    working, endpoint.script["assign"] = endpoint.script["assign"], lambda _: failure(500)
    assert sizes(shop) == [("rude", 3)]
    endpoint.script["assign"] = working
    assert sizes(shop) == [("rude", 4)]


def test_an_erased_subject_leaves_nothing_in_a_definition(shop, log):
    log(rude=1, price=1)
    card_of(shop)
    with shop.session() as session:
        erase(session.store, f"customer-{SEEN[0]}")
        left = [issue.definition for issue in session.store.findings.issues()]
    assert sorted(left) == ["", f"Like this: {MISTAKES['price']} ({SEEN[1]})."]


def test_a_share_allows_for_the_low_scores_that_l2_did_not_read(shop, monkeypatch, log):
    log(rude=6, price=2)
    shop.log(row(n, "refund") for n in SEEN[8:16])  # the budget does not reach these
    chosen, unread = weeks.to_diagnose, {f"t{n}" for n in SEEN[8:16]}
    monkeypatch.setattr(
        weeks,
        "to_diagnose",
        lambda *given: {
            w: [c for c in own if c.id not in unread] for w, own in chosen(*given).items()
        },
    )
    shop.log(row(n, "password") for n in SEEN[16:40])
    shop.log(row(n, "password") for n in numbers("heldout")[:20])
    rude = card_of(shop).issues[0]
    assert (rude.subjects, rude.share) == (6, pytest.approx(16 / 40 * 6 / 8))
    assert rude.interval == pytest.approx((0.119, 0.543), abs=0.001)  # as for 6 of 20


@pytest.mark.parametrize(
    ("then", "now", "trend"), [(1, 12, "rising"), (12, 1, "falling"), (5, 7, "no clear change")]
)
def test_a_trend_takes_more_than_chance(shop, log, then, now, trend):
    for ago, size, start in ((1, then, 20), (0, now, 40)):
        log(ago, rude=size)
        shop.log(row(n, "password", ago) for n in SEEN[start : start + 20 - size])
    assert card_of(shop).issues[0].trend == trend


def test_a_wrong_cause_neither_spreads_nor_hides_an_issue_from_the_search(
    shop, endpoint, log, monkeypatch
):
    monkeypatch.setattr("rsi_pipeline.loop.diagnose.memory.LEAST_COSINE", -1)
    log(ago=1, cause="data", rude=12)
    assert not card_of(shop).issues[0].mendable
    log(rude=3)
    (issue,) = card_of(shop).issues
    assert (issue.cause, issue.mendable) == ("data", True)
    recalled = endpoint.made("diagnose")[-1].fields["earlier_causes"]
    assert {key for note in recalled for key in note} == {"mistake", "from", "times"}


def test_subjects_who_write_more_make_no_trend_and_unread_traces_widen_a_share(shop):
    for ago, each in ((1, 1), (0, 12)):
        own = ((n + 1000 * (k + each), f"customer-{n}") for n in SEEN[:10] for k in range(each))
        shop.log(row(n, "refund", ago, subject=subject) for n, subject in own)
        shop.log(
            row(n + 500_000 + ago * 1000, "password", ago, subject=f"customer-{n}")
            for n in SEEN[10:40]
        )
    (issue,) = card_of(shop).issues
    assert (issue.trend, issue.share) == ("no clear change", 0.25)
    assert issue.interval[1] > 0.7, "L2 read 6 of each subject's 13 low scores"
