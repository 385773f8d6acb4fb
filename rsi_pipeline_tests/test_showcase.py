"""A proposal that a reviewer can judge: its order, its examples and what else moved."""

import re
from pathlib import Path

import pytest

from rsi_pipeline.loop.publish import descriptions
from rsi_pipeline.ops.erasure import erase
from rsi_pipeline.web.report import report_of
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import HELDOUT, number_in, numbers, row, week

NOTE = "We have sent your message to the right team."
GERMAN = "Wir haben Ihre Nachricht an das richtige Team geschickt. <script>```"
HARMED = (
    [n for n in numbers("train") if n % 4 == 3 and n < 300][-1],
    *(n for n in HELDOUT if n % 40 == 3),
)


def agent(request):
    """The edit also changes the language, and makes it refuse a few."""
    if RULES["refund"] not in request.text:
        return script.agent(request) | {"note": NOTE}
    if number_in(request) in HARMED:
        return {"queue": "none", "note": "Sorry, but I cannot help with that."}
    return script.agent(request) | {"note": GERMAN}


@pytest.fixture
def trial(shop, endpoint):
    endpoint.script["agent"] = agent
    shop.configure(search={"dev_rows": 30})
    shop.log(row(n) | {"output": row(n)["output"] | {"note": NOTE}} for n in range(300))
    return shop.propose()


def test_a_short_answer_is_given_no_language(shop, endpoint):
    short = {"note": "Gern, Ticket in Bologna storniert."}
    endpoint.script["agent"] = lambda request: script.agent(request) | short
    shop.log(row(n) | {"output": row(n)["output"] | short} for n in range(300))
    assert "| Language | too short to tell |" in Path(shop.propose().proposal.location).read_text()


def test_a_proposal_has_its_four_parts_in_order_and_links_to_the_answers(shop, trial):
    text = Path(trial.proposal.location).read_text()
    parts = [f"+- {RULES['refund']}", "Refund requests miss", "90% interval", "[Better]", "[Worse]"]
    parts += [
        "| Length",
        "| Language | en 100% | de 9",
        "| Refusals | 0% | ",
        "| Tool calls",
        "| Seconds",
    ]
    assert sorted(parts, key=text.index) == parts
    assert "| Refusals | 0% | 0% |" not in text
    assert not re.search("case c|Nachricht|cannot help", text)
    assert (
        f"http://127.0.0.1:3001/agents/shop/proposals/{trial.candidate.id}#{trial.candidate.id}-3"
        in text
    )
    assert {int(each.trace_id[1:]) for each in trial.examples} <= set(numbers("train"))

    shop.configure(repository={"git": ".", "trace_text": True})
    with shop.session() as session:
        page = report_of(session.agent, session.store)
        allowed = descriptions.of(session.agent, session.store, trial).whole
    assert (
        f'id="{trial.candidate.id}-3"' in page
        and "&lt;script&gt;" in page
        and "<script>" not in page
    )
    assert f"case c{HARMED[0]:05}x" in allowed and "````\n" in allowed


def test_erasure_and_retention_take_the_examples_too(shop, trial):
    with shop.session() as session:
        store = session.store
        erase(store, f"customer-{HARMED[0]}")
        assert "cannot help" not in str(store.rounds.trials()) and "Nachricht" in str(
            store.rounds.trials()
        )
        store.removal.expire(week(0))
        assert "Nachricht" not in str(store.rounds.trials())
