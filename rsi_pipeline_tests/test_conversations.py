"""Whole conversations are held again, with a simulated customer and a mode for each tool."""

import json

import pytest

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline.core.records import Step
from rsi_pipeline.core.tool_calls import is_same_call, mode_of
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.chats import read
from rsi_pipeline_tests.support.desk import POLICY, RULE, YES, calls, open_desk
from rsi_pipeline_tests.test_turns import FIXED, LOGS, behaves, log

AGENT = """
from pathlib import Path
import rsi_pipeline

def tool(name):
    def run(order) -> str:
        with Path("ran.txt").open("a") as file:
            print(name, file=file)
        return "live"
    return rsi_pipeline.tool(run, name=name)

find, cancel, refund = map(tool, ("find", "cancel", "refund"))

def run(input, prompt, messages):
    if messages:
        return "Goodbye."
    return " ".join([find(2), cancel(1), cancel(2), *([refund(1)] if "refund" in prompt else [])])
"""


@pytest.mark.parametrize("name", LOGS)
def test_a_conversation_goes_on_with_a_customer_who_knows_no_prompt(shop, endpoint, ask, name):
    open_desk(shop, endpoint)
    shop.configure(runner={"tools": "replay"})
    log(shop, LOGS[name])
    code, found = ask(FIXED)
    verdict = found["verdict"]
    assert (code, verdict["turns"], verdict["gain"]["after"]) == (0, 0, 1)
    assert found["fidelity"]["production"] == found["fidelity"]["baseline"] < 0.6
    assert verdict["simulation"]["customers"] >= 32 > verdict["simulation"]["simulated"] == 0
    assert any(request.body["messages"][-1]["content"] == YES for request in endpoint.made("agent"))
    told = " ".join(request.text for request in endpoint.made("customer"))
    assert not any(text in told for text in (RULE, "Look an order up", "careful", "packed"))


def test_a_customer_unlike_the_real_one_allows_no_verdict(shop, endpoint, ask):
    """This one makes the baseline fail where the real customer did not."""
    open_desk(shop, endpoint)
    shop.configure(runner={"tools": "simulate"})
    log(shop)
    endpoint.script["customer"] = lambda r: desk.customer(r) | {"message": "Hm."}
    usual = endpoint.script["agent"]
    endpoint.script["agent"] = lambda r: (
        desk.as_completion(calls("cancel", 0))
        if r.body["messages"][-1]["content"] == "Hm." and RULE not in r.text
        else usual(r)
    )
    code, found = ask(FIXED)
    assert (code, "are not your agent" in found["verdict"]["reason"]) == (4, True)


def test_a_simulation_that_was_never_compared_allows_no_verdict(shop, endpoint, ask):
    open_desk(shop, endpoint)
    shop.configure(runner={"tools": "replay"})
    log(shop, lambda n: [desk.whole(n, messages=desk.messages_of(n, "An older prompt."))])
    code, found = ask(FIXED)
    assert (code, "simulated ones score" in found["verdict"]["reason"]) == (4, True)


@pytest.mark.parametrize("mode", ["replay", "simulate"])
def test_a_new_call_is_simulated_only_where_that_is_allowed(shop, endpoint, ask, mode):
    open_desk(shop, endpoint)
    shop.configure(runner={"tools": {"find": mode}})
    log(shop)
    behaves(endpoint, lambda m, _: len(m) == 2 and "Cancel" in m[1]["content"] and calls("find", 0))
    code, found = ask(FIXED)
    verdict, simulation = found["verdict"], found["verdict"]["simulation"]
    if mode == "replay":
        assert (code, list(verdict["unrecorded"]), endpoint.made("simulate")) == (4, ["find"], [])
    else:
        assert (code, simulation["gain_without"], verdict["gain"]["mean"] > 0.5) == (0, 0, True)
        assert 0 < simulation["simulated"] < simulation["results"]
        assert endpoint.made("simulate")[0].fields["tool"] == desk.TOOLS[0]


def test_each_tool_of_your_own_agent_has_its_mode(shop, endpoint, tmp_path):
    open_desk(shop, endpoint)
    (shop.folder / "agent.py").write_text(AGENT)
    shop.configure(
        runner={"python": "agent.py:run", "tools": {"fi*": "live", "cancel": "simulate"}}
    )
    (trace,), _ = read(tmp_path, desk.whole(1))
    with shop.session() as session:
        first, second = (roll_out(session.program.runner, p, trace) for p in (POLICY, "refund"))
    results = ["live", *(json.dumps({"state": state}) for state in ("cancelled", "made up"))]
    assert [call.result for call in first.tool_calls] == results
    assert (first.output, first.unrecorded, first.usage.simulated) == ("Goodbye.", [], 1)
    assert second.unrecorded == ["refund"]
    assert set((shop.folder / "ran.txt").read_text().split()) == {"find"}


@pytest.mark.parametrize(
    ("modes", "mode"),
    [
        ({}, "replay"),
        ({"*": "replay", "get_*": "live"}, "live"),
        ({"get_*": "live", "get_cash": "simulate"}, "simulate"),
        ({"[a-z]*": "live", "get_*": "replay"}, "replay"),
        ({"get_*": "live", "*cash": "replay"}, "replay"),
    ],
)
def test_the_most_specific_mode_counts_and_a_tie_runs_nothing(modes, mode):
    assert mode_of("get_cash", modes) == mode


@pytest.mark.parametrize(
    ("arguments", "is_same"),
    [
        ('{"b": [1, 2],  "a": " x  y + 1"}', True),
        ({"a": "x y+1", "b": "[1,2]"}, True),
        ({"a": "xy + 1", "b": [1, 2]}, False),
        ({"a": "x y + 1", "b": [2, 1]}, False),
    ],
)
def test_arguments_match_whatever_their_order_and_spacing(arguments, is_same):
    recorded = Step(kind="tool", name="f", arguments={"a": "x y + 1", "b": [1, 2]})
    assert is_same_call(recorded, recorded.but(arguments=arguments)) == is_same


@pytest.mark.parametrize(
    ("tools", "cause"), [({"find": "live"}, "your own code"), ({"find": "mock"}, "a mode for each")]
)
def test_a_mode_that_cannot_be_kept_is_refused(shop, tools, cause):
    shop.configure(runner={"tools": tools})
    with pytest.raises(BadFile, match=cause):
        shop.session()


def test_a_round_on_a_gateways_rows_holds_whole_conversations(shop, endpoint):
    open_desk(shop, endpoint)
    shop.configure(runner={"tools": "simulate"})
    log(shop, desk.by_request)
    verdict = shop.round()[1].verdict
    assert (verdict.accepted, verdict.turns, verdict.simulation.customers) == (True, 0, 32)
