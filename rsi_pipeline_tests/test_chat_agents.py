"""An agent that converses, under a prompt that its code fills in for each customer."""

import pytest

from rsi_pipeline.core.placeholders import values_in
from rsi_pipeline.core.records import Trace
from rsi_pipeline.onboarding.draft_prompt import find_prompt
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.chats import SHOP, TEMPLATE, call, read
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import JUDGED, numbers, row

TITLE = "Erfinde eine kurze Überschrift."
CALL = {"id": "c1", "function": {"name": "order", "arguments": '{"number": 7}'}}
FIRST_TURN = [
    {"role": "user", "content": "Where is order 7?"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Shipped; it cost 41.50"},
    {"role": "assistant", "content": "It is on its way."},
]


def customers(shop, endpoint, prompt):
    """The agent errs without its line on the customer, and an edit makes up for that."""

    def agent(request):
        is_told = "is number" in request.text or RULES["refund"] in request.text
        return script.agent(request) if is_told else {"queue": "general"}

    endpoint.script["agent"] = agent
    (shop.folder / "prompt.md").write_text(prompt)
    for place, n in enumerate(numbers("train", "dev")[:60] + numbers("heldout")[:48]):
        plain = row(n, "refund" if place % 2 else "password")
        logged = TEMPLATE.format(customer=f"The customer is number {n}.")
        shop.log([plain | {"input": f"Message: {plain['input']['message']}", "prompt": logged}])


@pytest.mark.parametrize("last", ["Be brief.", "Be short."])
def test_a_prompt_that_lacks_the_customers_line_gets_no_verdict(shop, endpoint, last):
    customers(shop, endpoint, TEMPLATE.replace("{customer}\nBe brief.", last))
    round_, trial = shop.round()
    assert (trial, "Put a placeholder" in round_.reason) == (None, True)


def test_a_template_is_filled_from_each_logged_prompt(shop, endpoint):
    customers(shop, endpoint, TEMPLATE)
    verdict = shop.round()[1].verdict
    assert verdict.accepted
    assert verdict.fidelity.production == verdict.fidelity.baseline > 0.3
    assert {r.body["messages"][0]["role"] for r in endpoint.made("agent")} == {"system"}


@pytest.mark.parametrize(
    ("template", "logged", "values"),
    [
        ("Hi {a}. Plan: {{ b }}.\n", "Hi Ada. Plan: 1.5.", {}),  # format's escapes, not Jinja's
        ("Hi {{ a }}. Plan: {{ b }}.\n", "Hi Ada. Plan: 1.5.", {"a": "Ada", "b": "1.5"}),
        ('Hi {a}. Say {{"b": 1}}', 'Hi A\nB. Say {"b": 1}', {"a": "A\nB"}),
        ("Hi ${a}, ${b}", "Hi Ada, $5", {"a": "Ada", "b": "$5"}),
        ("Hi {a}.\n\n- A new rule.", "Hi Ada.", {"a": "Ada"}),
        ("Hi {a}, {a}.", "Hi Ada, Bo.", {}),
        ("Hi {a}.", "Hi {a}.", {}),
        ("Hi {a}. Write {b}.", "Hi Ada. Write {b}.", {"a": "Ada", "b": "{b}"}),
        ("Hi {a}. Bye.", "Hi Ada. Ciao.", {}),
    ],
)
def test_values_are_taken_only_from_a_prompt_that_the_template_gives(template, logged, values):
    assert values_in(template, logged) == values


def test_the_judge_sees_what_the_agent_knew_and_never_the_edit(shop, endpoint):
    (shop.folder / "prompt.md").write_text(TEMPLATE)
    shop.rubric(JUDGED)
    endpoint.script["grade"] = lambda _: {"note": "Seen.", "level": 3}
    logged = TEMPLATE.format(customer="Her plan is gold.")
    shop.log([call("a", "What did it cost?", "41.50.", logged, FIRST_TURN)])
    shop.observe()
    with shop.session() as session:
        asked = session.store.traces.by_id(["a"])["a"]
        session.judge.values(asked, roll_out(lambda *_: "Much.", TEMPLATE + "- A rule.", asked))
    first, rerun = (request.fields["steps"] for request in endpoint.made("grade"))
    assert first == rerun
    assert 'earlier, tool order({"number": 7}) -> Shipped; it cost 41.50' in first
    assert first[-1] == "in its prompt for this run: Her plan is gold."


def test_a_follow_up_is_rerun_with_the_earlier_calls_and_the_prompts_values(shop, tmp_path):
    (shop.folder / "prompt.md").write_text(TEMPLATE)
    (shop.folder / "agent.py").write_text(
        "import rsi_pipeline\n"
        "@rsi_pipeline.tool\n"
        "def order(number): raise SystemExit\n"
        "def run(input, prompt, history, messages, values):\n"
        "    roles = [[m['role'] for m in ms] for ms in (history, messages)]\n"
        "    return [messages[2]['content'], values, *roles]\n"
    )
    shop.configure(runner={"python": "agent.py:run", "tools": "replay"})
    logged = TEMPLATE.format(customer="Her plan is gold.")
    (asked,), _ = read(tmp_path, call("a", "What did it cost?", "41.50.", logged, FIRST_TURN))
    with shop.session() as session:
        assert roll_out(session.program.runner, TEMPLATE, asked).output == [
            "Shipped; it cost 41.50",
            {"customer": "Her plan is gold."},
            ["user", "assistant"],
            [message["role"] for message in FIRST_TURN],
        ]


def test_a_picture_that_the_judge_cannot_see_leaves_the_trace_unscored(shop, endpoint, tmp_path):
    parts = [
        {"type": "text", "text": "And this?"},
        {"type": "image_url", "image_url": {"url": "x"}},
    ]
    (asked,), _ = read(tmp_path, call("a", parts, "A cat."))
    shop.rubric(JUDGED)
    with shop.session() as session:
        (score,), can_rerun = session.judge.score_all(asked), session.program.can_rerun(asked)
    assert (score.level, "image" in score.note, can_rerun) == (None, True, False)


@pytest.mark.parametrize("order", [1, -1])
def test_a_title_in_another_language_is_no_run(tmp_path, order):
    asked, said = "Wo bleibt mein Paket?", "Es ist unterwegs und kommt morgen bei Ihnen an."
    rows = [call("a", asked, said), call("b", f"Kunde: {asked}", "Paketstatus", TITLE)]
    rows += [call("c", asked, "Morgen.", SHOP.removesuffix(" und Erstattungen."))]
    traces, (aside,) = read(tmp_path, *rows[::order])
    assert ({trace.id for trace in traces}, "side call" in aside.cause) == ({"a", "c"}, True)


@pytest.mark.parametrize("order", [1, -1])
def test_a_failed_try_is_a_failed_run_only_if_no_retry_was_answered(tmp_path, order):
    rows = [call("a", "Hi", None), call("b", "Hi", None), call("c", "Hi", "Hello.", second=2)]
    rows += [call("late", "Yo", None), call("d", "Yo", "Hello.", second=300)]
    rows += [call("other", "Hey", None, user="Ada"), call("e", "Hey", "Hello.", user="Bo")]
    traces, _ = read(tmp_path, *rows[::order])
    assert [trace.id for trace in traces][::order] == ["c", "late", "d", "other", "e"]


def test_init_takes_neither_a_customers_prompt_nor_a_side_calls():
    prompts = [f"{SHOP}\nName: Kunde {n // 6}\n\nPlan {n // 6}\n\nSei kurz." for n in range(60)]
    traces = [
        Trace(id=str(n), subject=str(n), input="?", prompt=prompt)
        for n, prompt in enumerate([*prompts, TITLE])
    ]
    assert find_prompt(traces, str)[0] == f"{SHOP}\n{{part_1}}\n\nSei kurz."
