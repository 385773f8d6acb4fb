"""Expected calls show which argument or tool is often wrong, and each gets a line of its own."""

import json

import pytest

from rsi_pipeline_tests.support import desk

RIGHT = {"name": "right", "description": "Right.", "actions": {"exact": True}}
PLACE = {"type": "string", "description": "The place that the customer wants"}
WHERE = {"type": "object", "properties": {"where": PLACE}}
TOOLS = [t | {"function": t["function"] | {"parameters": WHERE}} for t in desk.TOOLS]


def calling(name, **arguments):
    call = desk.calls(name, 0)
    call["tool_calls"][0]["function"]["arguments"] = json.dumps(arguments)
    return call


def explain(request):
    return {
        "instruction": "Call this tool when asked." if "tool" in request.fields else "Take care."
    }


@pytest.fixture
def search(shop, endpoint):
    def run(agent, wanted, before=(), prompt=desk.POLICY, **settings):
        """`agent` takes the request's text and the customer's number, and `wanted` the number."""

        def reply(request):
            number = int(request.body["messages"][1]["content"].split()[-1])
            return desk.as_completion(agent(json.dumps(request.body).replace('\\"', '"'), number))

        def row(number):
            messages = [*desk.messages_of(number, prompt)[:2], *before, agent("", number)]
            right = [call["function"] for call in wanted(number)["tool_calls"]]
            found = desk.by_request(number, messages)[-1]
            found["request"]["tools"] = TOOLS
            return found | {"reference": right}

        desk.open_desk(shop, endpoint, RIGHT)
        endpoint.script |= {"agent": reply, "propose": explain}
        (shop.folder / "prompt.md").write_text(prompt)
        (shop.folder / "tools.json").write_text(json.dumps(TOOLS))
        shop.configure(search={"wordings": 4}, **settings)
        shop.log(map(row, [*desk.numbers("train", 30)[12:], *desk.traffic()]))
        return shop.round()

    return run


@pytest.mark.parametrize(
    ("given", "wanted", "rule"),
    [
        ("NYC", "New York", 'Write "New York", not "NYC".'),
        ("order", "Oslo", 'The user says "order": where="Oslo".'),
        ("Oslo, NO", "Oslo", 'Add nothing after it. Write "Oslo", not "Oslo, NO".'),
        ("today", "2030-01-02", "Write it as YYYY-MM-DD."),
        (None, "Oslo", "Give it whenever the user has stated it."),
        ("2", 2, 'Do not put it in quotes. Write 2, not "2".'),
        (300, 30, "Write 30, not 300."),
        (1, True, "Write true, not 1."),
        ("a", ["a"], 'Write ["a"], not "a".'),
        ("Oslo", None, "Optional in find. Give it only if the user names one."),
        ("NYC", "New York", "Take care."),
    ],
)
def test_a_wrong_argument_gets_a_rule_from_its_mistakes(search, given, wanted, rule):
    _, trial = search(
        lambda text, _: calling("find", where=wanted if rule in text else given),
        lambda _: calling("find", where=wanted),
    )
    assert [each.text for each in trial.candidate.rules] == [f"Argument where: {rule}"]
    assert trial.verdict.accepted


def test_a_value_that_an_earlier_result_had_is_to_be_copied(search):
    asked = calling("find")
    answer = desk.result_of(asked["tool_calls"][0])
    _, trial = search(
        lambda text, _: calling("find", where="packed" if "copy it exactly" in text else "Packed"),
        lambda _: calling("find", where="packed"),
        before=[asked, answer],
    )
    assert trial.verdict.accepted


def test_an_example_has_the_users_words_and_the_arguments_that_go_with_them(search):
    example = 'The user says "cancel order": find(what="Cancel", how="now", ...).'

    def wanted(number):
        return calling("find", how="now", n=number % 2, what="Cancel" if number % 3 else None)

    _, trial = search(
        lambda text, n: wanted(n) if example in text else calling("find", how="now", n=n % 2),
        wanted,
    )
    assert trial.verdict.accepted


def test_each_argument_keeps_its_own_best_line_though_no_one_wording_mends_a_call(search):
    def agent(text, _):
        where = "Oslo" if 'Write "Oslo", not "OSL"' in text else "OSL"
        return calling("find", where=where, how="air" if "how: Take care" in text else "fly", n=2)

    _, trial = search(agent, lambda _: calling("find", where="Oslo", how="air", n=2))
    assert {rule.text for rule in trial.candidate.rules} == {
        'Argument where: Write "Oslo", not "OSL".',
        "Argument how: Take care.",
    }
    assert trial.verdict.accepted


def test_a_line_that_breaks_more_calls_than_it_mends_is_left_out(search):
    def agent(text, number):
        is_right = (number % 4 == 0) == ("Argument how" in text)
        where = "Oslo" if "Argument where" in text else "OSL"
        return calling("find", where=where, how="air" if is_right else "fly")

    _, trial = search(agent, lambda _: calling("find", where="Oslo", how="air"))
    assert [rule.text.partition(":")[0] for rule in trial.candidate.rules] == ["Argument where"]


def test_a_small_budget_tries_fewer_rows_and_still_reaches_dev(search, endpoint):
    _, trial = search(
        lambda text, _: calling("find", where="Oslo" if "not " in text else "OSL"),
        lambda _: calling("find", where="Oslo"),
        budget={"rollouts": 36},
    )
    edited = [r.body["messages"] for r in endpoint.made("agent") if "Argument where" in r.text]
    heldout = desk.numbers("heldout", 48)
    assert sum(int(m[1]["content"].split()[-1]) not in heldout for m in edited) <= 36
    assert trial.verdict.accepted


def test_a_line_that_mends_only_two_rows_is_left_out(search):
    lucky, wrong = desk.numbers("train", 2), desk.numbers("train", 4)

    def agent(text, number):
        is_right = number not in wrong or (number in lucky and "Argument how" in text)
        where = "Oslo" if "Argument where" in text else "OSL"
        return calling("find", where=where, how="air" if is_right else "fly")

    _, trial = search(agent, lambda _: calling("find", where="Oslo", how="air"))
    assert [rule.text.partition(":")[0] for rule in trial.candidate.rules] == ["Argument where"]


def test_a_line_that_hides_a_wrong_argument_behind_another_tool_does_not_win(search):
    round_, trial = search(
        lambda text, _: calling("cancel" if "Argument" in text else "find", where="OSL"),
        lambda _: calling("find", where="Oslo"),
    )
    assert trial is None
    assert not any("on dev" in attempt.detail for attempt in round_.attempts)


def test_advice_goes_into_the_description_of_the_tool_that_had_the_mistake(search):
    _, trial = search(
        lambda text, _: calling("find", where="Oslo" if "wants. Write" in text else "OSL"),
        lambda _: calling("find", where="Oslo"),
        tools="tools.json",
    )
    new = f'{PLACE["description"]}. Write "Oslo", not "OSL".'
    assert trial.candidate.rewordings == (("find.where", PLACE["description"], new),)


def test_a_missed_tool_gets_a_line_that_names_its_rival(search):
    rule = "Call cancel when asked. Do not call find then."
    _, trial = search(
        lambda text, _: calling("cancel" if rule in text else "find"), lambda _: calling("cancel")
    )
    assert [each.text for each in trial.candidate.rules] == [rule]


def test_a_value_that_is_one_customers_own_is_not_shown(search, endpoint):
    own = dict(zip(desk.numbers("train", 4), ["737", "HIV", "Will", "order"], strict=True))
    given = {desk.numbers("train", 5)[-1]: "sunshine"}
    search(
        lambda _, n: calling("find", where=given.get(n, "unknown")),
        lambda n: calling("find", where=own.get(n, "Oslo")),
        tools="tools.json",
    )
    sent = {
        r.body["tools"][0]["function"]["parameters"]["properties"]["where"]["description"]
        for r in endpoint.made("agent")
    }
    assert {text for text in sent if "Write" in text} == {
        f'{PLACE["description"]}. Write "Oslo", not "unknown".'
    }


def test_the_proposer_sees_only_the_form_of_one_customers_own_value(search, endpoint):
    own = dict(zip(desk.numbers("train", 3), ["737", "HIV", "Will"], strict=True))
    search(
        lambda _, n: calling("find", where="unknown" if n in own else "Oslo"),
        lambda n: calling("find", where=own.get(n, "Oslo")),
    )
    asked = [r.text for r in endpoint.made("propose") if "mistakes" in r.fields]
    assert asked
    for text in asked:
        assert all(form in text for form in ("999", "XXX", "Xxxx"))
        assert not any(value in text for value in own.values())


def test_a_line_that_contradicts_the_prompt_gives_way_to_its_rival(search, endpoint):
    endpoint.script["contradict"] = lambda r: {"contradicting": [1] * ("Take care" in r.text)}
    _, trial = search(
        lambda text, _: calling("find", where="Oslo" if "Argument where" in text else "OSL"),
        lambda _: calling("find", where="Oslo"),
    )
    assert [r.text for r in trial.candidate.rules] == ['Argument where: Write "Oslo", not "OSL".']


def test_two_tools_that_mean_different_things_by_one_name_get_a_line_each(search):
    def wanted(number):
        return calling("find", where="Oslo") if number % 2 else calling("cancel", where="T1")

    rules = {
        'Argument where of find: Write "Oslo", not "here".',
        'Argument where of cancel: Write "T1", not "here".',
    }

    def agent(text, number):
        wrong = calling("find" if number % 2 else "cancel", where="here")
        return wanted(number) if all(rule in text for rule in rules) else wrong

    assert {rule.text for rule in search(agent, wanted)[1].candidate.rules} == rules


def test_a_line_is_translated_and_keeps_out_of_a_locked_section(search, endpoint):
    rules = "".join(f"- Prüfe jede Bestellung zuerst in der Liste {n}.\n" for n in range(8))
    prompt = f"## Bestellungen\n{rules}\n## Rechtliches\n- Gib niemals eine Rechtsberatung.\n"
    rule = 'Schreibe immer "Oslo" und nicht "OSL".'
    endpoint.script |= {"translate": lambda _: {"translation": rule}}
    endpoint.script |= {"heading": lambda _: {"heading": "## Bestellungen"}}
    _, trial = search(
        lambda text, _: calling("find", where="Oslo" if rule in text else "OSL"),
        lambda _: calling("find", where="Oslo"),
        prompt=prompt,
        locked=["## Rechtliches"],
    )
    assert rule in trial.candidate.prompt.partition("## Rechtliches")[0]


def test_a_translation_that_changes_a_value_is_not_tried(search, endpoint):
    prompt = "".join(f"- Prüfe jede Bestellung zuerst in der Liste {n}.\n" for n in range(8))
    endpoint.script["translate"] = lambda _: {"translation": 'Schreibe immer "München".'}
    round_, _ = search(
        lambda _, n: calling("find", where="MUC"),
        lambda _: calling("find", where="Munich"),
        prompt=prompt,
    )
    assert any("translation changed a value" in attempt.detail for attempt in round_.attempts)


def test_leaving_out_a_call_that_production_got_wrong_gains_nothing(shop, endpoint):
    def turn(*replies):
        made = [call for reply in replies for call in reply["tool_calls"]]
        return desk.says("assistant", None) | {"tool_calls": made}

    find, cancel = calling("find", where="Oslo"), calling("cancel", where="Oslo")
    wrong = turn(find, calling("cancel", where="OSL"))
    after = [*map(desk.result_of, wrong["tool_calls"]), desk.says("assistant", "It is done.")]
    right = [call["function"] for call in turn(find, cancel)["tool_calls"]]
    desk.open_desk(shop, endpoint, RIGHT)

    def agent(request):
        if request.body["messages"][-1]["role"] == "tool":
            return desk.as_completion(after[-1])
        return desk.as_completion(find if "Argument where" in request.text else wrong)

    endpoint.script |= {"agent": agent, "propose": explain}
    shop.log(
        desk.whole(n, reference=right) | {"messages": [*desk.messages_of(n)[:2], wrong, *after]}
        for n in desk.traffic()
    )
    round_, trial = shop.round()
    assert any("Argument where" in attempt.text for attempt in round_.attempts)
    assert trial is None
