"""A scorecard counts subjects, says what it left out, and comes on any budget."""

import random
import weakref

import pytest

from benchmarks.rounds.volume import weekly_runs
from rsi_pipeline.core.quality import interval_of
from rsi_pipeline.loop.diagnose import scorecard
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.store import traces as store
from rsi_pipeline.store.pieces import Pieces
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import Endpoint
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, numbers, row, trace, week


def card(shop):
    shop.observe()
    with shop.session() as session:
        return scorecard.scorecard_of(session.agent, session.store)


def newest(shop):
    return [each for each in card(shop).weeks if each.traces][-1]


def test_on_heavy_traffic_a_run_ends_with_its_weeks_scorecard_issues_and_a_round(
    tmp_path, endpoint
):
    (found,) = weekly_runs(tmp_path / "agent", endpoint, traces=560, weeks=1)
    assert 150 < found["week"]["subjects"] < 300
    assert found["week"]["issues"]
    assert found["round"]["attempts"]
    assert found["cost"]["calls"] <= 5000


def test_the_newest_week_gets_most_of_the_sample_and_check_prints_the_plan(shop, endpoint, rsi):
    shop.rubric(JUDGED)
    shop.configure(budget={"calls": 400})
    for ago in (3, 2, 1):
        shop.traffic(200, start=200 * ago, ago=ago)
    plan = rsi("check", shop.folder, "--json").json["plan"]
    assert [line["step"] for line in plan] == ["l1", "l2", "search", "gate"]
    assert all(line["size"] for line in plan)
    assert sum(line["cost"]["calls"] for line in plan) <= 400
    assert "Judges 120 of 600 traces" in rsi("check", shop.folder).out

    found = rsi("run", shop.folder, "--json").json
    judged = [each["scored"] for each in found["scorecard"]["weeks"] if each["traces"]]
    assert (judged, bool(found["verdict"])) == ([10, 30, 80], True)


def test_fifteen_judged_dimensions_leave_the_default_budget_room_for_a_search_and_pairs(shop, rsi):
    shop.config = {key: shop.config[key] for key in ("name", "since", "models")}
    shop.configure()
    shop.rubric(*(JUDGED | {"name": f"d{n}", "description": f"It fits, {n}."} for n in range(15)))
    shop.traffic(300)
    found = rsi("run", shop.folder, "--json").json
    assert found["round"]["attempts"], found["round"]["reason"]
    assert found["verdict"]["pairs_used"] > 0
    assert found["cost"]["calls"] <= 5000


def test_a_round_that_cannot_run_is_not_in_the_estimate(shop, rsi):
    shop.log(row(n, steps=[{"kind": "tool", "name": "look"}]) for n in range(100))
    estimate = rsi("check", shop.folder, "--json").json["estimate"]
    assert estimate["total"]["calls"] == estimate["observe"]["calls"] > 0


def test_an_agent_with_long_runs_gets_a_sampled_scorecard_though_no_verdict_fits(shop, rsi):
    shop.rubric(JUDGED)
    shop.configure(budget={"calls": 1000}, runner={"tools": "replay"})
    shop.log(row(n, steps=[{"kind": "tool", "name": "look"}] * 20) for n in range(1100))
    warnings = rsi("check", shop.folder, "--json").json["warnings"]
    assert any("does not cover one verdict, so a verdict takes" in each for each in warnings)
    found = rsi("run", shop.folder, "--json").json
    (judged,) = [each for each in found["scorecard"]["weeks"] if each["traces"]]
    assert (judged["scored"], bool(judged["issues"])) == (300, True)


def test_a_week_that_two_runs_saw_has_one_unbiased_sample_within_its_cap(shop):
    shop.configure(budget={"traces_per_week": 100})
    shop.log(row(n, "refund") for n in range(150))
    assert newest(shop).quality == 0
    shop.log(row(n, "password") for n in range(150, 1500))
    found = newest(shop)
    assert found.scored == 100
    assert found.interval[0] < 0.9 < found.interval[1] < 0.98


def test_traces_that_came_after_the_run_widen_its_interval(shop):
    shop.log(row(n, "password", subject=f"regular-{n % 10}") for n in range(200))
    shop.observe()
    with shop.session() as session:
        session.store.traces.add([trace(n, topic="refund") for n in range(200, 230)])
        found = scorecard.scorecard_of(session.agent, session.store).weeks[0]
    assert (found.left_out, found.interval[0] < 0.25) == (0.75, True)


@pytest.mark.parametrize("dimension", [CHECKED, JUDGED])
def test_a_blank_answer_scores_lowest(shop, dimension):
    shop.rubric(dimension)
    shop.log(row(n, "password", **{"output": ""} if n % 10 else {}) for n in range(20))
    assert newest(shop).quality == pytest.approx(0.1)


def long_failures(shop):
    shop.rubric(JUDGED)
    long = {"input": "About my refund. " + "And so on. " * 3000}
    shop.log(row(n, "refund", **long) if n % 2 else row(n, "password") for n in range(10))


def test_a_long_trace_is_judged(shop):
    long_failures(shop)
    found = newest(shop)
    assert (found.quality, found.unscored) == (0.5, 0)


@pytest.mark.litellm
def test_a_quality_that_leaves_much_out_says_so_with_the_cause(shop, endpoint, rsi):
    def grade(request):
        too_long = 400, {"error": {"message": "This model's maximum context length is 4096."}}
        return too_long if len(request.text) > 20_000 else script.grade(request)

    endpoint.script["grade"] = grade
    long_failures(shop)
    steps = [{"kind": "tool", "name": "look", "result": "And so on. " * 3000}]
    shop.log(row(n, "password", steps=steps) for n in range(10, 20))
    found = newest(shop)
    assert (found.quality, found.scored, found.left_out) == (1, 15, 0.25)
    assert found.interval[0] < 0.75
    printed = " ".join(rsi("issues", shop.folder).out.split())
    assert "leaves out 25% of its scores" in printed
    assert "does not fit the judge's context" in printed


def test_a_bad_reply_is_asked_for_again(shop, endpoint):
    shop.rubric(JUDGED)
    shop.traffic(4)
    endpoint.script["grade"] = lambda _: "Not JSON."
    assert newest(shop).status == "every judgment failed"
    endpoint.script["grade"] = script.grade
    assert newest(shop).scored == 4


def test_one_address_never_serves_anothers_replies(shop, endpoint):
    other, said = Endpoint(), []
    other.always("Another answer.")
    for server in (endpoint, other):
        shop.configure(models={"l1": {"name": "l1", "api_base": server.url}})
        with shop.session() as session:
            greeting = [{"role": "user", "content": "Reply with the word OK."}]
            said.append(session.gateway.complete("l1", greeting).text)
    other.close()
    assert said == ["OK", "Another answer."]


def test_a_heavy_user_counts_as_one_in_quality_and_in_spending(shop, endpoint):
    heavy = f"customer-{numbers('train')[-1]}"
    shop.rubric(JUDGED)
    shop.log(row(n, "password" if n % 5 else "refund") for n in range(50))
    shop.log(row(1000 + n, "parcel", subject=heavy) for n in range(50))
    assert newest(shop).quality == pytest.approx(40 / 51)
    assert sum("parcel" in str(r.fields["input"]) for r in endpoint.made("diagnose")) <= 5


def test_an_issue_is_not_gone_because_l2_had_no_budget_left(shop):
    shop.traffic(100, ago=2)
    shop.observe()
    with shop.session() as session:
        session.store.traces.add([trace(n) for n in range(100, 300)])
        weeks.score_week(session.store, session.judge, session.plan(), week(1))
        assert {
            issue.status for issue in scorecard.scorecard_of(session.agent, session.store).issues
        } == {"new"}


def test_a_stray_row_does_not_push_an_old_export_out_of_the_window(shop):
    shop.traffic(ago=15)
    shop.log([row(500, time=None)])
    assert shop.round()[1].verdict.accepted
    assert sum(each.traces for each in card(shop).weeks) == 121


def test_a_rounds_memory_follows_the_rows_in_use(shop, monkeypatch):
    monkeypatch.setattr(store, "MEMORY", 20_000, raising=False)  # about 50 of these traces
    monkeypatch.setattr(store, "PAGE_SIZE", 8000, raising=False)
    shop.traffic(300)
    shop.observe()
    read, held, most = Pieces.traces, weakref.WeakValueDictionary(), [0]

    def counted(self, bodies):
        found = read(self, bodies)
        held.update({object(): each for each in found})
        most[0] = max(most[0], len(held))
        return found

    monkeypatch.setattr(Pieces, "traces", counted)
    assert shop.round()[1].verdict.accepted
    assert most[0] < 150


@pytest.mark.parametrize("size", [10, 40, 300])
@pytest.mark.parametrize(
    "odds", [{0: 0.4, 1: 0.6}, {0: 0.03, 1: 0.97}, {0: 0.05, 0.5: 0.6, 1: 0.35}]
)
def test_the_interval_covers_at_its_stated_rate(size, odds):
    rng, truth = random.Random(0), sum(value * chance for value, chance in odds.items())
    found = [interval_of(rng.choices([*odds], [*odds.values()], k=size)) for _ in range(400)]
    assert sum(low <= truth <= high for low, high in found) >= 380
    assert max(high - low for low, high in found) < 2.2 / size**0.5
