"""The user's own agent: its tools, its errors, and changes to its code."""

import json
import os

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline_tests.support.endpoint import route
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.shop import PROMPT, trace

HELPER = """
def queue(prompt, message):
    if "password" in message:
        return "account"
    return "billing" if "refund" in message and {} else "general"
"""
AGENT = """
import sys
sys.path.append({!r})

def run(input, prompt):
    import helper
    return {{"queue": helper.queue(prompt, input["message"])}}
"""


def undecided_at_first(shop):
    shop.traffic(70)
    first = shop.round()[1]
    assert (first.verdict.status, first.verdict.gain.mean > 0.3) == ("undecided", True)
    shop.traffic(50, start=70)
    return first


@pytest.mark.parametrize("place", ["shop", "elsewhere"])
def test_evidence_ends_with_a_change_to_a_module_that_the_agent_imports(shop, tmp_path, place):
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    (helper := tmp_path / place / "helper.py").parent.mkdir(exist_ok=True)
    helper.write_text(HELPER.format("'billing' in prompt"))
    (shop.folder / "agent.py").write_text(AGENT.format(str(helper.parent)))
    shop.configure(runner={"python": "agent.py:run", "tools": "live", "concurrency": 2})
    first = undecided_at_first(shop)
    helper.write_text(HELPER.format("False"))
    assert shop.round()[1] is None
    with shop.session() as session:
        assert (
            "changed before a verdict"
            in session.store.rounds.trial(first.candidate.id).verdict.reason
        )


@pytest.mark.parametrize("changes", [False, True])
def test_evidence_ends_when_the_agent_behind_an_endpoint_changes(shop, changes):
    class Agent(Loopback):
        obeys = True

        def respond(self, method, path, headers, body):
            return 200, {"queue": route(body["prompt"] * self.obeys, body["input"])}

    agent = Agent()
    shop.configure(runner={"url": agent.url, "tools": "live"})
    undecided_at_first(shop)
    agent.obeys = not changes
    assert shop.round()[1].verdict.status == ("rejected" if changes else "accepted")
    agent.close()


REFUNDS = """
def run(input, prompt):
    open("refunds.txt", "a").write("paid")
    return {"queue": "general"}
"""


def test_own_code_is_not_run_until_the_user_has_said_what_its_tools_may_do(shop, rsi):
    (shop.folder / "agent.py").write_text(REFUNDS)
    shop.configure(runner={"python": "agent.py:run"})
    shop.traffic()
    assert "Set runner.tools" in shop.round()[0].reason
    assert "Set runner.tools" in " ".join(rsi("check", shop.folder, "--json").json["warnings"])

    shop.configure(runner={"tools": "replay"})
    with pytest.raises(RsiError, match="no tool is wrapped"):
        shop.round()
    assert not (shop.folder / "refunds.txt").exists()


SECRETS = "https://api.example.com/v1?key=s3cr3t&user=ada@example.com failed for bob@example.com"
LEAKS = {
    "at import": f"raise ValueError({SECRETS!r})",
    "in an outage": f"def run(input, prompt):\n    raise ConnectionError({SECRETS!r})",
    "in a crash": f"def run(input, prompt):\n    raise ValueError({SECRETS!r})",
}


@pytest.mark.parametrize("when", LEAKS)
def test_the_agents_errors_are_redacted_first(shop, when):
    (shop.folder / "agent.py").write_text(LEAKS[when])
    shop.configure(runner={"python": "agent.py:run", "tools": "live"})
    with shop.session() as session:
        try:
            said = json.dumps(session.program.runner(PROMPT, trace(), "").error)
        except Exception as error:
            said = str(error)
    assert "api.example.com" in said
    assert not [secret for secret in ("s3cr3t", "ada@", "bob@") if secret in said]
