"""Edits to the prompt's own lines, from the blame to the proposal."""

from pathlib import Path

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.problem import Problem
from rsi_pipeline.loop.optimize.rows import Sample
from rsi_pipeline.loop.optimize.sound_lines import BREAKS, LOSES_AN_ANSWER
from rsi_pipeline.loop.optimize.stakes import _topic, _touched
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support import policy
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.policy import RIGHT, WRONG, open_shop, prompt_of
from rsi_pipeline_tests.support.shop import JUDGED, git, numbers, row, trace

FIX = RIGHT["refund"]
AFFORDS = Problem.affords


def described(trial):
    return Path(trial.proposal.location).read_text().partition("\n\n")[2]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_word_of_a_wrong_line_changes_and_the_proposal_opens_with_a_flag(
    shop, endpoint, newline
):
    open_shop(shop, endpoint, prompt_of(WRONG).replace("\n", newline))
    shop.use_git()
    trial = shop.propose()
    git(shop.folder, "merge", trial.proposal.branch)
    assert (shop.folder / "prompt.md").read_bytes().decode() == prompt_of().replace("\n", newline)
    assert described(trial).startswith(
        "> **Read this first: the edit may weaken a line about money"
    )
    assert f"Before: `{WRONG}`. After: `{FIX}`" in described(trial).partition("\n")[0]
    assert "8 of 8 wrong answers change" in described(trial)
    assert not endpoint.made("propose")


def test_a_model_rewrites_the_line_from_the_diagnoses_where_no_check_knows_the_answer(
    shop, endpoint
):
    shop.rubric(JUDGED)
    endpoint.script["rewrite"] = lambda _: {"corrected_line": f"- {FIX}"}
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert shop.round()[1].candidate.prompt == prompt_of()
    asked = endpoint.made("rewrite")[0].fields
    assert (asked["line"], "not to billing" in asked["diagnoses"][0]) == (WRONG, True)


def test_the_wrong_one_of_two_conflicting_lines_is_deleted(shop, endpoint):
    open_shop(shop, endpoint, prompt_of(note=WRONG))
    assert shop.round()[1].candidate.prompt == prompt_of()


def test_of_edits_that_gain_alike_the_smaller_wins(shop, endpoint):
    wordy = f"As a rule, and with care: {FIX}"
    endpoint.script["rewrite"] = lambda _: {"corrected_line": wordy}
    open_shop(shop, endpoint, prompt_of(WRONG))
    round_, trial = shop.round()
    assert trial.candidate.prompt == prompt_of()
    outcomes = {a.text: (a.outcome, a.detail.partition(";")[0]) for a in round_.attempts}
    assert outcomes[wordy] == ("lost", outcomes[FIX][1])


@pytest.mark.parametrize(("chosen", "heading"), [("", "Routes"), ("## Notes", "Notes")])
def test_a_missing_line_goes_into_its_section(shop, endpoint, chosen, heading):
    endpoint.script["heading"] = lambda _: {"heading": chosen}
    endpoint.script["insert"] = lambda _: {"missing_line": FIX}
    open_shop(shop, endpoint, prompt_of(""))
    trial = shop.propose()
    assert FIX in trial.candidate.prompt.partition(f"## {heading}")[2].partition("##")[0]
    assert trial.candidate.prompt.replace(f"- {FIX}\n", "") == prompt_of("")
    assert described(trial).startswith("## The edit")


def test_a_made_up_example_can_win(shop, endpoint):
    example = "For example, a lost coupon is like refund questions to billing."
    endpoint.script |= {"example": lambda _: {"example": example}, "insert": lambda _: failure(400)}
    open_shop(shop, endpoint, prompt_of(""))
    shop.configure(search={"wordings": 4})
    assert [rule.text for rule in shop.round()[1].candidate.rules] == [example]


def test_a_rewritten_section_keeps_only_the_changes_that_earn_something(shop, endpoint):
    def section(request):
        text = request.fields["section"].replace(WRONG, FIX)
        return {"new_section": text.replace("Send parcel", "Kindly send parcel") + "\n- Smile."}

    shop.rubric(JUDGED)
    endpoint.script["section"] = section
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert shop.round()[1].candidate.prompt == prompt_of()
    assert WRONG in endpoint.made("section")[0].fields["blamed_lines"][0]


def test_other_kinds_get_their_turn_if_no_edit_to_the_blamed_line_gains(shop, endpoint):
    shop.rubric(JUDGED)
    endpoint.script["propose"] = lambda _: {"instruction": FIX}
    endpoint.script["insert"] = lambda _: {"missing_line": "Smile."}
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert [rule.text for rule in shop.round()[1].candidate.rules] == [FIX]


def test_a_locked_line_stays_and_no_rule_may_overrule_it(shop, endpoint):
    endpoint.script["propose"] = lambda _: {"instruction": FIX}
    endpoint.script["insert"] = lambda _: {"missing_line": FIX}
    open_shop(shop, endpoint, prompt_of(WRONG))
    shop.configure(locked=["refund questions"])
    round_, trial = shop.round()
    assert (trial, "A locked line causes an issue: prompt.md:" in round_.reason) == (None, True)
    assert not endpoint.made("propose") + endpoint.made("insert")


def test_a_line_that_a_model_finds_to_contradict_the_prompt_is_dropped(shop, endpoint):
    endpoint.script["propose"] = lambda _: {"instruction": FIX}
    endpoint.script["contradict"] = lambda r: {"contradicting": [1]}
    open_shop(shop, endpoint, prompt_of(""))
    round_, trial = shop.round()
    assert trial is None
    assert any("contradicts the prompt" in attempt.detail for attempt in round_.attempts)


def test_a_line_that_is_locked_after_the_test_is_not_proposed(shop, endpoint):
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert shop.round()[1].verdict.accepted
    shop.configure(locked=["## Routes"])
    with shop.session() as session:
        assert publish(session)[0] is None


def test_a_misspelt_lock_stops_the_search(shop, endpoint):
    open_shop(shop, endpoint, prompt_of(WRONG))
    shop.configure(locked=["refnud"])
    with pytest.raises(RsiError, match="matches no line"):
        shop.round()


@pytest.mark.parametrize(
    ("junk", "is_ever_run"),
    [("Always be very polite.", True), ('Otherwise set queue to "very low".', False)],
)
def test_a_clause_that_earns_nothing_or_is_outside_the_schema_is_dropped(
    shop, endpoint, junk, is_ever_run
):
    queues = '["billing", "shipping", "account", "general"]'
    (shop.folder / "out.json").write_text(f'{{"properties": {{"queue": {{"enum": {queues}}}}}}}')
    shop.configure(runner={"output_schema": "out.json"}, search={"wordings": 1})
    endpoint.script["propose"] = lambda _: {"instruction": f"{FIX} {junk}"}
    open_shop(shop, endpoint, prompt_of(""))
    assert [rule.text for rule in shop.round()[1].candidate.rules] == [FIX]
    assert any(junk in request.text for request in endpoint.made("agent")) == is_ever_run


def test_a_clause_that_only_prevents_harm_stays(shop, endpoint):
    rule = "Send refund questions to billing. Parcels stay where they are."

    def answer(prompt, message):
        is_greedy = FIX in prompt and rule not in prompt and "parcel" in message
        return {"queue": "billing"} if is_greedy else policy.answer(prompt, message)

    shop.configure(search={"wordings": 1})
    endpoint.script["propose"] = lambda _: {"instruction": rule}
    open_shop(shop, endpoint, prompt_of(""), answer=answer)
    assert [each.text for each in shop.round()[1].candidate.rules] == [rule]


def test_a_line_in_another_language_is_not_tried(shop, endpoint):
    german = "Schicke alle Fragen nach einer Erstattung immer an die Buchhaltung."
    endpoint.script["insert"] = lambda _: {"missing_line": german}
    open_shop(shop, endpoint, prompt_of(""))
    assert any("another language" in attempt.detail for attempt in shop.round()[0].attempts)
    assert not any(german in request.text for request in endpoint.made("agent"))


@pytest.mark.parametrize("reply", [{"weakens": "the law"}, failure(400)])
def test_a_model_flags_what_no_word_gives_away_and_its_silence_clears_nothing(
    shop, endpoint, reply
):
    wrong = "Send parcel questions to billing."
    endpoint.script["stakes"] = lambda _: reply
    open_shop(shop, endpoint, prompt_of().replace(RIGHT["parcel"], wrong))
    assert "the law" in described(shop.propose()).partition("\n")[0]


def test_a_missing_answer_gets_a_line_like_those_of_the_other_answers(shop, endpoint):
    endpoint.script["analogy"] = lambda _: {"analogous_line": FIX}
    other = "- Send parcel questions to shipping.\n"
    prompt = prompt_of("").replace(other, f"{other}- Send praise to general.\n")
    open_shop(shop, endpoint, prompt)
    shop.log(
        row(n, "password", output={"queue": "general"}, reference={"queue": "general"})
        for n in numbers("train")[-2:]
    )
    routes = shop.round()[1].candidate.prompt.partition("## Routes")[2].partition("##")[0]
    assert f"- {FIX}\n" in routes
    assert RIGHT["parcel"] in endpoint.made("analogy")[0].text


def two_in_one(prompt, message):
    """The line on passwords draws refunds too. Few of the messages are about passwords."""
    line = "refund" not in message or "refund questions" in prompt
    return policy.answer(prompt, message if line else "password")


@pytest.mark.parametrize(
    ("note", "outcome", "why"),
    [("", "refused", LOSES_AN_ANSWER), ("The account team is small.", "lost", BREAKS)],
)
def test_a_sound_line_is_not_given_up_for_a_commoner_topic(
    shop, endpoint, monkeypatch, note, outcome, why
):
    monkeypatch.setattr(policy, "TOPICS", ["refund", "parcel"] * 5 + ["password"])
    endpoint.script["rewrite"] = lambda _: {"corrected_line": FIX}
    endpoint.script["propose"] = lambda _: {"instruction": "Take care."}
    open_shop(shop, endpoint, prompt_of("", note), answer=two_in_one)
    shop.configure(search={"wordings": 3})
    round_, trial = shop.round()
    assert [a.outcome for a in round_.attempts if why in a.detail] == [outcome]
    assert trial is None


def test_a_line_that_the_prompt_has_is_not_added_again(shop, endpoint):
    endpoint.script["insert"] = lambda _: {"missing_line": RIGHT["parcel"]}
    open_shop(shop, endpoint, prompt_of(""))
    assert "it only repeats a line of the prompt" in [a.detail for a in shop.round()[0].attempts]


def guessing(prompt, message):
    """With no line on passwords, it still guesses their queue."""
    if "password" in message and "password questions" not in prompt:
        return {"queue": "account"}
    return two_in_one(prompt, message)


@pytest.mark.parametrize("note", ["", "The queues are billing, shipping and account."])
def test_a_line_for_other_cases_is_not_proven_wrong(shop, endpoint, rsi, note):
    open_shop(shop, endpoint, prompt_of("", note), answer=guessing)
    first = rsi("blame", shop.folder, "--json").json["lines"][0]
    assert (first["text"], first["broken"], first["confident"]) == (RIGHT["password"], 0, False)


def test_a_proven_lines_rewrite_may_not_break_what_the_agent_only_guessed(
    shop, endpoint, monkeypatch
):
    monkeypatch.setattr(policy, "TOPICS", ["refund", "parcel"] * 5 + ["password"])
    shop.rubric(JUDGED)
    endpoint.script["rewrite"] = lambda _: {"corrected_line": "Send password questions to billing."}
    open_shop(shop, endpoint, prompt_of(""), answer=guessing)
    round_, trial = shop.round()
    assert any(BREAKS in attempt.detail for attempt in round_.attempts)
    assert not trial or RIGHT["password"] in trial.candidate.prompt


def test_changes_that_no_budget_can_test_do_not_ride_on_a_sections_fix(shop, endpoint):
    def section(request):
        text = request.fields["section"].replace(WRONG, FIX).replace("Heed", "Always heed")
        return {"new_section": "\n".join(row.strip() for row in text.splitlines() if row)}

    shop.rubric(JUDGED)
    endpoint.script["section"] = section
    more = "".join(f"\n- Heed memo {n}." for n in range(40)) + "\n    - Or not.  \n\n- Be quick."
    prompt = prompt_of(WRONG).replace(RIGHT["password"], RIGHT["password"] + more)
    open_shop(shop, endpoint, prompt)
    assert shop.round()[1].candidate.prompt == prompt.replace(WRONG, FIX)


def test_a_tools_name_is_not_respelt(shop, endpoint):
    shop.rubric(JUDGED)
    endpoint.script["rewrite"] = lambda _: {"corrected_line": f"{FIX} Call findOrder."}
    open_shop(shop, endpoint, prompt_of(f"{WRONG} Call find_order."))
    assert "it changes the name find_order" in [a.detail for a in shop.round()[0].attempts]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Express is CHF 15.", "Express is quick."),
        ("速達は500円です。", "速達は速いです。"),
        ("## No refunds for\n- Cards.\n- Be kind.", "## Allowed\n- Cards.\n- Be nice."),
        ("Top refund: {limit}\n- Be kind.", "Least: {limit}\n- Be nice."),
    ],
)
def test_a_price_or_a_heading_about_money_is_flagged_with_no_model(old, new):
    assert _topic(_touched(Rule.model_construct(replaces=old, text=new))) == "money"


def test_the_first_rows_of_a_race_show_every_issue():
    rows = [trace(id=str(n)) for n in range(100)]
    issues = [{str(n) for n in range(30)}, {"97", "98", "99"}]
    sample = Sample(rows, issues)
    assert all(len(own & {row.id for row in sample.rows[:16]}) >= 2 for own in issues)
    assert sample.gain({"0": 0, "99": 1, "50": 0}) == pytest.approx(0.03)


def test_a_sentence_that_showed_no_use_goes_if_the_budget_ends(shop, endpoint, monkeypatch):
    def affords(problem, wordings, rows, *more):
        is_pruned = FIX in wordings[0].prompt and "Smile" not in wordings[0].prompt
        is_refused = is_pruned and more and len(rows) > 4
        return not is_refused and AFFORDS(problem, wordings, rows, *more)

    monkeypatch.setattr(Problem, "affords", affords)
    shop.configure(search={"wordings": 1})
    endpoint.script["propose"] = lambda _: {"instruction": f"{FIX} Smile."}
    open_shop(shop, endpoint, prompt_of(""))
    assert [rule.text for rule in shop.round()[1].candidate.rules] == [FIX]


def test_a_bare_answer_is_no_line(shop, endpoint):
    endpoint.script["insert"] = lambda _: {"missing_line": "billing"}
    open_shop(shop, endpoint, prompt_of(""))
    assert any("a bare answer" in attempt.detail for attempt in shop.round()[0].attempts)


def test_a_bare_answer_is_not_tacked_on_to_a_line(shop, endpoint):
    endpoint.script["rewrite"] = lambda _: {"corrected_line": f"{WRONG} billing"}
    open_shop(shop, endpoint, prompt_of(WRONG))
    assert any("a bare answer" in attempt.detail for attempt in shop.round()[0].attempts)
