"""Diagnoses are grouped by the fault that a grader in code has named."""

from itertools import count

import pytest

from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.judge.graders.actions import Actions
from rsi_pipeline.loop.judge.graders.base import Target
from rsi_pipeline.loop.judge.graders.check import Check
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import CHECKED, PROMPT, numbers, row, trace

SEEN = numbers("train", "dev")
OFFERS = f"The queues are billing, shipping and general. {PROMPT}"
BILLING, VARIOUS = (
    'Gives another answer where "billing" is right',
    "Leaves out various expected text",
)


@pytest.fixture(autouse=True)
def each_in_other_words(endpoint):
    number = count()
    endpoint.script |= {
        "diagnose": lambda r: script.diagnose(r) | {"mistake": f"Mistake {next(number)}."},
        "assign": lambda _: {"issue": "None of these"},
        "name": lambda r: {"title": r.fields["notes"][0]},
    }


def card_of(shop):
    shop.observe()
    with shop.session() as session:
        return scorecard_of(session.agent, session.store)


def sizes(shop):
    return {issue.title: issue.subjects for issue in card_of(shop).issues}


def test_a_missed_label_is_one_issue_in_every_week_and_costs_no_call(shop, endpoint):
    (shop.folder / "prompt.md").write_text(OFFERS)
    shop.log(row(n, "refund", ago=1 + n % 2) for n in SEEN[:6])
    shop.log([row(SEEN[6], "parcel")])
    assert sizes(shop) == {BILLING: 6, BILLING.replace("billing", "shipping"): 1}
    assert not endpoint.made("assign") + endpoint.made("name")


def test_a_value_is_named_only_once_several_subjects_lack_it(shop):
    shop.rubric(CHECKED | {"check": {"kind": "contains", "reference": "queue"}})
    shop.log(row(n, "refund", ago=2) for n in SEEN[:2])
    assert sizes(shop) == {VARIOUS: 2}
    shop.log(row(n, "refund") for n in SEEN[2:5])
    shop.log(row(SEEN[5] + n * 1000, "parcel", subject=f"customer-{SEEN[5]}") for n in range(3))
    assert sizes(shop) == {VARIOUS: 3, 'Leaves out "billing"': 3}


def test_an_issue_that_a_model_named_goes_on_and_stays_dismissed(shop):
    shop.log([row(SEEN[0], "refund", ago=2)])
    (old,) = card_of(shop).issues
    with shop.session() as session:
        session.store.findings.decide([session.store.decisions().dismissed(old.id)])
    (shop.folder / "prompt.md").write_text(OFFERS)
    shop.log(row(n, "refund") for n in SEEN[1:4])
    card = card_of(shop)
    assert (card.issues, [(i.id, i.subjects) for i in card.dismissed]) == ([], [(old.id, 4)])


def test_a_failure_that_is_not_the_agents_keeps_out_of_its_issue(shop, endpoint):
    (shop.folder / "prompt.md").write_text(OFFERS)
    endpoint.script["diagnose"] = lambda r: script.diagnose(r) | {"cause": "data"}
    shop.log([row(SEEN[0], "refund")])
    assert list(sizes(shop)) == [script.MISTAKES["refund"]]


@pytest.mark.parametrize(
    ("check", "output", "title"),
    [
        ({"kind": "same_items", "value": ["a", "b"]}, ["a"], "Leaves expected items out"),
        (
            {"kind": "same_items", "value": ["a"]},
            ["a", "b"],
            "Lists items that should not be there",
        ),
        ({"kind": "contains", "input": "message"}, "y", "Leaves out items that it was given"),
        ({"kind": "max_words", "value": 1}, "Two words", "Answers at too great a length"),
        ({"kind": "matches", "value": "x"}, "y", "Answers in another form than the one asked for"),
        ({"kind": "quotes_input"}, ["never said"], "Cites words that are not in the input"),
        ({"kind": "quotes_input"}, [], "Cites nothing"),
        ({"kind": "equals", "value": "2026-03-01"}, "tomorrow", None),
    ],
)
def test_a_check_reads_the_fault_from_its_own_note(check, output, title):
    grader = Check(**check)
    _, note = grader.grade(trace(output=output), Target(name="a", description=""))
    assert grader.faults(note, PROMPT) == ([title] if title else [])


@pytest.mark.parametrize(
    ("called", "titles"), [("find", ["Calls find with a wrong or missing city"]), ("buy", [])]
)
def test_a_wrong_argument_is_a_fault_and_a_wrong_tool_only_a_symptom(called, titles):
    steps = [{"kind": "tool", "name": called, "arguments": {"city": "NYC"}}]
    own = trace(steps=steps, reference=[{"name": "find", "arguments": {"city": "New York"}}])
    _, note = Actions().grade(own, Target(name="a", description=""))
    assert Actions().faults(note, PROMPT) == titles
