"""The screen: when it turns itself on, what it finds, and what its picks must stay out of."""

import pytest

from rsi_pipeline.core.records import Diagnosis, Issue, Score, Screening
from rsi_pipeline.core.subjects import is_heldout, lottery
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.follow.edits import judged_traces
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.sample import draw, picks_in
from rsi_pipeline.loop.screen import picks
from rsi_pipeline.loop.screen.classifier import Sketch
from rsi_pipeline.reviews import answers
from rsi_pipeline_tests.support.shop import JUDGED, row, trace, week

SIZE, CAP = 400, 180


def log(shop, ago, fails=lambda n: None):
    """A sixth of the messages are about refunds, which the agent gets wrong."""
    numbers = range(ago * 1000, ago * 1000 + SIZE)
    rows = [row(n, "password" if n % 6 else "refund", ago) for n in numbers]
    shop.log(each | (fails(n) or {}) for n, each in zip(numbers, rows, strict=True))


def observe(shop, ago):
    with shop.session() as run:
        import_traces(run.agent, run.store)
        loop.score(run, [week(ago)])
        loop.diagnose(run, [week(ago)])
        loop.count_issues(run, week(ago))
        return scorecard_of(run.agent, run.store, (week(ago), week(ago)))


def test_it_turns_itself_on_and_its_picks_enter_no_estimate(shop, each_store, rsi):
    shop.configure(budget={"traces_per_week": CAP})
    log(shop, 2)
    first = observe(shop, 2)
    assert (first.screening.is_on, first.weeks[0].judged, first.weeks[0].picked) == (True, CAP, 0)
    log(shop, 1)
    assert "The screen picks about 60 of them" in rsi("check", shop.folder, "--json").out
    card = observe(shop, 1)
    (seen,), (issue,) = card.weeks, card.issues
    assert (seen.judged, seen.picked) == (120, 60)
    with shop.session() as run:
        store, span = run.store, (week(1), week(1))
        picked, drawn = store.findings.picked(*span), store.coverage.judged(week(1))
        assert not any(is_heldout(t.subject) for t in store.traces.by_id(list(picked)).values())
        assert picked.isdisjoint([*drawn, *(name for name, _ in store.reviews.scored(*span))])
        assert len(judged_traces(store, [week(1)])) == 120
        left = [c for c in store.traces.visible(*span) if c.id not in drawn]
    failing = [name for name in drawn if not int(name[1:]) % 6]
    assert seen.picked_low == issue.screened == sum(not int(c.id[1:]) % 6 for c in left) > 20
    assert (seen.low, round(seen.quality, 6)) == (len(failing), round(1 - len(failing) / 120, 6))
    assert issue.subjects == seen.low - seen.heldout_low
    assert issue.share == issue.subjects / sum(not is_heldout(f"customer-{n[1:]}") for n in drawn)
    assert f" + {issue.screened} " in rsi("issues", shop.folder).out

    assert observe(shop, 1).weeks == card.weeks  # a second run stays within the cap
    shop.configure(budget={"traces_per_week": None})
    with shop.session() as run:  # a larger sample is drawn, and the run ends before it is judged
        draw(run.store, run.judge, run.plan(), [week(1)])
        assert scorecard_of(run.agent, run.store, span).issues == card.issues
        loop.score(run, [week(1)])  # L2 then reads the sample's low scores at random
        assert picked.isdisjoint(run.store.findings.diagnosed(*span))
    (whole,) = observe(shop, 1).weeks
    assert (whole.judged, whole.picked, round(whole.quality, 2)) == (SIZE, 0, 0.83)


def test_it_stays_off_where_failures_cannot_be_told_from_the_trace(shop):
    def by_chance(number):
        is_wrong = lottery("wrong", str(number)) < 0.2
        return {"output": {"queue": "a"}, "reference": {"queue": "b" if is_wrong else "a"}}

    shop.configure(budget={"traces_per_week": CAP})
    for ago in (2, 1):
        log(shop, ago, by_chance)
        card = observe(shop, ago)
        assert (card.screening.is_on, card.weeks[0].judged, card.weeks[0].picked) == (False, CAP, 0)
    assert "ranked riskiest" in card.screening.reason


def test_picks_are_paid_for_from_l1s_share_of_the_budget(shop, endpoint, rsi):
    shop.rubric(JUDGED)
    shop.configure(budget={"calls": 600})
    calls = []
    for ago in (2, 1):
        log(shop, ago)
        l1, *_ = rsi("check", shop.folder, "--json").json["plan"]
        assert ("The screen picks about 60 of them" in l1["work"]) == (ago == 1)
        with shop.session() as run:
            import_traces(run.agent, run.store)
            loop.score(run, [week(ago)])
            calls.append(run.store.ledger.spent().calls)
            seen = scorecard_of(run.agent, run.store).weeks[-2]
    assert (calls, seen.judged, seen.picked) == ([180, 180], 120, 60)


def test_it_sees_a_failed_call_that_a_chat_log_does_not_mark():
    steps = [{"kind": "tool", "name": "pay", "result": {"error": "declined"}}]
    failed, fine = (Sketch.of(trace(steps=each)) for each in (steps, [steps[0] | {"result": "ok"}]))
    assert ("declined" in failed.got, failed.counts[4], fine.counts[4]) == (True, 1, 0)


def test_a_review_overrules_l1_in_what_it_learns(shop):
    shop.log([row(0, "refund"), row(1, "password"), row(2, "refund")])
    shop.observe()
    with shop.session() as run:
        rubric = run.agent.rubric
        given = [answers.review_of(rubric, (f"t{n}", "queue"), "Ada", 3 - 2 * n) for n in (0, 1)]
        answers.add(rubric, run.store, given)
        found = picks._outcomes(run.store, run.judge, week(1), week(1))
    assert found == {"t0": False, "t1": True, "t2": True}


def test_an_issue_that_only_the_screen_found_is_listed_with_no_share(shop, rsi):
    shop.configure(budget={"traces_per_week": 20})
    shop.traffic(60, topic="password")
    shop.observe()
    issue = Issue(id="rare", dimension="queue", cause="prompt", title="Is rude", summary="")
    with shop.session() as run:
        store, drawn = run.store, run.store.coverage.judged(week(1))
        name = next(c.id for c in store.traces.visible(week(1), week(1)) if c.id not in drawn)
        about = {"trace_id": name, "dimension": "queue", "judge": run.judge.versions["queue"]}
        low = Score(**about, level=1, value=0, low=True, note="")
        store.findings.save_scores(week(1), [low], screened=True)
        said = Diagnosis(**about, cause="prompt", sentence="Be kind.", issue_id="rare")
        store.findings.save_diagnoses([said], [issue])
        store.marks.set_screening(Screening(is_on=True, reason="It helps."))
    card = rsi("issues", shop.folder, "--json").json
    (found,) = card["issues"]
    assert (found["subjects"], found["screened"], found["share"]) == (0, 1, 0)
    assert (found["interval"][1] > 0.1, found["status"]) == (True, "new")
    assert [each["quality"] for each in card["weeks"] if each["traces"]] == [1]


@pytest.mark.parametrize(("due", "room"), [(100, 0), (180, 0), (185, 7), (1000, 60)])
def test_the_screen_gets_no_more_room_than_it_can_fill(due, room):
    assert picks_in(180, due, 1 / 3) == room
