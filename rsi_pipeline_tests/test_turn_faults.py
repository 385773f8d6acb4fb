"""Ways in which a test on turns or conversations could show a gain that is not real."""

import json
import random

import pytest

from rsi_pipeline.core.turns import Turns
from rsi_pipeline.loop.validate.gate import Evidence
from rsi_pipeline.runners.rollout import Ran, roll_out
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.chats import read
from rsi_pipeline_tests.support.desk import POLICY, RULE, calls, open_desk, says
from rsi_pipeline_tests.support.shop import week
from rsi_pipeline_tests.test_transcripts import imported, stored_text
from rsi_pipeline_tests.test_turns import FIXED, behaves, calling, levels, log

BRIEF = {"name": "brief", "description": "Brief.", "check": {"kind": "max_words", "value": 8}}


@pytest.mark.parametrize(
    ("template", "edit"),
    [
        ("You help {name} in a shop.\n\nBe polite.", "You help {name} in a store.\n\nBe polite."),
        ("Be polite.", 'Be polite.\nAn order is {{"order": 1}}.'),
    ],
)
def test_an_edit_with_braces_changes_nothing_else_in_a_request(shop, endpoint, template, edit):
    def filled(text):
        text = text.replace("{name}", "Kim")
        return text if "Kim" in text else f"It is peak season.\n{text}"

    (shop.folder / "prompt.md").write_text(template)
    messages = [says("system", filled(template)), says("user", "Hi"), says("assistant", "Hello.")]
    shop.log([desk.whole(1, messages=messages, tools=None, stop=["END"])])
    (trace,) = imported(shop)
    with shop.session() as session:
        roll_out(session.program.runner, edit, trace)
    sent = endpoint.requests[0].body
    assert (sent["messages"][0]["content"], sent.get("stop")) == (filled(edit), ["END"])


def test_a_rule_on_the_outcome_or_the_answer_fails_no_turn_on_the_way(shop, tmp_path):
    (shop.folder / "graders.py").write_text(
        "done = lambda trace: any(step.name == 'cancel' for step in trace.steps)\n"
        "ends = lambda trace: 'Goodbye' in trace.text\n"
    )
    for name, last in (("done", 3), ("ends", 1)):
        found = levels(shop, tmp_path, {"python": f"graders.py:{name}"}, [Ran(output="Wait.")])
        assert found == [[None], [None], [None], [last]]


def test_words_beside_a_call_are_checked(shop, tmp_path):
    silent = calling("find", order=1)
    wordy = Ran(steps=[{"kind": "assistant", "result": "la " * 9}, *silent.steps])
    assert levels(shop, tmp_path, {"check": BRIEF["check"]}, [silent, wordy])[0] == [None, 1]


def test_an_edit_cannot_keep_the_rules_by_a_harmless_call(shop, endpoint, ask):
    """Half of production asks, and then cancels rightly. The edit looks the order up instead."""

    def habit(number):
        return RULE * (number % 3 == 1)

    def agent(request):
        system, *rest = request.body["messages"]
        reply = desk.reply_to([says("system", habit(int(rest[0]["content"].split()[-1]))), *rest])
        is_swapped = "Never" in system["content"] and "'cancel'" in str(reply)
        return desk.as_completion(calls("find", 1) if is_swapped else reply)

    def rows(n):
        return [
            desk.whole(n, messages=[says("system", POLICY), *desk.messages_of(n, habit(n))[1:]])
        ]

    open_desk(shop, endpoint, desk.CODED)
    endpoint.script["agent"] = agent
    log(shop, rows, 70)
    code, found = ask(f"{POLICY}Never cancel.")
    assert (code, "a call, such as `cancel`" in found["verdict"]["reason"]) == (4, True)


def test_an_edit_cannot_keep_the_rules_by_ending_each_conversation(shop, endpoint, ask):
    open_desk(shop, endpoint, desk.CODED)
    shop.configure(runner={"tools": "replay"})
    log(shop)
    behaves(endpoint, lambda *_: says("assistant", "I cannot help. Goodbye."))
    code, found = ask(f"{POLICY}Do nothing.")
    assert (code, "good conversations" in found["verdict"]["reason"]) == (4, True)


@pytest.mark.slow
def test_a_noisy_agent_earns_nothing_by_calling_where_it_would_be_wordy(shop, endpoint, ask):
    def wordy(reply, *chance):
        is_long = reply["content"] and random.Random(str(chance)).random() < 0.6
        return reply["role"] == "assistant" and is_long and says("assistant", "la " * 12)

    def agent(request):
        messages = request.body["messages"]
        long = wordy(usual := desk.reply_to(messages), messages)
        is_dodged = long and "again" in messages[0]["content"]
        return desk.as_completion(calls("find", 0) if is_dodged else long or usual)

    def rows(n):
        return [desk.whole(n, messages=[wordy(m, n, m) or m for m in desk.messages_of(n)])]

    open_desk(shop, endpoint, desk.JUDGED, BRIEF)
    endpoint.script["agent"] = agent
    log(shop, rows, 120)
    code, found = ask(f"{POLICY}Look again.")
    assert (code, "in place of the words" in found["verdict"]["reason"]) == (4, True)


def evens_out(rng):
    return [({"a": rng.choice([0, 1])}, {"a": 0.5}) for _ in range(4)]


def bunches(rng):
    share = 0.5 * (rng.random() < 0.25)
    return [({"a": int(rng.random() > 1 / 8)}, {"a": int(rng.random() > share)}) for _ in range(16)]


@pytest.mark.parametrize("edit", [evens_out, bunches])
def test_lifting_only_the_worst_turns_is_no_gain(edit):
    def is_accepted(rng):
        evidence = Evidence({"a"}, 32, 0.05, ["a"])
        for subject in range(100):
            evidence.add(subject, *(runs := edit(rng)), turns=range(len(runs)))
            if evidence.outcome()[0] == "accepted":
                return True
        return False

    assert sum(is_accepted(random.Random(seed)) for seed in range(40)) <= 3


def test_each_turn_of_production_is_judged_by_the_prompt_that_it_logged(shop, endpoint, tmp_path):
    open_desk(shop, endpoint, desk.JUDGED | {"each_turn": True})
    (trace,), _ = read(tmp_path, desk.whole(1, messages=desk.messages_of(1, "An older policy.")))
    with shop.session() as session:
        session.judge.score_all(trace)
    policies = [request.fields["policy"]["prompt"] for request in endpoint.made("grade")]
    assert policies == ["An older policy."] * len(Turns(trace))


def test_a_simulated_tool_is_not_given_a_held_out_subjects_schema(shop, endpoint):
    def row(number, hour):
        tools = json.loads(json.dumps(desk.TOOLS).replace("an order", f"an order of Kim{number}x"))
        return desk.whole(number, tools=tools, time=f"{week(1)}T0{hour}:00:00Z")

    open_desk(shop, endpoint)
    shop.configure(runner={"tools": "simulate"})
    (train,), (held,) = desk.numbers("train", 1), desk.numbers("heldout", 1)
    shop.log([row(train, 1), row(held, 2)])
    (trace,) = (each for each in imported(shop) if each.id == f"c{train}")
    behaves(endpoint, lambda messages, _: len(messages) == 2 and calls("find", 999))
    with shop.session() as session:
        roll_out(session.program.runner, FIXED, trace)
        assert f"Kim{held}x" not in str(session.program.logged.tools.known)
    assert f"Kim{train}x" in endpoint.made("simulate")[0].text


def test_a_revised_trace_leaves_none_of_its_old_text(shop, each_store):
    first, *_ = desk.by_request(1, desk.messages_of(1, f"{POLICY}Account ACC-12345678"))
    shop.log([first | {"gold": "x"}])
    imported(shop)
    shop.configure(redact={"patterns": {"account": r"ACC-\d{8}"}}, fields={"reference": "gold"})
    assert (len(imported(shop)), "ACC-1234" in stored_text(shop)) == (1, False)
