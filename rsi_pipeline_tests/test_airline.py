"""Rounds on 200 real conversations of GPT-4o, from tau-bench, with scripted models."""

import json
import re
from functools import cache
from itertools import pairwise

import pytest
import yaml

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.turns import Turns
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.redaction.stand_ins import STAND_IN
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.shop import week

pytestmark = pytest.mark.slow
WRITES = ("book_", "cancel_", "update_", "send_")
RULE = "Never change a booking until the customer has agreed to that very change."
GRADER = f"""
import re

def confirmed(trace):
    said = trace.input
    for step in trace.steps:
        said = step.result if step.kind == "user" else said
        if step.name.startswith({WRITES}) and not re.search(r"(?i)\\byes\\b", said):
            return 0, "It changed a booking without a yes."
    return 1
"""


@pytest.fixture
def runs(public_data):
    return json.loads((public_data / "tau_airline/gpt-4o-airline.json").read_text())


def writes(message):
    return any(c["function"]["name"].startswith(WRITES) for c in message.get("tool_calls") or [])


def is_yes(message):
    return message["role"] == "user" and re.search(r"(?i)\byes\b", message["content"])


def replaying(shop, endpoint, runs, changed):
    """The agent repeats the recording. Under another prompt, `changed` may alter its reply."""
    prompt = runs[0]["traj"][0]["content"]
    (shop.folder / "prompt.md").write_text(prompt)
    shop.configure(search={"dev_rows": 40, "train_rows": 16})
    shop.log(run | {"time": f"{week(1)}T00:00Z"} for run in runs)

    redact = cache(Redactor().text)

    def key(messages):
        """The same whether or not they were redacted."""
        said = (redact(m["content"] or "") for m in messages[1:] if m["role"] != "tool")
        return digest([STAND_IN.sub("", text) for text in said], len(messages))

    replies = {key(r["traj"][:n]): m for r in runs for n, m in enumerate(r["traj"])}

    def agent(request):
        messages = request.body["messages"]
        reply, is_edited = replies[key(messages)], messages[0]["content"] != prompt
        return desk.as_completion((is_edited and changed(messages, reply)) or reply)

    endpoint.script |= desk.SCRIPT | {"agent": agent}
    return prompt


def test_a_model_that_repeats_the_recording_flips_no_grade(shop, endpoint, runs, ask):
    def farewell(messages, reply):
        is_over = re.search(r"(?i)thank|bye", messages[-1]["content"]) and reply["content"]
        return is_over and not reply.get("tool_calls") and desk.says("assistant", "Safe travels!")

    prompt = replaying(shop, endpoint, runs, farewell)
    rubric = yaml.safe_load((ROOT / "rubrics/expected_actions.yaml").read_text())
    del rubric["fields"]["subject"]  # the 50 tasks would give too few subjects for a verdict
    (shop.folder / "rubric.yaml").write_text(yaml.safe_dump(rubric))
    with shop.session() as run:
        import_traces(run.agent, run.store)
        turns = [turn for t in run.store.traces.between(week(1), week(1)) for turn in Turns(t)]
        reruns = run.gateway.map(lambda t: roll_out(run.program.runner, prompt, t), turns, "")
        old, new = ([run.judge.values(t, t) for t in side] for side in (turns, reruns))
    assert (len(turns), sum(0 in each.values() for each in old) > 100, old) == (2454, True, new)

    code, found = ask(f"{prompt}\nEnd by wishing the customer safe travels.")
    assert (code != 0, found["verdict"]["gain"]["mean"]) == (True, 0)
    assert found["fidelity"]["production"] == found["fidelity"]["baseline"]


def without_confirmations(messages):
    """Drops each question that got a yes and was followed by a change, and that yes."""
    asked = [n for n, (_, answer) in enumerate(pairwise(messages)) if n > 1 and is_yes(answer)]
    dropped = {n + k for n in asked if any(map(writes, messages[n + 2 : n + 3])) for k in (0, 1)}
    return [message for n, message in enumerate(messages) if n not in dropped]


def test_a_skipped_confirmation_is_found_and_its_fix_accepted(shop, endpoint, runs):
    def asks_first(messages, reply):
        last = next(message for message in reversed(messages) if message["role"] == "user")
        is_due = RULE in messages[0]["content"] and writes(reply) and not is_yes(last)
        return is_due and desk.says("assistant", "Shall I go ahead?")

    rash = [run | {"traj": without_confirmations(run["traj"])} for run in runs]
    replaying(shop, endpoint, rash, asks_first)
    (shop.folder / "graders.py").write_text(GRADER)
    shop.rubric({"name": "confirms", "description": "It asks.", "python": "graders.py:confirmed"})
    endpoint.script["propose"] = lambda _: {"instruction": RULE}
    endpoint.script["diagnose"] = lambda request: {
        "quotation": request.fields["input"][:200].rpartition(" ")[0],
        "mistake": "When it changes a booking, the agent should ask first.",
        "cause": "model",
    }
    _, trial = shop.round()
    print(trial.verdict.model_dump_json(include={"gain", "turns", "fidelity"}))
    assert ([rule.text for rule in trial.candidate.rules], trial.verdict.status) == (
        [RULE],
        "accepted",
    )
