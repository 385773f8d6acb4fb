"""A prompt's lines, and edits that leave every other byte as it was."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.edits import edited, without_edits
from rsi_pipeline.core.lines import inserted, laid_out_as, lines_in, replaced
from rsi_pipeline.core.locks import Locks, require_matches
from rsi_pipeline.core.records import Candidate, Issue, Rewording, Rule
from rsi_pipeline.loop.optimize.clauses import changes_in, without
from rsi_pipeline.loop.optimize.guards import Guards, UserData
from rsi_pipeline.loop.optimize.parts import Parts
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline_tests.support.shop import trace

ISSUE = Issue(id="a", dimension="a", cause="prompt", title="", summary="")
PROMPT = """You help {company} with its orders.

# Money
1. Refunds take 14 days,
   unless it is a gift.
   * Ask for the receipt.
2. Never round a price.

## Cards
Take any card.

# Manner
{% if vip %}
- Bow.
{% endif %}

Message: {message}
"""


def test_a_line_is_what_its_author_would_call_one():
    assert [(line.number, line.section, line.text) for line in lines_in(PROMPT)] == [
        (1, 0, "You help {company} with its orders."),
        (4, 1, "Refunds take 14 days,\n   unless it is a gift."),
        (6, 1, "Ask for the receipt."),
        (7, 1, "Never round a price."),
        (10, 2, "Take any card."),
        (14, 3, "Bow."),
    ]


@pytest.mark.parametrize(("sentence", "gap"), [("Rule {} holds.", " "), ("規則{}を守る。", "")])
def test_a_long_paragraph_is_read_by_the_sentence(sentence, gap):
    sentences = [sentence.format(n) for n in range(40)]
    assert [line.text for line in lines_in(gap.join(sentences))] == sentences
    assert replaced(gap.join(sentences), sentences[3], "") == gap.join(
        sentences[:3] + sentences[4:]
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("after", "old", "new"),
    [
        ("Ask for the receipt.", "receipt.\n", "receipt.\n   * New.\n"),
        ("Refunds take 14 days", "price.\n", "price.\n3. New.\n"),
        ("Take any card.", "card.\n", "card.\n\nNew.\n"),
    ],
)
def test_a_new_line_takes_the_form_of_its_neighbour_and_can_be_taken_back(newline, after, old, new):
    prompt, wanted = (text.replace("\n", newline) for text in (PROMPT, PROMPT.replace(old, new)))
    assert inserted(prompt, "New.", after) == wanted
    assert replaced(wanted, "New.", "") == prompt


def test_of_two_equal_lines_the_blamed_one_changes():
    prompt = "- Ask first. Always.\n- Ask first.\n- Wait.\n- Ask first.\n"
    assert replaced(prompt, "Ask first.", "Go.", near=4) == prompt[:-11] + "Go.\n"
    assert replaced(prompt, "Ask first.", "", near=1) == prompt.replace("- Ask first.\n", "", 1)


def test_a_rewritten_line_keeps_its_wrapping():
    old = "Refunds take 14 days,\n   unless it is a gift."
    assert laid_out_as(old, "Refunds take 30 days, unless it is a gift.") == old.replace("14", "30")


@given(st.lists(st.sampled_from(["- a b", "# H", "", "1. c", "d e.", "  f", "<x>"])), st.data())
def test_gepas_components_always_join_to_the_wording(rows, data):
    baseline = "\n".join(rows)
    edited = "\n".join(data.draw(st.permutations([*rows[1:], "new"])))
    parts = Parts(None, baseline, {"find": "Old."})
    for wording in (Wording(baseline), Wording(edited, (Rewording("find", "Old.", "New."),))):
        assert parts.split(wording).keys() == parts.split(Wording(baseline)).keys()
        assert parts.join(parts.split(wording)) == wording


@pytest.mark.parametrize(
    ("entry", "old", "new", "is_broken"),
    [
        ("never ROUND a price", "a price.", "a price. Or do.", True),
        ("never round a price", "14 days", "30 days", False),
        ("days, unless it", "Refunds", "Returns", True),
        ("# Money", "Take any card.", "Take cash.", True),
        ("# Money", "price.\n", "price.\n3. Do round.\n", True),
        ("# Money", "Bow.", "Wave.", False),
    ],
)
def test_a_lock_holds_a_line_or_a_section(entry, old, new, is_broken):
    assert Locks([entry], PROMPT).are_broken_by(PROMPT.replace(old, new)) == is_broken


def test_a_lock_on_a_tool_holds_its_parameters_and_one_that_matches_nothing_is_an_error():
    locks = Locks(["find"], PROMPT)
    broken = [locks.are_broken_by(PROMPT, [Rewording(p, "a", "b")]) for p in ("find.id", "finder")]
    assert broken == [True, False]
    require_matches(["find", "any card"], PROMPT, {"find.id": "Its id."})
    with pytest.raises(RsiError, match="'any crad', which matches no line"):
        require_matches(["any crad"], PROMPT, {})


def test_dropping_a_clause_of_a_rewrite_puts_the_authors_sentence_back():
    old, new = "Be kind. Wait 14 days.\n- Smile.", "Be nice. Wait 30 days, e.g. now.\n- Smile."
    rule = Rule(text=new, replaces=old, issue=ISSUE, subjects=1)
    assert list(changes_in(rule)) == [0, 1]
    assert without(rule, [0]).text == "Be kind. Wait 30 days, e.g. now.\n- Smile."
    assert without(rule, [0, 1]) is None


@pytest.mark.parametrize(
    ("entry", "prompt", "edited"),
    [
        ("## A", "## A\n- One.\n\n## B\nx", "## A\n- One.\n- Two.\n\n## B\nx"),
        ("## A", "## A\n```\n# note\n```\nNever.\n## B", "## A\n```\n# note\n```\nDo.\n## B"),
        (
            "<legal>",
            "<legal>\n<a>\nx\n</a>\nNever.\n</legal>",
            "<legal>\n<a>\nx\n</a>\nDo.\n</legal>",
        ),
    ],
)
def test_a_locked_section_holds_to_its_very_end(entry, prompt, edited):
    assert Locks([entry], prompt).are_broken_by(edited)


@pytest.mark.parametrize("new", ["- Aa 30 days.\n- Bb stays.", "- Aa 30 days.\n- Cc last."])
def test_a_line_that_a_rewrite_lost_comes_back_alone_and_whole(new):
    old = "- Aa 14 days.\n- Bb stays.\n- Cc last."
    rule = Rule(text=new, replaces=old, issue=ISSUE, subjects=1)
    _, lost = changes_in(rule)
    assert without(rule, [lost]).text == old.replace("14", "30")


def refusal(old, new, *traces, declined=()):
    return Guards(old, 0.5, UserData(traces, old), declined).refusal(Wording(new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Say {{ a | upper }}.", "Say {{ a | lower }}."),
        ("From {a} to {b}.", "From {b} to {a}."),
        *((f"Pay {field} now.", "Pay now.") for field in ("%(a)s", "$a", "{a:.2f}", "{}")),
    ],
)
def test_no_form_of_placeholder_changes(old, new):
    assert "placeholder" in refusal(old, new)


def test_wrapping_hides_neither_a_copy_nor_a_declined_edit():
    old, new = "If they are\nsad, say no.", "If they say I lost my\njob last week, say yes."
    others = [trace(n, input="week job lost last") for n in range(1, 9)]
    assert "a passage" in refusal(old, new, trace(input="I lost my job last week"), *others)
    rule = Rule(text=old.replace("no", "yes"), replaces=old, issue=ISSUE, subjects=1)
    assert "closed" in refusal(old, rule.text, declined=[rule])


def test_a_deleted_line_that_a_person_put_back_is_not_added_twice():
    about = {"id": "a", "round": "", "rules": [], "setup": ""}
    deletion = Candidate(**about, baseline="- A.\n- B.\n- C.", prompt="- A.\n- C.")
    assert without_edits("Hi.\n- A.\n- C.", deletion) == "Hi.\n- A.\n- B.\n- C."
    assert without_edits("Hi.\n- A.\n- B.\n- C.", deletion) is None


@pytest.mark.parametrize(
    "item",
    [
        "Wenn jemand ein Rad zurückgeben möchte, nenne die gesetzliche\nFrist von 7 Tagen.",
        "Das Angebot gilt für alle Kunden in der Schweiz bis zum\n31. Dezember dieses Jahres.",
        "Nenne die\n  Frist",
    ],
)
def test_a_wrapped_sentence_is_one_line_whatever_its_capitals(item):
    plain = "Send every question about a refund to Billing\nSend every parcel to Shipping"
    found = lines_in(f"{'- ' * (len(item) < 20)}{item}\n\n{plain}\n")
    assert [line.text for line in found] == [item, *plain.splitlines()]


@pytest.mark.parametrize("heading", ["{}\n====", "{}:", "{}"])
def test_a_plain_heading_locks_its_section(heading):
    prompt = f"{heading.format('RETURNS')}\n\nWait 14 days.\n\n{heading.format('TONE')}\n\nSmile.\n"
    locks = Locks(["Returns"], prompt)
    assert [locks.are_broken_by(prompt.replace(old, "7")) for old in ("14", "Smile")] == [
        True,
        False,
    ]


def test_a_list_with_blank_lines_keeps_its_numbers():
    assert inserted("1. A.\n\n2. B.\n\nEnd.", "C.", "A.") == "1. A.\n\n2. B.\n3. C.\n\nEnd."


@pytest.mark.parametrize(
    "old", ["1. Be brief.\n2. Be kind.\n", "- Be\n  brief.\n", "Be brief.\nGo."]
)
def test_a_repeated_line_is_refused_whatever_its_layout(old):
    assert "only repeats" in refusal(old, edited(old, "Be brief."))


def test_a_repeated_heading_is_refused():
    old = "## Returns\n- Be brief.\n"
    assert "only repeats" in (refusal(old, f"{old}## Returns\n") or "")
