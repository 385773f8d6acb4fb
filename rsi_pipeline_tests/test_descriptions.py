"""Edits to the descriptions of tools: tested, proposed in their own file, followed and reverted."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from rsi_pipeline.core.descriptions import descriptions_in
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.shop import git

OLD, NEW = "Cancels an order.", "Cancels an order. Ask the customer first."
# In Anthropic's form, and laid out by hand.
FILE = (
    "[\r\n"
    + ",\r\n".join(
        f'\t{{"name": "{f["name"]}",  "description": "{f["description"]}",\r\n'
        f'\t "input_schema": {json.dumps(f["parameters"])}}}'
        for f in (tool["function"] for tool in desk.TOOLS)
    )
    + "\r\n]"
)


def agent(request):
    _, *rest = request.body["messages"]
    is_told = NEW in json.dumps(request.body["tools"])
    return desk.as_completion(desk.reply_to([desk.says("system", desk.RULE * is_told), *rest]))


@pytest.fixture
def tools(shop, endpoint):
    desk.open_desk(shop, endpoint, desk.CODED)
    endpoint.script |= {
        "agent": agent,
        "choose": lambda _: {"place": "cancel"},
        "describe": lambda r: {"new_description": NEW + " Be quick about it."},
    }
    (file := shop.folder / "tools.json").write_bytes(FILE.encode())
    shop.configure(tools="tools.json", search={"wordings": 3})
    shop.rubric(desk.JUDGED)
    shop.log(map(desk.whole, desk.traffic(90)))
    return file


def test_places_are_found_in_any_form_of_schema():
    inner = {"description": "A stop.", "properties": {"description": {"description": "Why."}}}
    schema = {"properties": {"stops": {"description": "All.", "items": inner}}}
    tool = {"name": "go", "description": "Goes.", "parameters": schema}
    for tools in ([tool], [{"function": tool}], [{"functionDeclarations": [tool]}]):
        assert descriptions_in(tools) == {
            "go": "Goes.",
            "go.stops": "All.",
            "go.stops.items": "A stop.",
            "go.stops.items.description": "Why.",
        }


def test_a_description_is_proposed_and_once_merged_is_the_baseline(shop, endpoint, tools):
    shop.use_git()
    git(shop.folder, "add", "tools.json")
    git(shop.folder, "commit", "-m", "Tools")
    trial = shop.propose()
    assert (trial.verdict.accepted, trial.candidate.changes_prompt) == (True, False)
    assert f"-{OLD}\n+{NEW}" in Path(trial.proposal.location).read_text()
    assert not any(NEW in request.text for request in endpoint.made("grade")), "one policy"
    assert shop.round()[0].reason.startswith("A proposal is open")

    git(shop.folder, "merge", trial.proposal.branch)
    assert tools.read_bytes().decode() == FILE.replace(OLD, NEW)
    endpoint.requests.clear()
    round_, again = shop.round()
    assert (again, "differ" in round_.reason) == (None, False)
    assert endpoint.made("agent")
    assert all(NEW in json.dumps(request.body["tools"]) for request in endpoint.made("agent"))


def test_with_no_repository_the_patch_applies_and_is_seen_to_be_merged(shop, tools):
    trial = shop.propose()
    git(shop.folder, "apply", Path(trial.proposal.location).with_suffix(".patch"))
    assert tools.read_bytes().decode() == FILE.replace(OLD, NEW)
    shop.round()
    with shop.session() as session:
        assert [each.candidate.id for each in session.store.rounds.merged()] == [trial.candidate.id]


def test_on_github_only_the_file_of_tools_changes(shop, github, tools):
    github.commit("main", {"prompt.md": desk.POLICY, "tools.json": FILE})
    branch = shop.propose().proposal.branch
    assert github.files(branch) == github.files("main") | {"tools.json": FILE.replace(OLD, NEW)}


def test_a_description_that_a_person_changed_since_the_test_is_not_overwritten(shop, github, tools):
    github.commit("main", {"prompt.md": desk.POLICY, "tools.json": FILE})
    assert shop.round()[1].verdict.accepted
    github.commit("main", {"tools.json": FILE.replace(OLD, "Ends an order.")})
    with shop.session() as session:
        assert (publish(session)[0].proposal.state, github.pulls) == ("stale", [])


@pytest.mark.parametrize("why", ["locked", "not what production sends"])
def test_a_description_that_may_not_change_is_not_offered(shop, endpoint, tools, why):
    if why == "locked":
        shop.configure(locked=["cancel"])
    else:
        tools.write_text(FILE.replace(OLD, "Ends an order."))
    assert shop.round()[1] is None
    assert [list(request.fields["descriptions"]) for request in endpoint.made("choose")] == [
        ["find"]
    ]


def test_a_fall_after_the_merge_takes_the_description_back(shop, endpoint, tools):
    trial = shop.propose()
    tools.write_bytes(FILE.replace(OLD, NEW).encode())
    shop.round()
    sent = deepcopy(desk.TOOLS)
    sent[1]["function"]["description"] = NEW
    with shop.session() as session:
        *_, merged = session.store.rounds.baselines()
    later = {"tools": sent, "time": merged.first_seen.isoformat()}
    shop.log(desk.whole(n, **later) for n in range(1000, 1400) if n % 3)
    endpoint.script["agent"] = lambda _: desk.as_completion(desk.says("assistant", "Hm."))
    revert = shop.round()[1].candidate
    assert (revert.reverts, revert.rewordings) == (trial.candidate.id, (("cancel", NEW, OLD),))


def test_a_wrong_description_is_blamed_on_its_line_of_the_file(shop, endpoint, tools, rsi):
    def agent(request):
        is_rash = OLD in json.dumps(request.body["tools"])
        messages = [desk.says("system", desk.RULE * (not is_rash)), *request.body["messages"][1:]]
        return desk.as_completion(desk.reply_to(messages))

    endpoint.script["agent"] = agent
    line = rsi("blame", shop.folder, "--json").json["lines"][0]
    assert (line["file"], line["line"], line["describes"]) == ("tools.json", 4, "cancel")


def test_a_description_that_repeats_the_judges_rule_is_refused(shop, endpoint, tools):
    rule = "The agent always takes great care."
    shop.rubric(desk.JUDGED | {"description": rule})
    endpoint.script["describe"] = lambda _: {"new_description": f"{NEW} {rule}"}
    round_, trial = shop.round()
    assert (trial, any("a judge's rule" in a.detail for a in round_.attempts)) == (None, True)
