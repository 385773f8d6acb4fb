import os
import re
import subprocess
from pathlib import Path

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.loop.publish import hosts, proposals
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.github import TOKEN
from rsi_pipeline_tests.support.shop import PROMPT, git, row


def publish_now(shop):
    with shop.session() as session:
        return publish(session)[0]


def propose(shop):
    shop.round()
    return publish_now(shop)


@pytest.fixture(autouse=True)
def traffic(shop):
    shop.traffic()


def test_the_pull_request_leads_with_the_diff_and_changes_one_file(shop, github):
    trial = propose(shop)
    (pull,) = github.pulls
    assert github.files(pull["head"]["ref"]) == github.files("main") | {
        "prompt.md": trial.candidate.prompt
    }
    assert github.files("main")["prompt.md"] == PROMPT
    assert pull["body"].startswith("## The edit\n\n```diff")
    parts = [
        "Refund requests miss",
        "points on queue** (90% interval +",
        "Harm not ruled",
        "Tokens",
    ]
    places = [pull["body"].index(part) for part in parts]
    assert places == sorted(places)


def test_an_open_proposal_holds_back_the_next(shop, github, endpoint):
    propose(shop)
    shop.traffic(start=120, ago=0)
    round_, _ = shop.round()
    assert (publish_now(shop), len(github.pulls), len(endpoint.made("propose"))) == (None, 1, 2)
    assert "A proposal is open" in round_.reason


def test_a_closed_proposal_is_not_made_again(shop, github):
    propose(shop)
    github.pulls[0]["state"] = "closed"
    assert propose(shop) is None
    shop.traffic(start=120, ago=0)
    propose(shop)
    assert RULES["refund"] not in "".join(pull["body"] for pull in github.pulls[1:])


def test_the_baseline_includes_a_reviewers_changes(shop, github):
    first = propose(shop)
    reviewed = "Be kind. " + first.candidate.prompt
    github.commit(first.proposal.branch, {"prompt.md": reviewed})
    github.merge(github.pulls[0])
    shop.configure(search={"issues": 2})
    second = propose(shop)
    assert second.candidate.baseline == reviewed
    assert [rule.text for rule in second.candidate.rules] == [RULES["parcel"]]


def test_no_proposal_is_made_on_a_prompt_that_has_changed(shop, github):
    shop.round()
    github.commit("main", {"prompt.md": "Hello. " + PROMPT})
    assert (publish_now(shop).proposal.state, github.pulls) == ("stale", [])


@pytest.mark.parametrize("took_effect", [False, True])
@pytest.mark.parametrize(
    "step", [("POST", "git/refs"), ("PUT", "contents/prompt.md"), ("POST", "pulls")]
)
def test_a_failure_at_any_step_ends_in_one_pull_request(shop, github, step, took_effect):
    shop.round()
    github.faults.append((*step, (502, {}), took_effect))
    try:
        trial = publish_now(shop)
    except RsiError:
        trial = publish_now(shop)
    assert (github.faults, len(github.pulls), trial.proposal.number) == ([], 1, 1)
    assert len(github.messages) == 1


def test_a_rate_limit_is_waited_out(shop, github):
    github.faults.append(("POST", "pulls", (403, {}, {"retry-after": "0"}), False))
    assert propose(shop).proposal.state == "open"


def test_a_missing_or_wrong_token_is_named(shop, github):
    shop.round()
    os.environ["GITHUB_TOKEN"] = "wrong"
    with pytest.raises(RsiError, match=r"401.*GITHUB_TOKEN"):
        publish_now(shop)
    del os.environ["GITHUB_TOKEN"]
    with pytest.raises(RsiError, match="Set GITHUB_TOKEN"):
        publish_now(shop)


def test_users_data_reaches_no_diff_description_or_commit(shop, github, endpoint):
    private = "pat@example.com, order 88231"
    shop.log(row(n, input={"message": f"refund for {private}"}, ago=1) for n in range(200, 240, 4))
    copied = {"instruction": f"{RULES['refund']} As for {private}."}
    endpoint.script["propose"] = lambda r: script.propose(r) if r.body["temperature"] else copied
    endpoint.script["name"] = lambda _: {"title": f"Refund for {private}"}
    round_, _ = shop.round()
    publish_now(shop)
    assert {attempt.outcome for attempt in round_.attempts} == {"kept", "refused"}
    published = repr([github.pulls, github.commits, github.messages, round_])
    assert RULES["refund"] in published
    assert not re.search(f"pat@example|88231|{TOKEN}", published)


def test_a_models_text_cannot_mention_link_or_close(shop, github, endpoint):
    hostile = "``` @everyone fixes #1 `![x](y)` | <img>"
    endpoint.script["propose"] = lambda _: {"instruction": f"{hostile} {RULES['refund']}"}
    endpoint.script["name"] = lambda _: {"title": hostile}
    propose(shop)
    (pull,) = github.pulls
    outside_code = re.sub(r"(?s)````diff\n.*?\n````|`[^`\n]*`", "", pull["body"])
    assert pull["body"].count("@everyone") == 2
    assert not re.search(r"@|#1\b|<img", outside_code + pull["title"] + github.messages[0])


def test_plain_git_gets_a_branch_and_the_work_tree_is_untouched(shop):
    shop.use_git()
    (shop.folder / "prompt.md").write_text("Half-written.")
    git(shop.folder, "add", "prompt.md")
    status = git(shop.folder, "status", "--porcelain", "--branch")
    trial = propose(shop)
    branch = trial.proposal.branch
    assert git(shop.folder, "show", f"{branch}:prompt.md") == trial.candidate.prompt
    assert git(shop.folder, "diff", "--name-only", "main", branch) == "prompt.md\n"
    assert git(shop.folder, "show", "main:prompt.md") == trial.candidate.baseline == PROMPT
    assert git(shop.folder, "status", "--porcelain", "--branch") == status
    assert (shop.folder / "prompt.md").read_text() == "Half-written."
    assert "Harm not ruled out" in Path(trial.proposal.location).read_text()


@pytest.mark.parametrize(
    ("commands", "state"),
    [
        ([["merge"]], "merged"),
        ([["merge", "--squash"], ["commit", "-m"], ["branch", "-D"]], "merged"),
        ([["branch", "-D"]], "closed"),
        ([], "open"),
    ],
)
def test_what_a_person_does_with_the_branch_is_noticed(shop, commands, state):
    shop.use_git()
    trial = propose(shop)
    for command in commands:
        git(shop.folder, *command, trial.proposal.branch)
    with shop.session() as session:
        proposals.refresh(session.agent, session.store, session.program)
        assert session.store.rounds.trial(trial.candidate.id).proposal.state == state


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("- Always send requests for a refund to billing.", "merged"),
        ("- Be kind to all.", "closed"),
    ],
)
def test_a_squash_with_a_reworded_rule_is_a_merge(shop, line, state):
    shop.use_git()
    trial = propose(shop)
    (shop.folder / "prompt.md").write_text(f"{line}\n{PROMPT}")
    git(shop.folder, "commit", "-m", "Tidy up", "prompt.md")
    git(shop.folder, "branch", "-D", trial.proposal.branch)
    with shop.session() as session:
        assert (
            hosts.of_prompts(session.agent, session.store.home).state(
                trial.candidate, trial.proposal
            )
            == state
        )


def test_the_base_is_the_default_branch_and_not_the_one_that_is_checked_out(shop, tmp_path):
    shop.use_git()
    git(shop.folder, "branch", "-m", "master")
    git(shop.folder, "checkout", "-b", "main-idea")
    (shop.folder / "prompt.md").write_text("An idea.")
    git(shop.folder, "commit", "-m", "Try", "prompt.md")
    git(tmp_path, "clone", "--bare", shop.folder, "bare.git")
    for place, baseline in ((".", PROMPT), (str(tmp_path / "bare.git"), "An idea.")):
        shop.configure(repository={"git": place})
        with shop.session() as session:
            assert session.program.baseline == baseline


def test_githubs_default_branch_is_the_base_and_a_forbidden_branch_is_named(shop, github):
    github.branches, github.default = {"master": github.branches["main"]}, "master"
    github.allowed = "bots/"
    with pytest.raises(RsiError, match=r"does not allow the branch rsi/shop/.*branch_prefix"):
        propose(shop)
    shop.configure(repository={"branch_prefix": "bots/"})
    trial = propose(shop)
    assert (github.pulls[0]["base"], trial.proposal.branch) == (
        "master",
        f"bots/shop/{trial.candidate.id}",
    )


def test_with_no_repository_the_patch_applies(shop):
    trial = propose(shop)
    patch = Path(trial.proposal.location).with_suffix(".patch")
    assert (shop.folder / "prompt.md").read_text() == PROMPT
    subprocess.run(["git", "apply", patch], cwd=shop.folder, check=True)
    assert (shop.folder / "prompt.md").read_text() == trial.candidate.prompt
