"""What is tested is what the model gets in production."""

import pytest

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline.core.edits import edited
from rsi_pipeline.core.prompts import with_rule
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.optimize.guards import Guards, UserData
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.runners.template import render
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import row, trace, week

JINJA = "Choose the queue.\n\n{% if vip %}\nBe quick.\n\nGreet {{ name }}.\n{% endif %}\n\n"
JINJA += "Message: {{ message | trim }}\n"
ASKED = trace(input={"message": "Hi", "vip": False, "note": None, "price": 2, "tags": ["a", "b"]})


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("Route it.", "\n\n{% if vip %}\nBe quick.\n\nGreet {{ name }}.\n{% endif %}\n"),
        ("Route it.", "\n\n{{#if vip}}\nBe quick.\n\nGreet {{name}}.\n{{/if}}\n"),
        ("Route it.", "\n\n{{ if .Vip }}\nBe quick.\n\nGreet {{ .Name }}.\n{{ end }}\n"),
        ("Route it.", "\n\n{# Old:\n\n{{ name }} #}\n"),
        ("{% for x in xs %}\nOne.\n\n{{ x }}\n{% endfor %}", "\n"),
        ("{% if vip %}Be quick.{% endif %}\nRoute it.", "\n\nText: {{ text | trim }}"),
        ("---\nmodel: m\n\nname: '{{ name }}'\n---\nRoute it.", "\n"),
        ("You work for {shop}.\n\nRoute it.", "\n\nText: {text}\nAnswer:"),
        ("Route it.", "\nText: {text}\nAnswer:\n"),
        ("Route it.\n\nBe brief.", "\n\nThe message follows:"),
    ],
)
def test_a_rule_lands_outside_a_templates_logic_and_before_the_models_cue(head, tail):
    assert with_rule(head + tail, "New.") == f"{head}\n\n- New.{tail}"


@pytest.mark.parametrize(
    ("prompt", "text", "replaces", "why"),
    [
        ("{% if a %}\n- Old.\n{% endif %}", "if b", "if a", "logic"),
        ("{% if a %}{{ b }}{% endif %}", "{% endif %}{{ b }}", "{{ b }}{% endif %}", "logic"),
        ("Say {{ a }}", "Never write {% here.", "", "logic"),
        ("Say {a}", 'Reply with {"b": 1}.', "", "brace"),
    ],
)
def test_an_edit_cannot_change_or_break_a_template(prompt, text, replaces, why):
    guards = Guards(prompt, 0.5, UserData([], prompt))
    assert why in (guards.refusal(Wording(edited(prompt, text, replaces))) or "")


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("{% if vip %}Bow. {% endif %}{{ tags | join('+') }}: {{ message }}", ["a+b: Hi"]),
        ('Give {{"a": {{"b": 1}}}} for {message}', ['Give {"a": {"b": 1}} for Hi']),
        ('Give {"a": {"b": 1}} for {{ message }}', ['Give {"a": {"b": 1}} for Hi']),
        ("Answer ${message}", ["Answer Hi"]),
        ("{message} costs ${price}, {note}", ["Hi costs $2, null"]),
    ],
)
def test_a_template_is_filled_as_its_language_fills_it(prompt, sent):
    assert [message["content"] for message in render(prompt, ASKED)] == sent


def test_a_template_that_only_chooses_its_text_is_the_system_prompt():
    system, user = render("Help.{% if vip %} Bow.{% endif %}", ASKED)
    assert (system, "Hi" in user["content"]) == ({"role": "system", "content": "Help."}, True)


def test_braces_that_production_sends_as_they_are_stay():
    prompt = "End with Answer: {queue}"
    assert render(prompt, ASKED.but(prompt=prompt))[0]["content"] == prompt


@pytest.mark.parametrize(
    ("prompt", "why"),
    [
        ("Today is {today}. {message}", "does not fill {today}"),
        ("Today is {today}.", "does not fill {today}"),
        ("{% if gold %}Bow.{% endif %}{{ message }}", "'gold' is undefined"),
        ("{{ message.__class__.__mro__ | list }}", "unsafe"),
        ("{% include 'more.md' %}", "another template"),
        ("{{#if vip}}Bow.{{/if}} {{message}}", "other than Jinja"),
        ("{message} at {price:.2f}", "not filled"),
        ("Answer $message", "not filled"),
    ],
)
def test_a_template_is_never_sent_half_filled(prompt, why):
    with pytest.raises(CallFailed, match=why):
        render(prompt, ASKED)


def test_a_round_tests_a_jinja_prompt_as_it_is_rendered(shop, endpoint):
    (shop.folder / "prompt.md").write_text(JINJA)
    rows = map(row, range(120))
    shop.log(r | {"input": r["input"] | {"vip": False, "name": "you"}} for r in rows)
    _, trial = shop.round()
    assert trial.verdict.accepted
    assert trial.candidate.prompt.index(RULES["refund"]) < trial.candidate.prompt.index("{%")
    assert not any("{" in request.text for request in endpoint.made("agent"))


@pytest.mark.parametrize("prompt", [JINJA, "It is {today}.\n\nMessage: {message}"])
def test_a_prompt_that_cannot_be_filled_is_refused_before_a_round_spends(shop, endpoint, prompt):
    (shop.folder / "prompt.md").write_text(prompt)
    shop.traffic(40)
    round_, trial = shop.round()
    assert (trial, "set `runner`" in round_.reason) == (None, True)
    assert not endpoint.made("agent") + endpoint.made("propose")


def test_no_trace_is_made_from_a_prompt_that_cannot_be_filled(shop):
    (shop.folder / "prompt.md").write_text("It is {today}. Message: {message}")
    (shop.folder / "inputs.jsonl").write_text('{"input": {"message": "A refund"}}')
    shop.configure(inputs="inputs.jsonl")
    with shop.session() as session, pytest.raises(RsiError, match="does not fill"):
        loop.ingest(session, [week(0)])
