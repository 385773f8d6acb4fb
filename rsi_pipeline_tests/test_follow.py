import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.core.records import Candidate, Issue, Judged, Proposal, Rule, Trial
from rsi_pipeline.loop.follow.edits import follow
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, PROMPT, git, row, week

BROKEN = {"output": {"queue": "general"}}


def logged(shop, start, prompt, ago=0, **changes):
    shop.log(
        row(n, prompt=prompt, ago=ago, **changes) | {"prompt": prompt}
        for n in range(start, start + 120)
    )


@pytest.fixture
def merged(shop):
    shop.use_git()
    logged(shop, 0, PROMPT, ago=2)
    trial = shop.propose()
    git(shop.folder, "merge", trial.proposal.branch)
    return trial.candidate


def test_an_edit_that_works_makes_its_issue_rarer_and_the_slope_rise(shop, merged, rsi):
    logged(shop, 120, merged.prompt)
    assert shop.round()[1].candidate.reverts is None
    (edit,) = rsi("issues", shop.folder, "--json").json["edits"]
    assert (edit["basis"], edit["fell"], edit["issues"][0]["trend"]) == ("prompt", [], "rarer")

    slope = rsi("slope", shop.folder, "--json", "--plot", "slope.png").json
    versions = [(point["name"], point["quality"]) for point in slope["versions"]]
    assert versions == [(version_of(PROMPT), 0.25), (version_of(merged.prompt), 0.75)]
    assert all(p["low"] < p["quality"] < p["high"] for p in slope["weeks"])
    assert [point["name"] for point in slope["weeks"]] == [str(week(2)), str(week(0))]
    assert Path("slope.png").read_bytes().startswith(b"\x89PNG")
    assert slope["share_proposed"] == 1

    (shop.folder / "prompt.md").write_text("Hello. " + merged.prompt)
    git(shop.folder, "commit", "-am", "Greet")
    shop.round()
    assert "proposed 1 of the prompt's 2 changes (50%)" in rsi("slope", shop.folder).out


def test_an_old_edit_leaves_the_scorecard_and_stays_in_the_slope(shop, merged, rsi):
    shop.configure(search={"window_weeks": 1})
    shop.round()
    assert f"Edit {merged.id} is merged" in rsi("issues", shop.folder).out
    logged(shop, 120, merged.prompt)
    shop.observe()
    assert rsi("issues", shop.folder, "--json").json["edits"] == []
    (edit,) = rsi("slope", shop.folder, "--json").json["edits"]
    assert edit["issues"][0]["trend"] == "rarer"


def test_an_edit_that_a_person_has_changed_since_no_longer_waits_for_traces(shop, merged, rsi):
    shop.round()
    assert len(rsi("issues", shop.folder, "--json").json["edits"]) == 1
    (shop.folder / "prompt.md").write_text("Hello. " + merged.prompt)
    git(shop.folder, "commit", "-am", "Greet")
    shop.round()
    assert rsi("issues", shop.folder, "--json").json["edits"] == []


def test_the_slope_never_mixes_judges(shop, merged, rsi):
    logged(shop, 120, merged.prompt)
    shop.rubric(JUDGED)
    rsi("backfill", shop.folder, "--from", week(0), "--to", week(0))
    slope = rsi("slope", shop.folder, "--json").json
    assert [point["name"] for point in slope["weeks"]] == [str(week(0))]
    assert slope["weeks_left_out"] == [str(week(2))]


def line(rsi, shop, *options):
    slope = rsi("slope", shop.folder, "--json", *options).json
    return {point["name"]: point["quality"] for point in slope["weeks"]}


POLITE = {
    "name": "polite",
    "description": "It is short.",
    "check": {"kind": "max_words", "value": 9},
}


@pytest.mark.parametrize(
    "changed",
    [
        [POLITE, CHECKED | {"description": "Pick the queue."}],
        [POLITE, CHECKED, CHECKED | {"name": "added"}],
        [CHECKED],
    ],
)
def test_a_change_of_dimensions_puts_no_step_in_an_unchanged_agents_slope(shop, rsi, changed):
    shop.rubric(POLITE, CHECKED)
    for ago in (12, 2, 1):
        shop.traffic(8, start=8 * ago, ago=ago)
    shop.observe()
    shop.rubric(*changed)
    with shop.session() as session:
        for ago in (2, 1):  # the window
            weeks.score_week(session.store, session.judge, session.plan(), week(ago))
    found = line(rsi, shop)
    assert (list(found), len({*found.values()})) == ([str(week(2)), str(week(1))], 1)


def test_a_week_that_is_half_scored_again_or_whose_judge_failed_is_left_out(shop, rsi, endpoint):
    shop.rubric(POLITE, JUDGED)
    for ago in (3, 2, 1):
        shop.traffic(8, start=8 * ago, ago=ago)
    shop.observe()
    shop.rubric(POLITE, JUDGED | {"description": "The queue suits the message."})
    with shop.session() as session:
        weeks.score_week(session.store, session.judge, session.plan(), week(1))
        endpoint.script["grade"] = lambda _: "not an answer"
        weeks.score_week(session.store, session.judge, session.plan(), week(2))
        session.store.findings.use(week(3), list(session.judge.versions.values()))
    assert line(rsi, shop) == {str(week(1)): 0.625}


def test_a_week_with_no_trace_for_a_rare_dimension_stays_on_the_slope(shop, rsi):
    shop.rubric(CHECKED, POLITE | {"when": "rare"})
    for ago in (3, 2, 1):
        shop.traffic(8, start=8 * ago, ago=ago)
    shop.log([row(99, ago=2, reference={"queue": "account", "rare": True})])
    shop.observe()
    assert len(line(rsi, shop)) == 3


def test_the_slope_agrees_with_the_scorecard_whichever_model_its_reader_has(shop, rsi):
    shop.rubric(POLITE, JUDGED)
    shop.traffic(8)
    shop.observe()
    quality = rsi("issues", shop.folder, "--json").json["weeks"][0]["quality"]
    assert line(rsi, shop) == line(rsi, shop, "--model=another") == {str(week(1)): quality}


def test_a_fall_is_shown_and_a_revert_keeps_a_persons_own_changes(shop, merged, rsi):
    logged(shop, 120, merged.prompt, **BROKEN)
    (shop.folder / "prompt.md").write_text("Hello. " + merged.prompt)
    git(shop.folder, "commit", "-am", "Greet")
    result = rsi("run", shop.folder, "--json").json
    assert result["candidate"]["prompt"] == "Hello. " + PROMPT
    assert "no held-out test" in Path(result["proposal"]["location"]).read_text()
    assert f"Quality fell after edit {merged.id}" in rsi("issues", shop.folder).out

    git(shop.folder, "merge", result["proposal"]["branch"])
    _, trial = shop.round()
    assert not (trial and trial.verdict.accepted and RULES["refund"] in trial.candidate.prompt)
    assert "has been reverted" in rsi("issues", shop.folder).out
    assert {case["retired"] for case in rsi("regressions", shop.folder, "--json").json} == {True}


def test_traffic_that_has_become_harder_brings_no_revert(shop, merged):
    shop.log(
        row(n, "parcel", prompt=merged.prompt, ago=0) | {"prompt": merged.prompt}
        for n in range(120, 320)
    )
    trial = shop.round()[1]
    assert (trial.candidate.reverts, trial.verdict.status) == (merged.id, "rejected")
    assert "the edit is not the cause" in trial.verdict.reason


def test_a_revert_does_not_wait_for_an_open_proposal(shop, merged):
    logged(shop, 120, merged.prompt, ago=1)
    assert shop.propose().candidate.reverts is None
    for start in (240, 360, 480, 600, 720, 840, 960):
        logged(shop, start, merged.prompt, output={"queue": "none"})
    revert = shop.propose()
    assert (revert.candidate.reverts, revert.proposal.state) == (merged.id, "open")
    assert shop.round()[1].candidate.id == revert.candidate.id


def test_a_closed_revert_is_not_offered_again(shop, merged):
    logged(shop, 120, merged.prompt, **BROKEN)
    revert = shop.propose()
    assert revert.candidate.reverts == merged.id
    assert shop.round()[1].proposal.state == "open"
    git(shop.folder, "branch", "-D", revert.proposal.branch)
    _, trial = shop.round()
    assert trial is None or trial.candidate.reverts is None


def test_without_logged_prompts_the_date_and_the_label_tell_the_sides_apart(shop, rsi):
    shop.traffic(prompt_version="v1")
    candidate = shop.propose().candidate
    shop.merge(candidate)
    with shop.session() as session:
        proposals.refresh(session.agent, session.store, session.program)
    now = {"time": datetime.now(UTC).isoformat()}
    shop.traffic(start=120, prompt_version="v1", **now, **BROKEN)  # not deployed yet
    shop.traffic(40, start=240, prompt=candidate.prompt, prompt_version="v2", **now)
    one_server_logs_it = {"prompt": candidate.prompt}
    shop.log(row(n, **one_server_logs_it) | one_server_logs_it | now for n in range(280, 300))
    shop.observe()
    (edit,) = rsi("issues", shop.folder, "--json").json["edits"]
    assert (edit["basis"], edit["quality"]["pairs"], edit["quality"]["after"]) == ("date", 60, 0.75)


def test_looking_every_week_rarely_finds_a_fall_that_is_not_there():
    rng, now = random.Random(0), datetime.now(UTC)
    candidate = Candidate(id="c", round="r", baseline="old", prompt="new", rules=[], setup="")
    trial = Trial(candidate=candidate, proposal=Proposal(state="merged"))

    def side(prompt, passing, subjects):
        about = {"time": now, "version": version_of(prompt), "issues": {}}
        return [
            Judged(subject=f"{prompt}{n}", values={"d": rng.random() < passing}, **about)
            for n in range(subjects)
        ]

    def alarms(passing):
        worlds = [side("old", 0.7, 160) + side("new", passing, 640) for _ in range(60)]
        looks = [200, 240, 280, 320, 480, 800]
        return sum(any(follow(trial, w[:n], [], 32).fell for n in looks) for w in worlds) / 60

    assert alarms(0.7) <= 0.05
    assert alarms(0.5) >= 0.9


def judged(prompt, subject, value, day=0):
    """None is unscored."""
    return Judged(
        subject=str(subject),
        time=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day),
        version=version_of(prompt),
        values={} if value is None else {"d": value},
        unscored=["d"] * (value is None),
        issues={} if value is None else {"d": None if value else "i"},
    )


def followed(traces):
    issue = Issue(id="i", dimension="d", cause="prompt", title="", summary="")
    rules = [Rule(text="A rule.", issue=issue, subjects=1)]
    candidate = Candidate(id="c", round="r", baseline="old", prompt="new", rules=rules, setup="")
    return follow(Trial(candidate=candidate, proposal=Proposal(state="merged")), traces, [], 32)


@pytest.mark.parametrize("side", ["old", "new"])
def test_failures_that_one_side_left_unscored_prove_no_fall_and_no_gain(side):
    def value(prompt, n):
        return None if prompt == side and n % 5 < 2 else float(n % 2 and n % 5 > 1)

    edit = followed([judged(p, f"{p}{n}", value(p, n)) for p in ("old", "new") for n in range(900)])
    assert edit.fell == []
    assert edit.quality.low < 0 < edit.quality.high


def test_a_sample_after_the_edit_is_not_set_against_each_subjects_first_trace():
    """Each subject's first run goes well and its second badly, under either prompt."""
    before = [judged("old", n, 1 - day, day) for day in (0, 1) for n in range(200)]
    edit = followed(before + [judged("new", n, n % 2, day=2) for n in range(200)])
    assert (edit.fell, edit.quality.mean) == ([], 0)


def test_an_issue_is_no_rarer_because_fewer_failures_were_diagnosed(shop, merged, rsi):
    shop.log(row(n, ago=0) | {"prompt": merged.prompt} for n in range(120, 360))  # no better
    with shop.session() as session:
        proposals.refresh(session.agent, session.store, session.program)
        imports.import_traces(session.agent, session.store)
        weeks.score_week(session.store, session.judge, session.plan(), week(0))
    (edit,) = rsi("issues", shop.folder, "--json").json["edits"]
    assert edit["issues"][0]["trend"] == "unclear"
