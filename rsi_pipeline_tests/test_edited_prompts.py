"""A team has edited its prompt, or its code adds to it. Neither may turn into a gain."""

import re
from types import SimpleNamespace

import pytest

from rsi_pipeline.core.logged_prompts import NEVER
from rsi_pipeline.core.prompt_history import changed_in_git, texts_in_git
from rsi_pipeline.core.records import Match, Pair
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.validate import verdicts
from rsi_pipeline_tests.support.chats import TEMPLATE, call, read
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import (
    HELDOUT,
    JUDGED,
    PROMPT,
    SEARCHED,
    git,
    number_in,
    row,
    trace,
)

ALL = SEARCHED + HELDOUT[:48]


def is_accepted(shop):
    trial = shop.round()[1]
    return bool(trial and trial.verdict.accepted)


def chat_rows(logged, output=None):
    for place, n in enumerate(ALL):
        plain = row(n, "refund" if place % 2 else "password")
        said = {"input": f"Message: {plain['input']['message']}", "prompt": logged(n)}
        yield plain | said | (output(n, plain) if output else {})


def mostly_right(n, plain):
    """A few refunds go wrong, whatever the prompt is, so there is an issue."""
    return {"output": {"queue": "general"} if is_hard(n, plain) else plain["reference"]}


def is_hard(n, text):
    return n % 5 == 0 and "my refund" in str(text)


def needs(fact):
    """With the fact, the rule changes nothing. Without it, the rule makes up for it."""

    def agent(request):
        if "my refund" not in request.text:
            return {"queue": "account"}
        knows = fact in request.text or RULES["refund"] in request.text
        is_right = knows and not is_hard(number_in(request), request.text)
        return {"queue": "billing" if is_right else "general"}

    return agent


def test_a_few_traces_under_todays_prompt_do_not_turn_the_check_off(shop, endpoint):
    """models.agent is weaker than production's model, and a word of the prompt was edited."""
    endpoint.script["agent"] = needs("never")
    new = SEARCHED[1:6:2] + HELDOUT[1:6:2]
    for place, n in enumerate(ALL):
        plain = row(n, "refund" if place % 2 else "password", ago=1 if n in new else 2)
        logged = PROMPT if n in new else PROMPT.replace("Choose", "Pick")
        shop.log([plain | mostly_right(n, plain) | {"prompt": logged.format(**plain["input"])}])
    assert "not your agent" in shop.round()[0].reason


AGENT = """
import json, urllib.request, jinja2
def run(input, prompt, values, api_base):
    system = jinja2.Template(prompt).render(values)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": input}]
    body = json.dumps({"model": "agent", "messages": messages}).encode()
    asked = urllib.request.Request(
        api_base + "/chat/completions", body, {"Content-Type": "application/json"})
    reply = json.load(urllib.request.urlopen(asked))
    return json.loads(reply["choices"][0]["message"]["content"])
"""
JINJA = TEMPLATE.replace("{customer}", "{{ customer }}")


@pytest.mark.parametrize(
    "today",
    [
        JINJA.replace("Be brief.", "Be short."),
        JINJA.replace("Be brief.", "{% if vip %}Be warm.{% else %}Be brief.{% endif %}"),
    ],
    ids=["one_word_edited", "if_else"],
)
def test_reruns_that_lack_the_prompts_values_give_no_gain(shop, endpoint, today):
    endpoint.script["agent"] = needs("is number")
    (shop.folder / "prompt.md").write_text(today)
    (shop.folder / "agent.py").write_text(AGENT)
    shop.configure(runner={"python": "agent.py:run", "tools": "none"})
    shop.log(
        chat_rows(lambda n: TEMPLATE.format(customer=f"The customer is number {n}."), mostly_right)
    )
    assert not is_accepted(shop)


def test_a_line_that_all_customers_share_is_not_taken_for_an_edit(shop, endpoint):
    """The code adds a name and a plan. Nothing was edited."""
    endpoint.script["agent"] = needs("Plan: ")
    today = TEMPLATE.replace("{customer}\n", "")
    (shop.folder / "prompt.md").write_text(today)
    shop.log(chat_rows(lambda n: TEMPLATE.format(customer=f"No. {n}.\nPlan: free."), mostly_right))
    assert "Put a placeholder" in shop.round()[0].reason


def test_a_deleted_line_does_not_come_back_inside_a_placeholder(shop):
    old = TEMPLATE.replace("Be brief.", "Money matters go to general.\nBe brief.")
    (shop.folder / "prompt.md").write_text(old)
    shop.use_git()
    (shop.folder / "prompt.md").write_text(TEMPLATE)
    git(shop.folder, "commit", "-m", "Drop a line", "prompt.md")
    with shop.session() as session:
        asked = trace().but(prompt=old.format(customer="Ada."))
        assert session.program.logged_values(asked) == {"customer": "Ada."}


def test_every_committed_prompt_is_read_as_it_was_written(shop):
    file, texts = shop.folder / "prompt.md", [b"No newline", b"", b"Caf\xe9\r\n\n"]
    assert (texts_in_git(file), changed_in_git(file)) == ([], NEVER)
    shop.use_git()
    assert changed_in_git(file) == NEVER
    for text in texts:
        file.write_bytes(text)
        assert changed_in_git(file).timestamp() == pytest.approx(file.stat().st_mtime, abs=0.001)
        git(shop.folder, "commit", "-m", "Edit", "prompt.md")
    assert texts_in_git(file) == [PROMPT, "No newline", "", "Caf\ufffd\r\n\n"]
    assert changed_in_git(file) > NEVER


def test_the_judge_holds_no_rerun_to_a_line_that_the_team_has_changed(shop, endpoint):
    """Refunds went to billing; today's prompt sends them to returns. The edit undoes that."""
    head = "Choose the queue for a customer's message.\n"
    (shop.folder / "prompt.md").write_text(f"{head}Refunds belong to returns.\n")
    shop.rubric(JUDGED | {"description": "The queue is the one that the agent was told to use."})

    def agent(request):
        if "my refund" not in request.text:
            return {"queue": "account"}
        if is_hard(number_in(request), request.text):
            return {"queue": "general"}
        told = re.search(r"belong to (\w+)", request.text)[1]
        return {"queue": "billing" if RULES["refund"] in request.text else told}

    def grade(request):
        """It knows nothing but what it is shown."""
        told = re.search(r"belong to (\w+)", str(request.fields.get("steps")))
        said = str(request.fields["output"])
        is_wrong = "general" in said or (
            told and "refund" in str(request.fields["input"]) and told[1] not in said
        )
        return {
            "note": "The queue is wrong." if is_wrong else "Fine.",
            "level": 1 if is_wrong else 3,
        }

    endpoint.script |= {"agent": agent, "grade": grade}
    shop.log(chat_rows(lambda _: f"{head}Refunds belong to billing.", mostly_right))
    assert not is_accepted(shop)
    assert not any("returns" in r.text and "to billing" in r.text for r in endpoint.made("grade"))


def test_productions_outages_are_no_win_for_the_edit():
    def pair(n):
        match = Match(production={"a": n % 2}, baseline={"a": 1 - n % 2}, errors=(not n % 2, False))
        return Pair(subject=str(n), baseline=match.baseline, candidate={"a": 1}, match=match)

    candidate = SimpleNamespace(floor=0, aim=["a"])
    assert not verdicts._beats_production(candidate, list(map(pair, range(64))))


def test_short_follow_ups_of_one_agent_are_no_side_calls(tmp_path):
    """One agent, with the articles for each turn in its prompt. It fails every follow-up."""
    head = "You are the shop's assistant. Answer from these articles.\n"
    first = "Parcels leave our warehouse within two working days, and carriers deliver them by "
    first += "Friday. Tracking links arrive through email once labels have been printed at night."
    second = "Gift cards never expire; vouchers cannot combine with seasonal discounts or coupons."
    asked, said = "When does my parcel come?", "It leaves within two working days, by Friday."
    before = [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
    rows = [call("a", asked, said, head + first), call("b", asked, "No idea.", head + second)]
    rows += [call("c", "And my card?", "No idea.", second, before)]
    assert read(tmp_path, *rows)[1] == []


def test_a_dimension_that_needs_the_steps_needs_all_of_the_context():
    dimension = Dimension(**JUDGED, needs_steps=True)
    assert not evidence_for(dimension, trace(context="An order.\n" * 500), 2000).whole
