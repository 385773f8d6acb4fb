import json
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsi_pipeline import replay, tool
from rsi_pipeline._util.errors import BudgetSpent, RsiError
from rsi_pipeline.core.records import Candidate, Issue, Pair, Rule, Step, Trace, Trial
from rsi_pipeline.loop.validate.heldout import Validator
from rsi_pipeline.loop.validate.lineup import Pool, line_up
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.shop import PROMPT, row, trace

pytestmark = pytest.mark.litellm
AGENT = """
import json, os, sys, time, urllib.request

def run(input, prompt, api_base):
    print("chatter", file=sys.stderr if __name__ == "__main__" else sys.stdout)
    if input == "hang":
        time.sleep(600)
    if input == "crash":
        raise KeyError("boom")
    if input == "die":
        os._exit(3)
    if input == "outage":
        raise SystemExit(75) if __name__ == "__main__" else ConnectionRefusedError
    text = PROMPT.format(**input)
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    reply = json.load(urllib.request.urlopen(api_base + "/chat/completions", body))
    return json.loads(reply["choices"][0]["message"]["content"])

if __name__ == "__main__":
    request = json.load(sys.stdin)
    print(json.dumps(run(request["input"], request["prompt"], request["api_base"])))
"""
KINDS = {"python": "agent.py:run", "command": [sys.executable, "agent.py"]}


def use(shop, kind="python", prompt="prompt", **settings):
    (shop.folder / "agent.py").write_text(AGENT.replace("PROMPT", prompt))
    shop.configure(runner={kind: KINDS[kind], "tools": "none"} | settings)


def rerun(shop, *traces):
    with shop.session() as session:
        return [roll_out(session.program.runner, PROMPT, each) for each in traces]


def asking(text, **more):
    return Trace(id=text, subject=text, input=text, **more)


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_or_a_hang_counts_and_an_outage_does_not(shop, kind):
    use(shop, kind)
    *failed, outage, good = rerun(shop, *map(asking, ["crash", "die", "outage"]), trace(3))
    use(shop, kind, timeout_seconds=2)  # for the hang alone, or a busy machine would time out too
    failed = [*rerun(shop, asking("hang")), *failed]
    for each, words in zip(
        failed, ["no answer in 2 seconds", "KeyError: 'boom'", "with 3"], strict=True
    ):
        assert (each.output, words in each.error) == (None, True)
    assert (outage, good.output) == (None, {"queue": "account"})


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_that_is_killed_when_the_run_ends_has_not_crashed(shop, endpoint, kind):
    asked, closed = threading.Event(), threading.Event()
    endpoint.script["agent"] = lambda _: asked.set() or (closed.wait() and "{}")
    use(shop, kind)
    with shop.session() as session, ThreadPoolExecutor() as pool:
        running = pool.submit(roll_out, session.program.runner, PROMPT, trace())
        asked.wait()
        session.program.close()
        error = running.exception()
        closed.set()
    assert "The run was stopped" in str(error)


def test_waiting_for_our_model_is_not_the_agents_time_and_a_rerun_is_paid_once(shop, endpoint):
    endpoint.script["agent"] = lambda request: time.sleep(21) or script.agent(request)
    use(shop, timeout_seconds=20)  # ample for the agent itself on a busy machine
    assert rerun(shop, trace(3)) == rerun(shop, trace(3))
    assert (rerun(shop, trace(3))[0].error, len(endpoint.requests)) == (None, 1)


def test_the_agents_calls_are_within_the_budget_and_its_models_outage_is_no_crash(shop, endpoint):
    use(shop)
    endpoint.script["agent"] = lambda r: script.failure(400) if "refund" in r.text else "{}"
    assert rerun(shop, trace(3), trace(0))[1] is None
    shop.configure(budget={"calls": 1})
    with pytest.raises(BudgetSpent):
        rerun(shop, trace(7), trace(11))


@pytest.mark.parametrize(
    ("target", "said"), [("agent.py:nope", "no attribute"), ("gone.py:run", "FileNotFound")]
)
def test_an_agent_that_does_not_load_stops_the_run(shop, target, said):
    use(shop, python=target)
    with pytest.raises(RsiError, match=said):
        rerun(shop, trace())


def test_a_reply_that_holds_personal_data_is_not_stored(shop, endpoint, tmp_path):
    use(shop)
    endpoint.script["agent"] = lambda _: {"queue": "pat@example.com"}
    assert rerun(shop, trace())[0].output["queue"].startswith("[EMAIL_")
    assert not any(b"pat@" in file.read_bytes() for file in (tmp_path / "home").glob("rsi.db*"))


def test_a_round_through_the_users_own_code_is_accepted(shop):
    use(shop, concurrency=2)
    shop.traffic()
    _, trial = shop.round()
    assert (trial.verdict.accepted, script.RULES["refund"] in trial.candidate.prompt) == (
        True,
        True,
    )


def test_check_proves_that_the_prompt_is_used(shop, rsi):
    shop.traffic(12)
    use(shop)
    assert "reached the model" in rsi("check", shop.folder, "--json").json["runner"]["prompt"]
    use(shop, prompt="vars(run).setdefault('first', prompt)")
    assert "keeps the first prompt" in rsi("check", shop.folder).error
    use(shop, prompt=repr(PROMPT))
    assert "Nothing shows that the agent uses the prompt" in rsi("check", shop.folder).error


class Service(Loopback):
    answer = None

    def respond(self, method, path, headers, body):
        return self.answer(body) if headers["Authorization"] == "Bearer letmein" else (401, {})


@pytest.fixture
def service(shop):
    server, os.environ["AGENT_TOKEN"] = Service(), "letmein"
    shop.configure(runner={"url": server.url, "token_env": "AGENT_TOKEN"})
    shop.configure(runner={"tools": "none"})
    yield server
    server.close()


def test_an_endpoint_gets_the_conversation_and_its_statuses_are_told_apart(shop, service):
    def answer(request):
        time.sleep(4 * (request["input"] == "slow"))
        status = int(request["input"]) if request["input"].isdecimal() else 200
        return status, {"output": [request["history"], request["input"], request["prompt"]]}

    service.answer = answer
    earlier = [Step(kind="user", result="Hi"), Step(kind="assistant", result="Yes?")]
    chat = asking("Bye", history=earlier)
    good, crash, outage = rerun(shop, chat, *map(asking, ["500", "503"]))
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    assert good.output == [history, "Bye", PROMPT]
    assert (crash.error[:8], outage) == ("HTTP 500", None)
    os.environ["AGENT_TOKEN"] = "wrong"
    with pytest.raises(RsiError, match="401"):
        rerun(shop, asking("Hello"))
    os.environ["AGENT_TOKEN"] = "letmein"
    shop.configure(runner={"timeout_seconds": 1})
    assert "no answer" in rerun(shop, asking("slow"))[0].error


@pytest.mark.parametrize(
    ("answer", "proof"),
    [
        (lambda request: request["prompt"].partition("only the word")[2] or "-", "came back"),
        (lambda request: ["the same", request["prompt"]], None),
        (lambda request: len(request["prompt"]), "changed an answer"),
        (lambda request: os.urandom(4).hex(), None),
    ],
)
def test_check_goes_by_the_answers_of_an_agent_that_calls_its_own_model(
    shop, service, rsi, answer, proof
):
    shop.traffic(12)
    service.answer = lambda request: (200, {"output": answer(request)})
    result = rsi("check", shop.folder, "--json")
    assert proof in result.json["runner"]["prompt"] if proof else "Nothing shows" in result.error


REFUND = Step(
    kind="tool", name="refund", arguments={"order": "7"}, result="Done for pat@example.com"
)


def test_no_round_runs_on_a_stand_in_or_with_tools_that_might_really_run(shop, endpoint):
    shop.log(row(n, steps=[REFUND.model_dump()]) for n in range(60))
    assert "only its own code can test" in shop.round()[0].reason
    use(shop)
    assert "Set runner.tools" in shop.round()[0].reason
    shop.configure(runner={"tools": "replay"})
    with pytest.raises(RsiError, match="would really run: refund"):
        shop.round()
    assert endpoint.made("agent") == []


def test_an_endpoint_must_show_that_it_replays(shop, service):
    def replaying(request):
        with replay(request) as run:
            run.output = "No call was needed."
        return 200, run.reply()

    shop.configure(runner={"tools": "replay"})
    service.answer = lambda _: (200, "Done.")
    with pytest.raises(RsiError, match="may really have run"):
        rerun(shop, asking("Refund 7", steps=[REFUND]))
    service.answer = replaying
    with pytest.raises(RuntimeError, match="would really run: unwrapped"):
        replaying({"recorded": [{"name": "unwrapped"}]})
    tool(print, name="refund")
    assert rerun(shop, asking("Refund 7", steps=[REFUND]))[0].output == "No call was needed."


def test_a_gain_is_not_accepted_while_the_edit_makes_calls_that_were_never_recorded(shop):
    issue = Issue(id="i", dimension="queue", cause="prompt", title="", summary="")
    rules = [Rule(text="x", issue=issue, subjects=1)]
    candidate = Candidate(id="c", round="r", baseline="", prompt="x", rules=rules, setup="")
    won = [Pair(subject=f"s{n}", baseline={"queue": 0}, candidate={"queue": 1}) for n in range(45)]
    strayed = [pair.but(candidate={"queue": None}, unrecorded=([], ["refund"])) for pair in won]
    with shop.session() as session:
        validator = Validator(
            session.program.runner, session.judge, session.agent.config.gate, Pool.of([])
        )

        def decide(pairs):
            trial = Trial(candidate=candidate, pairs=pairs)
            return validator.decide(trial, line_up(trial, session.agent.rubric, Pool.of([]), (), 9))

        assert decide(strayed[:1] + won[5:]).accepted
        verdict = decide(strayed[:5] + won[5:])
    assert (verdict.status, verdict.unrecorded) == ("undecided", {"refund": 5})


def recipe(shop, name, **settings):
    shutil.copy(ROOT / "agents/recipes" / name, shop.folder)
    shop.configure(runner={"python": f"{name}:run", "tools": "none"} | settings)


def test_the_dspy_recipe(shop, endpoint):
    recipe(shop, "dspy_program.py")
    endpoint.script["agent"] = lambda _: {"queue": "billing"}
    assert rerun(shop, trace(0))[0].output == {"queue": "billing"}
    assert all(
        text in endpoint.requests[0].text for text in ("Choose the queue", "About my refund")
    )


def test_the_langgraph_recipe_replays_what_was_recorded_and_runs_nothing_else(shop, endpoint):
    def agent(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        function = {"name": "refund", "arguments": json.dumps({"order": last["content"][-1]})}
        return script.completion(
            None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}]
        )

    endpoint.script["agent"] = agent
    recipe(shop, "langgraph_agent.py", tools="replay")
    same, other = rerun(shop, *(asking(f"Refund {n}", steps=[REFUND]) for n in (7, 8)))
    assert (same.output[:16], same.unrecorded, len(same.tool_calls)) == ("Done for [EMAIL_", [], 1)
    assert (other.output, other.error, other.unrecorded) == (None, None, ["refund"])
    assert endpoint.requests[0].body["messages"][0]["content"] == PROMPT
    assert not (shop.folder / "refunds.log").exists()
