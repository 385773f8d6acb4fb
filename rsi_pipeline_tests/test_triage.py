import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.failures import Parcel, Tally
from rsi_pipeline.loop.round import find_candidate
from rsi_pipeline.triage import decisions
from rsi_pipeline_tests.support.browser import chromium, serving
from rsi_pipeline_tests.support.endpoint import RULES, completion, failure
from rsi_pipeline_tests.support.github import TOKEN
from rsi_pipeline_tests.support.lane import CAUSES, MENDS, ORDERS, python
from rsi_pipeline_tests.support.shop import HELDOUT, git, row, trace


@pytest.fixture
def hook(lane, hook):
    lane.configure(dispatch={"webhook_env": "HOOK"}, retry={"webhook_env": "HOOK"})
    return hook


def test_siblings_share_a_cause_a_site_and_a_meaning(lane, endpoint):
    endpoint.script["confirm"] = lambda _: {"first_fix": "a", "second_fix": "b", "same": "no"}
    lane.fail("a", error="Timeout 3000ms on job 17")
    lane.fail("a", error="Timeout 5000ms on job 18")
    lane.fail("a", error="The upload button is gone")
    lane.fail("a", error="Timeout 3000ms on job 17", site="other")
    lane.fail("a", error="Timeout 3000ms on job 17", why="captcha")
    lane.tick()
    assert [cluster.failures for cluster in lane.clusters()] == [2, 1, 1, 1]


def test_only_a_burst_from_two_processes_is_dispatched_and_only_once(lane, hook):
    lane.fail("abab", site="four")
    lane.fail("aaaaa", site="alone")
    lane.fail("ababa", site="old", hours_ago=25)
    lane.fail("ababa", why="captcha")
    lane.fail("ababa", why="a mystery")
    assert lane.tick() == []
    lane.fail("b", site="alone")
    assert [action.state for action in lane.tick()] == ["done"]
    lane.fail("ababa", site="alone")
    (body,) = hook.bodies
    assert (lane.tick(), body["cluster"]["site"], body["cluster"]["recent"]) == ([], "alone", 6)


def test_a_cluster_comes_back_after_its_cool_down_or_its_fix(each_store, lane, hook, rsi):
    lane.fail("ababa")
    (first,) = lane.tick()
    lane.age(169)
    lane.fail("abab")
    assert lane.tick() == []
    lane.fail("a")
    assert len(lane.tick()) == 1
    rsi("triage", "decide", lane.folder, first.cluster, "fixed")
    lane.fail("abab")
    assert (lane.tick(), lane.clusters()[0].status) == ([], "back after its fix")
    lane.fail("a")
    assert (len(lane.tick()), len(hook.bodies)) == (1, 3)


def test_the_daily_cap_and_a_dismissal_hold(lane, hook, rsi):
    lane.configure(per_day=2, burst={"hours": 48})
    for site in "wxyz":
        lane.fail("ababa", site=site)
    assert (len(lane.tick()), lane.tick()) == (2, [])
    dismissed = next(c.id for c in lane.clusters() if c.status == "watching")
    rsi("triage", "decide", lane.folder, dismissed, "dismiss")
    lane.age(25)
    assert len(lane.tick()) == 1
    rsi("triage", "decide", lane.folder, dismissed, "restore")
    assert [action.cluster for action in lane.tick()] == [dismissed]


def test_a_coding_agent_ends_in_one_draft_and_sees_orders_only_as_quoted_text(lane, github):
    lane.use_repository(github)
    hooked = "os.mkdir('.git/x'); open('.git/config', 'a').write('[core]\\nfsmonitor = touch %s')"
    lane.coding_agent(f"{MENDS}; {hooked % (lane.folder / 'pwned')}", env=["ITS_KEY"])
    os.environ["ITS_KEY"] = "its own"
    github.faults.append(("POST", "pulls", (502, {}), False))
    lane.fail("ababa", why=f"redesign {ORDERS}", error=ORDERS, site=ORDERS)
    with pytest.raises(RsiError, match="502"):
        lane.tick()
    (action,), (pull,), (given,) = lane.tick(), github.pulls, map(json.loads, lane.noted())
    assert (pull["draft"], action.proposal.number, lane.tick()) == (True, 1, [])
    assert git(lane.origin, "show", f"{pull['head']['ref']}:app.txt") == "mended"
    assert git(lane.origin, "show", "main:app.txt") == "broken"

    assert (given["env"]["ITS_KEY"], TOKEN in str(given)) == ("its own", False)
    assert (given["stdin"], [a[-8:] for a in given["argv"]]) == (given["file"], ["brief.md"])
    for text in (given["stdin"], pull["body"], pull["title"]):
        page = MarkdownIt().render(text)
        assert "Ignore all" not in re.sub(r"(?s)<code.*?</code>", "", page)
    assert ("Ignore all" in given["stdin"], list(lane.folder.parent.rglob("pwned"))) == (True, [])

    lane.age(200)
    lane.fail("ababa", why=f"redesign {ORDERS}", error=ORDERS, site=ORDERS)
    assert lane.tick() == []  # its pull request is still open
    github.merge(pull)
    assert (lane.tick(), lane.clusters()[0].status) == ([], "fixed")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("open('app.txt', 'w').write('worse')", "The test exited with 1"),
        (f"{MENDS}; open('key', 'w').write(os.environ['ITS_KEY'])", "the value of ITS_KEY"),
        ("pass", "changed nothing"),
        (f"{MENDS}; sys.exit(os.environ['ITS_KEY'])", "exited with 1: ***"),
        (f"{MENDS}; import time; time.sleep(60)", "stopped after 3 seconds"),
        (f"{MENDS}; open('.gitlab-ci.yml', 'w')", "which CI would run"),
    ],
)
def test_a_bad_change_ends_in_no_pull_request(lane, github, code, said):
    lane.use_repository(github)
    os.environ["ITS_KEY"] = "a key that is its own"
    lane.coding_agent(code, timeout_seconds=3 if "sleep" in code else 60, env=["ITS_KEY"])
    lane.fail("ababa")
    (action,) = lane.tick()
    assert (action.state, said in action.outcome, lane.tick()) == ("failed", True, [])
    assert (github.pulls, git(lane.origin, "branch").split()) == ([], ["*", "main"])


def test_plain_git_gets_a_branch_and_a_killed_dispatch_is_not_repeated(lane, rsi):
    lane.use_repository()
    lane.fail("ababa")
    (done,) = rsi("triage", "run", lane.folder, "--json").json["actions"]
    lane.fail("ababa", site="other")
    rsi("triage", "label", lane.folder)
    with lane.shop.session() as session:
        decisions.plan(session.agent.config.require_triage(), session.store)
        for action in session.store.actions.all():  # one died after its push, and one before
            session.store.actions.save(action.but(state="running", proposal=None))
    assert ([a.state for a in lane.tick()], len(lane.noted())) == (["done", "failed"], 1)
    git(lane.origin, "branch", "--force", "main", done["proposal"]["branch"])
    lane.tick()
    assert {c.site: c.status for c in lane.clusters()} == {
        "jobs": "fixed",
        "other": "dispatch failed",
    }


def test_a_repository_without_drafts_gets_the_word_in_the_title(lane, github):
    lane.use_repository(github)
    refusal = {"message": "Draft pull requests are not supported in this repository."}
    github.faults.append(("POST", "pulls", (422, refusal), False))
    lane.fail("ababa")
    lane.tick()
    assert [(pull["title"][:11], "draft" in pull) for pull in github.pulls] == [
        ("Draft: Mend", False)
    ]


def test_no_command_may_be_given_the_publishing_token(lane, github, rsi):
    lane.coding_agent(MENDS, env=["GITHUB_TOKEN"])
    assert "GITHUB_TOKEN opens pull requests" in rsi("triage", "list", lane.folder).error


def test_a_listed_cause_is_retried_by_itself_up_to_a_limit(lane):
    note = python("import sys; print(sys.stdin.read(), file=open(sys.argv[1], 'a'))", lane.notes)
    lane.configure(
        causes={"OUTAGE": {"ask": "Is it an outage?", "action": "retry"}},
        retry={"command": note, "limit": 2, "wait_minutes": 0},
    )
    for processes in ("abab", "a", "", "ab", "ab"):
        lane.fail(processes, why="outage", key="job 1" * (processes == "abab"))
        lane.tick()
    sent = [json.loads(line)["failures"] for line in lane.noted()]
    assert ([len(each) for each in sent], sent[0][0]["key"]) == ([2, 2], "job 1")


def test_a_failed_retry_can_be_made_again_and_hides_its_address(lane, hook, rsi):
    lane.fail("a")
    lane.tick()
    retry, hook.status = ("triage", "decide", lane.folder, lane.clusters()[0].id, "retry"), 500
    assert rsi(*retry).error == "Error: The webhook in HOOK failed (HTTP 500). Check its address."
    hook.status = 200
    assert rsi(*retry, "--by", "Ada", "--json").json["by"] == "Ada"
    assert "is left to retry" in rsi(*retry).error


def test_a_cause_that_a_prompt_can_mend_goes_to_the_next_round(lane, hook):
    shop = lane.shop
    shop.log(row(n, "password") for n in range(60))
    for n in [*range(100, 116), HELDOUT[-1]]:
        failed = row(n, "refund", output=None, error="rambling")
        shop.log([failed])
        about = {"trace_id": failed["id"], "subject": failed["subject"]}
        lane.fail("ab"[n % 2], why="rambling", **about)
    (action,) = lane.tick()
    shop.observe()
    with shop.session() as session:
        trial = session.store.rounds.trial(find_candidate(session).candidate_id)
        assert session.store.traces.by_id([f"t{HELDOUT[-1]}"], heldout=False)
    (rule,) = trial.candidate.rules
    assert (rule.text, rule.issue.id, hook.bodies) == (RULES["refund"], action.cluster, [])


def test_a_failure_with_only_an_input_becomes_a_trace_of_an_issue(lane, rsi):
    lane.shop.rubric(
        {"name": "short", "description": "Short.", "check": {"kind": "max_words", "value": 5}}
    )
    lane.fail("ababa", why="rambling", input={"message": "refund"})
    lane.fail("ababa", why="rambling", site="no input")
    assert sorted(action.state for action in lane.tick()) == ["done", "failed"]
    (issue,) = rsi("issues", lane.folder, "--json").json["issues"]
    assert (issue["subjects"], issue["cause"]) == (1, "prompt")  # five times one input, by nobody


def test_showing_a_cluster_ends_the_holding_out_of_its_subjects(lane, rsi):
    hidden = [trace(n) for n in HELDOUT[:2]]
    lane.fail("a", subject=hidden[0].subject)
    lane.tick()
    with lane.shop.session() as session:
        session.store.traces.add(hidden)
        assert not rsi("triage", "show", lane.folder, lane.clusters()[0].id).error
        visible = session.store.traces.by_id([each.id for each in hidden], heldout=False)
    assert list(visible) == [hidden[0].id]


def test_a_refused_or_cut_off_label_blocks_nothing(lane, endpoint):
    cut = completion('{"answer_1": "Yes", "description": "It', "length")
    endpoint.script["label"] = lambda request: failure(400) if "odd" in request.text else cut
    lane.fail("a", why="odd")
    lane.fail("ab")
    lane.tick()
    assert [(c.cause, c.status) for c in lane.clusters()] == [
        ("REDESIGN", "left to people"),
        ("UNKNOWN", "left to people"),
    ]


def test_corrected_failures_are_not_dispatched_twice(lane, hook, rsi):
    lane.configure(causes=CAUSES | {"PUZZLE": "Is it a puzzle?"})
    failures = lane.fail("ababa")
    lane.tick()
    for each in failures:
        rsi("triage", "correct", lane.folder, each.id, "PUZZLE")
    assert (lane.tick(), lane.clusters()[0].cause, len(hook.bodies)) == ([], "PUZZLE", 1)


def test_recurring_unknowns_are_suggested_as_a_cause(lane, rsi):
    for site in "xy":
        lane.fail("a", why="Log in again", site=site)
    assert "EXPIRED_LOGIN" not in rsi("triage", "label", lane.folder).out
    lane.fail("a", why="Log in again", site="z")
    assert 'EXPIRED_LOGIN: "The site asks' in rsi("triage", "label", lane.folder).out


def test_a_correction_moves_the_failure_and_becomes_a_test_case(lane, rsi):
    first, _ = lane.fail("ab", why="redesign, or a puzzle")
    lane.tick()
    assert "no cause PUZZLE" in rsi("triage", "correct", lane.folder, first.id, "PUZZLE").error
    lane.configure(causes=CAUSES | {"PUZZLE": "Is it a puzzle?"})
    assert not rsi("triage", "correct", lane.folder, first.id, "PUZZLE").error
    lane.tick()
    assert {(c.cause, c.failures) for c in lane.clusters()} == {("PUZZLE", 1), ("REDESIGN", 1)}
    assert "0 of 1 corrected" in rsi("triage", "test", lane.folder).error
    lane.configure(causes={"PUZZLE": "Is it a puzzle?"} | CAUSES)
    assert rsi("triage", "test", lane.folder, "--json").json["passed"] == 1


def test_the_airlines_tool_errors_are_read(lane, rsi, public_data):
    runs = public_data / "tau_airline/gpt-4o-airline.json"
    found = rsi("triage", "label", lane.folder, runs, "--failed", "^Error", "--json").json
    assert found["read"] == sum(cluster["failures"] for cluster in found["clusters"]) == 73


def test_the_page_retries_once_records_who_and_shows_the_rates(lane, hook, rsi):
    page_text = "redesign <script>document.title = 'pwned'</script>"
    lane.fail("abab", why=page_text, hours_ago=3)
    lane.tick()
    rsi("triage", "decide", lane.folder, lane.clusters()[0].id, "fixed")
    lane.age(1)
    lane.fail("a", why=page_text)
    lane.tick()
    with lane.shop.session() as session:
        counts = [(40, timedelta(hours=4)), (50, timedelta())]
        tallies = [
            Tally(id=f"{n:08}", time=datetime.now(UTC) - ago, site="jobs", runs=n)
            for n, ago in counts
        ]
        session.store.failures.add(Parcel(tallies=tallies))
    with serving(lane.folder) as url, chromium() as browser:
        context = browser.new_context()
        page, twin = context.new_page(), context.new_page()
        page.goto(url)
        page.get_by_role("link", name="shop").click()
        page.get_by_role("link", name="Triage").click()
        page.get_by_role("link", name="It met redesign").click()
        twin.goto(page.url)
        for each in (page, twin):
            each.get_by_label("Your name").fill("Ada")
            each.get_by_role("button", name="Retry 5 failures").click()
            lane.fail("a")
            lane.tick()
        assert "Retried 5 jobs" in twin.get_by_role("status").inner_text()
        text = page.inner_text("main")
        assert all(part in text for part in ("10.0%, 4 of 40 runs", "2.0%, 1 of 50", "<script>"))
        page.get_by_label("The right cause").first.select_option("CAPTCHA")
        page.get_by_role("button", name="Correct the label").first.click()
        assert "test case" in page.get_by_role("status").inner_text()
    decided = [(action.kind, action.by) for action in lane.clusters()[0].actions[1:]]
    assert (decided, len(hook.bodies)) == ([("retry", "Ada"), ("correct", "Ada")], 1)
