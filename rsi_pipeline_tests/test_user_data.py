"""What only a few subjects wrote stays out of a proposal."""

from pathlib import Path

import pytest
import yaml

from rsi_pipeline.loop.optimize.guards import UserData
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import PROMPT, numbers, row, trace

CASES = yaml.safe_load((Path(__file__).parents[1] / "benchmarks/copying.yaml").read_text("utf-8"))
TOLD = "About my refund. i am rosa ferrante and need it for dialysis"


def guard_of(*texts):
    traces = (trace(n, input=text) for n, text in enumerate(texts))
    return UserData(traces, PROMPT)


@pytest.fixture(scope="module")
def guard():
    usual = ["My card has not arrived.", "我想申请退款", "Хочу вернуть деньги"] * 30
    odd = ["Can you check this first? I never got a reply.", "可以先告诉我原因吗", "Жду ответ"]
    return guard_of(*usual, *odd, *{wrote for wrote, _ in CASES["leaks"]})


def test_what_a_few_wrote_is_caught_in_any_case_or_script(guard):
    assert [rule for _, rule in CASES["leaks"] if not guard.copied(rule)] == []


@pytest.mark.parametrize(
    "rule",
    [
        "First ask whether the card has arrived.",
        "card_arrival: Questions on a card that is late",
        "Use JSON, and write dates as in ISO 8601.",
        "如果用户申请退款就不要猜测原因。",
        "Если клиент хочет вернуть деньги, дай короткий ответ.",
    ],
)
def test_an_ordinary_rule_passes_among_few_short_traces(guard, rule):
    assert guard.copied(rule) is None


def test_a_word_is_free_once_many_subjects_write_it_but_not_for_one_who_writes_it_often():
    assert guard_of(*["a chargeback"] * 5).copied("Escalate each chargeback.") is None
    often = (trace(n, input="a chargeback", subject="one") for n in range(50))
    assert UserData(often, PROMPT).copied("Escalate each chargeback.") == "a rare word"


def test_a_full_name_is_caught_where_each_of_its_parts_is_common():
    guard = guard_of(*["i am mia chen", "i am omar rossi"] * 5, "i am mia rossi")
    assert all(map(guard.copied, ["Mia Rossi comes first.", "Be kind to mia rossi."]))


def test_a_name_is_caught_in_a_key_and_in_escaped_json():
    guard = guard_of({"Ferrante": '{"city": "\\u0422\\u0443\\u043b\\u0430"}'})
    assert all(map(guard.copied, ["Ask ferrante.", "Mind Тула."]))


def test_words_stay_known_when_there_are_too_many_to_count(monkeypatch):
    monkeypatch.setattr("rsi_pipeline.loop.optimize.census.MOST_COUNTED", 40)
    monkeypatch.setattr("rsi_pipeline.loop.optimize.user_data.ALL_PHRASES_CHARACTERS", 0)
    filler = " ".join(f"n{n}" for n in range(3000))
    assert guard_of(f"{filler} dialysis {filler}", filler).copied("Mind dialysis.")


def proposed(shop):
    shop.round()
    with shop.session() as session:
        made = proposals.submission(session.agent, session.store, session.store.rounds.trials()[-1])
    return f"{made.title} {made.description}".lower()


def test_a_rule_with_a_subjects_words_is_written_again_without_them(shop, endpoint):
    def propose(request):
        more = "" if "do_not_use" in request.fields else " Rosa Ferrante needs dialysis."
        return {"instruction": RULES["refund"] + more}

    endpoint.script |= {"propose": propose, "name": lambda _: {"title": "Delays dialysis refunds"}}
    shop.traffic()
    shop.log([row(numbers("train")[-1], "refund", input={"message": TOLD})])
    text = proposed(shop)
    assert RULES["refund"].lower() in text
    assert "ferrante" not in text
    assert "dialysis" not in text


def test_a_title_from_before_the_window_gives_nobody_away(shop, endpoint):
    old = {"quotation": "refund", "cause": "prompt"}
    old["mistake"] = "The agent sent Ferrante's request for money back to general, not to billing."
    working = dict(endpoint.script)
    endpoint.script["diagnose"] = lambda _: old
    endpoint.script["name"] = lambda _: {"title": "Sends ferrante to general"}
    shop.log([row(numbers("train")[-1], "refund", ago=18, input={"message": TOLD})])
    shop.observe()
    endpoint.script = working
    shop.traffic()
    text = proposed(shop)
    assert "ferrante" not in text
    assert "… to general" in text
    assert not any("Ferrante" in request.text for request in endpoint.made("propose"))
