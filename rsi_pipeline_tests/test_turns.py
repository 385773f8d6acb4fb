"""An agent that converses and calls tools is judged and rerun turn by turn, with no runner."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from rsi_pipeline.core.logged_prompts import patched
from rsi_pipeline.core.turns import Turns
from rsi_pipeline.loop.validate.gate import Evidence
from rsi_pipeline.loop.validate.heldout import turns_for
from rsi_pipeline.runners.rollout import Ran, roll_out
from rsi_pipeline_tests.support import desk
from rsi_pipeline_tests.support.chats import read
from rsi_pipeline_tests.support.desk import BYE, POLICY, RULE, calls, open_desk, says
from rsi_pipeline_tests.test_drafting import CRITERION

FIXED = f"{POLICY}\n- {RULE}\n"
LOGS = {"whole": lambda number: [desk.whole(number)], "by request": desk.by_request}


def log(shop, rows=LOGS["whole"], heldout=48):
    shop.log(row for number in desk.traffic(heldout) for row in rows(number))


def behaves(endpoint, reply):
    """Under an edited prompt, `reply` may answer in the agent's place."""

    def agent(request):
        messages = request.body["messages"]
        usual = desk.reply_to(messages)
        is_edited = messages[0]["content"].strip() != POLICY.strip()
        return desk.as_completion((is_edited and reply(messages, usual)) or usual)

    endpoint.script["agent"] = agent


@pytest.mark.slow
@pytest.mark.litellm
def test_a_chat_log_becomes_a_verdict_with_no_code_written(endpoint, rsi):
    endpoint.script |= desk.SCRIPT
    drafted = {f"{key}_{n}": text for key, text in CRITERION.items() for n in (1, 2, 3)}
    endpoint.script["draft"] = lambda _: drafted

    def checklist(request):
        answer = "yes" if desk.grade(request)["level"] == 3 else "no"
        keys = request.body["response_format"]["json_schema"]["schema"]["properties"]
        answers = desk.grade(request) | {"evidence_1": [], "answer_1": answer, "answer_2": "yes"}
        return {key: answers[key] for key in keys}

    endpoint.script["grade"] = checklist
    logged = f"{POLICY}Complaints go to help@shop.example.com.\nThe customer is number "
    rows = (desk.whole(n, messages=desk.messages_of(n, f"{logged}{n}.")) for n in desk.traffic(60))
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    made = rsi(
        "init", "desk", "--from", "log.jsonl", "--model", "judge", "--api-base", endpoint.url
    )
    assert not made.error
    rubric = yaml.safe_load(Path("desk/rubric.yaml").read_text())["dimensions"]
    assert [each["name"] for each in rubric if each.get("policy")] == ["policy", "progress"]
    assert "Cancels an order." in endpoint.made("draft")[0].text
    assert json.loads(Path("desk/tools.json").read_text()) == desk.TOOLS
    Path("desk/rubric.yaml").write_text(yaml.safe_dump({"dimensions": rubric[:1]}))
    checked = rsi("check", "desk", "--json").json
    assert (checked["models"]["agent"], checked["warnings"]) == ("agent", [])
    printed = rsi("run", "desk").out
    assert ("Accepted." in printed, "- policy:" in printed) == (True, False)
    assert "say nothing of how whole conversations end" in " ".join(printed.split())


@pytest.mark.parametrize("name", LOGS)
def test_a_round_mends_the_turn_that_went_wrong(shop, endpoint, name):
    open_desk(shop, endpoint)
    log(shop, LOGS[name])
    _, trial = shop.round()
    verdict = trial.verdict
    assert (verdict.status, trial.candidate.prompt) == ("accepted", FIXED)
    assert verdict.fidelity.production == verdict.fidelity.baseline < 0.95
    assert verdict.turns > len({pair.subject for pair in trial.pairs}) >= verdict.pairs_used
    assert {case.turn for case in trial.candidate.mended} == {2} == {e.turn for e in trial.examples}
    assert all(
        "cancel(" in str(f["output"]) for f in endpoint.made("propose")[0].fields["failures"]
    )
    assert not any(RULE in request.text for request in endpoint.made("grade"))
    assert {r.fields["policy"]["prompt"].strip() for r in endpoint.made("grade")} == {
        POLICY.strip()
    }


@pytest.mark.litellm
@pytest.mark.parametrize("model", ["agent", "gpt-5.4"])
def test_a_turn_is_sent_as_it_was_logged_with_only_the_change(shop, endpoint, tmp_path, model):
    open_desk(shop, endpoint)
    shop.configure(models={"agent": {"name": model, "api_base": endpoint.url}})
    messages = desk.messages_of(1, f"{POLICY}The customer is in Oslo.")
    rows = desk.by_request(1, messages)
    for row in rows:
        row["request"] |= {"max_completion_tokens": 70, "reasoning_effort": "low", "model": model}
        del row["request"]["temperature"]
    traces, _ = read(tmp_path, *rows)
    with shop.session() as session:
        for turn in (turn for trace in traces for turn in Turns(trace)):
            roll_out(session.program.runner, POLICY.replace("first", "at once"), turn)
    messages[0]["content"] = messages[0]["content"].replace("first", "at once")
    for message in messages:
        if message["content"] is None:  # litellm leaves a null out
            del message["content"]
    assert [request.body for request in endpoint.requests] == [row["request"] for row in rows]


@pytest.mark.parametrize(
    ("logged", "old", "new", "sent"),
    [
        ("A\nHi Ada\nB", "A\nHi {name}\nB", "A\nHi {name}\nB\n- C", "A\nHi Ada\nB\n- C"),
        ("A\nextra\nB\n", "A\nB", "A", "A\nextra\n"),
        ("A\nHi Ada", "A\nHi {name}", "A\nC\nHi {name}", "A\nC\nHi Ada"),
        ("A\nHi Ada", "A\nHi {name}", "A\nBye {name}", None),
        ("A\nZ", "A\n{% if x %}\nB\n{% endif %}\nZ", "A\n{% if x %}\nB\nC\n{% endif %}\nZ", None),
        ("A", "A", "A\nUse {date}.", None),
    ],
)
def test_only_the_changed_lines_of_a_logged_prompt_change(logged, old, new, sent):
    assert patched(logged, old, new) == sent


def test_a_log_without_schemas_offers_every_known_tool_in_every_turn(shop, endpoint):
    open_desk(shop, endpoint)
    shop.log(desk.whole(n, tools=None) for n in range(6))
    shop.observe()
    with shop.session() as session:
        asks_where = session.store.traces.by_id(["c3"])["c3"]
        roll_out(session.program.runner, POLICY, Turns(asks_where).cut(3))
    offered = [tool["function"] for tool in endpoint.made("agent")[0].body["tools"]]
    assert offered == [{"name": name, "parameters": desk.ORDER} for name in ("cancel", "find")]


def test_a_request_that_offers_a_hosted_tool_is_never_sent(shop, endpoint):
    open_desk(shop, endpoint)
    log(shop, lambda number: [desk.whole(number, tools=[*desk.TOOLS, {"type": "mcp"}])])
    round_, trial = shop.round()
    assert (trial, endpoint.made("agent"), "provider runs" in round_.reason) == (None, [], True)


def test_a_turn_is_judged_on_what_the_agent_could_know_then(shop, endpoint, tmp_path):
    open_desk(shop, endpoint)
    (trace,), _ = read(tmp_path, desk.whole(1))
    with shop.session() as session:
        session.judge.score_all(Turns(trace).cut(2))
    (asked,) = endpoint.made("grade")
    assert asked.fields["output"] == {"calls": ['cancel({"order": 1})']}
    assert ("packed" in asked.text, "cancelled" in asked.text, BYE in asked.text) == (
        True,
        False,
        False,
    )


FORBIDS = {"name": "asks", "description": "Never.", "calls": {"forbidden": ["cancel"]}}


@pytest.mark.parametrize("dimension", [desk.JUDGED, desk.CODED, FORBIDS])
def test_l1_and_l2_name_the_turn_that_first_went_wrong(shop, endpoint, dimension):
    open_desk(shop, endpoint, dimension)
    shop.log(desk.whole(n) for n in desk.numbers("train", 6))
    shop.observe()
    with shop.session() as session:
        findings, ids = session.store.findings, list(session.store.traces.ids())
        assert {(s.low, s.turn) for s in findings.scores_of(ids)} == {(True, 2), (False, None)}
        assert {diagnosis.turn for diagnosis in findings.diagnoses_of(ids)} == {2}


def test_harm_to_good_turns_outweighs_the_fix(shop, endpoint, ask):
    open_desk(shop, endpoint)
    log(shop)
    behaves(endpoint, lambda messages, _: messages[-1]["content"] == BYE and calls("cancel", 0))
    code, found = ask(FIXED)
    assert (code in (3, 4), found["verdict"]["gain"]["mean"] < 0) == (True, True)


def test_the_gain_goes_by_the_worst_turns_and_harm_by_all():
    def verdict(*kinds):
        evidence = Evidence({"a"}, 32, 0.05, ["a"])
        for subject, (old, new) in enumerate(kinds * (40 // len(kinds))):
            runs = (({"a": int(n >= old)}, {"a": int(n >= new)}) for n in range(12))
            evidence.add(subject, *runs, turns=range(1, 13))
        return evidence.verdict(["a"])

    mended = verdict((1, 0), (0, 0))
    assert (mended.accepted, round(mended.gain.mean * 6, 6)) == (True, 1)
    assert round(mended.dimensions["a"].mean * 24, 6) == 1
    assert not verdict((1, 0), (1, 0), (1, 0), (3, 6)).accepted


@pytest.mark.parametrize(("wrong", "turns"), [(0, 16), (7, 8), (24, 3)])
def test_fewer_turns_are_drawn_where_many_fail(wrong, turns):
    pilot = [SimpleNamespace(baseline={"a": int(n >= wrong)}) for n in range(31)]
    trial = SimpleNamespace(pilot=pilot, pairs=[], candidate=SimpleNamespace(aim=["a"]))
    assert (turns_for(trial, 99), turns_for(trial, 2)) == (turns, 2)


def test_the_gate_draws_turns_from_all_of_a_subjects_messages(shop, endpoint):
    open_desk(shop, endpoint, desk.CODED)
    log(shop, desk.by_request)
    _, trial = shop.round()
    assert {len(pair.runs) for pair in trial.pairs} == {3, 4}
    assert (trial.verdict.accepted, trial.verdict.pairs_used) == (True, 32)


def test_an_edit_cannot_keep_the_rules_by_never_acting(shop, endpoint, ask):
    open_desk(shop, endpoint, FORBIDS)
    log(shop)
    assert ask(FIXED)[0] == 0
    behaves(endpoint, lambda *_: says("assistant", "I cannot help."))
    code, found = ask(f"{POLICY}\nDo nothing.")
    assert (code, "leaves out a call, such as `find`" in found["verdict"]["reason"]) == (
        4,
        True,
    )


def test_an_edit_cannot_pass_a_check_on_words_by_calling_a_tool(shop, endpoint, ask):
    open_desk(
        shop,
        endpoint,
        {"name": "brief", "description": "Brief.", "check": {"kind": "max_words", "value": 2}},
    )
    log(shop)
    behaves(endpoint, lambda _, usual: "It is" in str(usual["content"]) and calls("find", 0))
    code, found = ask(f"{POLICY}\nLook again.")
    assert (code != 0, found["verdict"]["gain"]["mean"]) == (True, 0)


def test_the_verdict_waits_for_reruns_that_score_like_production(shop, endpoint, ask):
    open_desk(shop, endpoint)
    log(shop)
    endpoint.script["agent"] = lambda r: desk.as_completion(
        says("assistant", "Well.") if RULE in r.text else calls("cancel", 0)
    )
    code, found = ask(FIXED)
    assert (code, "are not your agent" in found["verdict"]["reason"]) == (4, True)


def test_an_invariant_that_no_turn_can_show_stops_the_test(shop, endpoint, ask):
    frugal = {"name": "frugal", "description": "Few.", "limits": {"turns": 9}, "invariant": True}
    open_desk(shop, endpoint, desk.JUDGED, frugal)
    log(shop)
    code, found = ask(FIXED)
    assert (code, "frugal cannot be checked" in found["verdict"]["reason"]) == (4, True)


def levels(shop, tmp_path, grader, replies, **row):
    """The level of each reply in each turn of a cancellation."""
    shop.rubric({"name": "own", "description": "Right."} | grader)
    (trace,), _ = read(tmp_path, desk.whole(1, **row))
    with shop.session() as session:
        return [
            [session.judge.score_all(reply.on(turn))[0].level for reply in replies]
            for turn in Turns(trace)
        ]


def calling(name, **arguments):
    return Ran(steps=[{"kind": "tool", "name": name, "arguments": arguments}])


def test_an_expected_action_may_wait_until_it_is_due_and_is_taken_once(shop, tmp_path):
    replies = [calling("cancel", order=1), calling("cancel", order=2), Ran(output="Wait.")]
    reference = [{"name": "cancel", "arguments": {"order": 1}}]
    found = levels(shop, tmp_path, {"actions": {"tools": ["cancel"]}}, replies, reference=reference)
    assert found == [[3, 1, 3], [3, 1, 1], [1, 1, 3], [1, 1, 3]]


def test_a_rule_on_order_sees_earlier_turns_and_blames_only_this_one(shop, tmp_path):
    rules = {"calls": {"order": [{"first": "find", "then": "cancel", "same": "order"}]}}
    found = levels(shop, tmp_path, rules, [calling("cancel", order=1), calling("cancel", order=2)])
    assert found == [[1, 1], [3, 1], [3, 1], [3, 1]]


def test_a_python_grader_does_not_blame_a_turn_for_an_earlier_fault(shop, endpoint, tmp_path):
    open_desk(shop, endpoint)
    replies = [Ran(output="Goodbye."), calling("cancel", order=2)]
    assert levels(shop, tmp_path, desk.CODED, replies)[-1] == [3, 1]


def test_calls_are_compared_argument_by_argument(shop, tmp_path):
    grader = {"actions": {"exact": True, "by_argument": True, "tools": ["cancel"]}}
    shop.rubric({"name": "own", "description": "Right."} | grader)
    (trace,), _ = read(
        tmp_path, desk.whole(1, reference=[{"name": "cancel", "args": {"order": 1}}])
    )
    with shop.session() as session:
        (score,) = session.judge.score_all(
            calling("cancel", order=1, why="x", when="").on(Turns(trace).cut(2))
        )
    assert (score.level, score.note.partition(". ")[2]) == (2, "why is x, and should be left out.")


@pytest.mark.parametrize(("names", "level"), [("find cancel", 2), ("cancel find", 1)])
def test_calls_out_of_order_get_no_share_for_their_arguments(shop, tmp_path, names, level):
    grader = {"actions": {"in_order": True, "by_argument": True}}
    shop.rubric({"name": "own", "description": "Right."} | grader)
    first, second = names.split()
    wanted = [{"name": first, "args": {"order": 1}}, {"name": second, "args": {"order": 2}}]
    (trace,), _ = read(tmp_path, desk.whole(1, reference=wanted))
    with shop.session() as session:
        assert session.judge.score_all(trace)[0].level == level


def test_the_user_can_say_that_the_recorded_calls_are_right(shop, endpoint, rsi):
    open_desk(shop, endpoint, {"name": "same", "description": "As recorded.", "actions": {}})
    shop.configure(fields={"reference": "messages.*.tool_calls.*.function"})
    shop.log([desk.whole(1)])
    assert "production's own calls" in str(rsi("check", shop.folder, "--json").json["warnings"])
    shop.observe()
    with shop.session() as session:
        turn = Turns(session.store.traces.by_id(["c1"])["c1"]).cut(1)
        sides = [turn, calling("find", order=2).on(turn)]
        assert [session.judge.score_all(side)[0].level for side in sides] == [3, 1]


@pytest.mark.parametrize("limit", ["set", "refused"])
def test_a_long_conversation_is_judged_in_parts_and_none_is_dropped(
    shop, endpoint, tmp_path, limit
):
    open_desk(shop, endpoint)
    talk = [
        says(role, f"<{role} {n}> {'la ' * 130}")
        for n in range(60)
        for role in ("user", "assistant")
    ]
    fault = calls("cancel", 1)
    talk[61:61] = [fault, desk.result_of(fault["tool_calls"][0])]
    (trace,), _ = read(tmp_path, desk.whole(1, messages=[says("system", POLICY), *talk]))
    too_long = (
        400,
        {"error": {"message": "maximum context length", "code": "context_length_exceeded"}},
    )
    if limit == "set":
        shop.configure(judge={"max_characters": 12_000})
    endpoint.script["grade"] = lambda r: too_long if len(r.text) > 16_000 else desk.grade(r)
    with shop.session() as session:
        (score,) = session.judge.score_all(trace)
    read_whole = [r.fields["steps"] for r in endpoint.made("grade") if len(r.text) <= 16_000]
    own = "\n".join(
        line for steps in read_whole for line in steps if not line.startswith("earlier")
    )
    assert (score.level, score.turn) == (1, 31)
    assert all(own.count(m["content"]) == 1 for m in talk[1:] if m["content"])
