import json
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import JUDGED, numbers, row


def wide(text):
    return "".join(chr(ord(sign) + 0xFEE0) for sign in text)


HEX = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"
KEY = "sk-" + "a1B2" * 8
SAME = {
    "EMAIL": [
        "pat.o'neil+x@mail.example.com",
        "Pat.O'Neil+x@MAIL.example.com",
        "pat.o'neil%2Bx%40mail.example.com",
    ],
    "PHONE": [
        "+1 (415) 555-0123",
        "415-555-0123",
        "(415) 555 0123",
        "+14155550123",
        wide("415-555-0123"),
    ],
    "CARD": ["4111 1111 1111 1111", "4111-1111-1111-1111", "4111111111111111"],
    "SECRET": [KEY],
    "IBAN": ["DE89 3704 0044 0532 0130 00", "DE89370400440532013000"],
}


def test_an_address_or_a_code_in_another_language_is_redacted():
    assert not re.search("иван|123", Redactor().text("Пишите: иван@почта.рф, Prüfziffer 123"))


HARMLESS = [
    "On 2026-11-01 at 10:30:00+01:00, order 88231 cost $1,234.56 (+12345.678).",
    "550e8400-e29b-41d4-a716-446655440000 and 1790000000123456789 and 0.4111111111111111",
    "4111 1111 1111 1112 fails Luhn's check; v1.2.3, 192.168.10.100 and lodash@4.17.21",
    "My password is wrong. The task-list-for-the-whole-team uses max_tokens=100000.",
    "My password is expired/locked. Basic troubleshooting/diagnostics. logo@2x.png, +1 250 000",
    "def login(secret: Optional[str], api_key: SecretStr, password=os.environ['PW'])",
    "git clone git@github.com:shop/agent.git, then export API_KEY=$OPENAI_KEY",
    "Invoice 0042-123456, order no. 0171-2345678 and ticket #234-567-8901",
    "Sales grew by +25 000 000, and then by +33 100 000 000.",
    "Parcel 4000000000006 and 5000000000005 left. Order id 4111111111111111 is open.",
    f"Commit {HEX}, next_page_token={HEX}, the token count is 1200",
    "Scores: 41 11 11 11 11 11 11 11 27 35 18 44. Call me on 2026-11-01.",
]
PRIVATE = [
    ("Authorization: Token {}", HEX),
    ("GITHUB_TOKEN={}", HEX),
    ("https://api.example.com/v1?key={}&x=1", HEX),
    ("Cookie: theme=dark; sid={}", HEX),
    ("cvv {}", "737"),
    ("DB_PASSWORD={}", "sunshine"),
    ("Mein Passwort ist {}", "Sonne2026!"),
    ("/reset?user={}", "ada%40example.com"),
    ("{}", wide("4111111111111111")),
    ("电话是{}。", wide("13912345678")),
    ("Mi teléfono es {}", "612 345 678"),
    ("Dial {} now", "0044 20 7946 0958"),
    ("My number is {}", "٠٥٠١٢٣٤٥٦٧"),
    ("SSN {}", "536-90-4399"),
    ("Pay with {} today", "6200 0000 0000 0000 000"),
    ("Pay with {} today", "3852 0000 0232 37"),
    ("Pay with {} today", "3782 8224 6310 005"),
    ("Pay with {} today", "41 11 11 11 11 11 11 11"),
    ("Pay with {} today", "4111 - 1111 - 1111 - 1111"),
    ("Pay with {} today", "4111.1111.1111.1111"),
    ("Pay with {} today", "41111111\n11111111"),
    ("In 2026 {} 12 28", "4111 1111 1111 1111"),
    ("My old card is {}", "4222222222222"),
]


@pytest.mark.parametrize("kind", SAME)
def test_one_value_has_one_stand_in_however_it_is_written(kind):
    (found,) = {Redactor().text(f"Use {value}, please.") for value in SAME[kind]}
    assert re.fullmatch(rf"Use \[{kind}_\w+\], please\.", found)


@pytest.mark.parametrize(("around", "value"), PRIVATE)
def test_a_private_value_goes_whole(around, value):
    before, after = around.split("{}")
    found = Redactor().text(around.format(value))
    assert re.fullmatch(rf"{re.escape(before[:5])}.*\[[A-Z]+_\w+\].*", found)
    assert found.endswith(after[-2:])
    assert not set(re.findall(r"\w{3,}", value)) & set(re.findall(r"\w{3,}", found))


def test_numbers_that_end_alike_have_their_own_stand_ins():
    phones = ["+1 212 555 0123", "+1 312 555 0123", "+44 20 7946 0958", "+1 207 946 0958"]
    assert len(set(map(Redactor().text, phones))) == 4


@pytest.mark.parametrize("piece", ["_eyJ", "-eyJ", "token:", "cookie:", "4 ", "a%40", "tel "])
def test_a_long_repetition_is_read_to_its_end(piece):
    assert "pat@" not in Redactor().text(piece * 50_000 + " pat@example.com 4155550123")


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_are_left(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize("around", ["7,{},12", "-{}/12/27", "...{} 12 times", "是{}谢谢", "({})"])
def test_a_value_is_found_in_any_surroundings(around):
    text = Redactor().text
    for value in [forms[0] for forms in SAME.values()][:3]:
        assert text(around.format(value)) == around.format(text(value))


@pytest.mark.parametrize(
    "value",
    [
        "password is: hunter22",
        "**Password:** Tr0ub4dor&hunter22",
        "Phone: 98765 43210",
        "(415)5550123x12",
        {"phone": {"home": 4155550123.0}, "card": "4111\xa01111\xa01111\xa01111"},
    ],
)
def test_other_spellings(value):
    assert not re.search(
        "hunter|43210|555|1111", re.sub(r"\[\w+\]", "", str(Redactor().value(value)))
    )


def test_json_inside_text_stays_json_and_field_names_count():
    inner = {"note": "Write to\npat@example.com", "Phone": 4155550123, "api_key": "abc", "n": 7}
    redactor = Redactor({"order": r"#(?P<value>\d+)"}, keep=["Help@shop.example"])
    found = redactor.value({"raw": json.dumps(inner), "text": "Order #12: help@shop.example"})
    assert json.loads(found["raw"]) == {
        "note": f"Write to\n{redactor.text('pat@example.com')}",
        "Phone": redactor.text("415-555-0123"),
        "api_key": redactor.value({"password": "abc"})["password"],
        "n": 7,
    }
    assert re.fullmatch(r"Order #\[ORDER_\w+\]: help@shop.example", found["text"])
    assert "abc" not in found["raw"]


@given(
    st.lists(st.sampled_from([*(v for vs in SAME.values() for v in vs), "password: ", "\\n", "7"]))
)
def test_redacting_twice_changes_nothing(pieces):
    redactor = Redactor({"number": r"\d{3}"})
    once = redactor.text(" ".join(pieces))
    assert redactor.text(once) == once


def test_nothing_personal_reaches_the_store_or_a_model(shop, endpoint, tmp_path):
    values = [forms[0] for forms in SAME.values()]
    text = f"About my refund: {' and '.join(values)}"
    cited = {"name": "cited", "description": "Cites.", "check": {"kind": "quotes_input"}}
    shop.rubric(JUDGED, cited)
    shop.log([row(n, input=text, output=values, subject=values[0]) for n in numbers("train")[:2]])
    shop.log([row(9, time=values[1]), row(8, id=f"chat:{values[1]}", output=None)])
    asked = [{"role": "system", "content": f"Serve {values[0]}"}, {"role": "user", "content": text}]
    span = runs.spans()[0] | {
        "attributes": runs.genai(asked, {"role": "assistant", "content": KEY})[0]
    }
    (shop.folder / "traces/spans.json").write_text(json.dumps(runs.otlp([span])))
    shop.observe()
    with shop.session() as session:
        scores = [
            s
            for week in session.store.traces.per_week()
            for s in session.store.findings.scores(week)
        ]
        version = session.store.traces.by_id([runs.TRACE])[runs.TRACE].prompt_version
    assert [s.level for s in scores if s.dimension == "cited" and s.level] == [3, 1, 3, 3]
    assert version == version_of(asked[0]["content"])
    stored = b"".join(file.read_bytes() for file in (tmp_path / "home").glob("rsi.db*"))
    seen = stored.decode("latin-1") + "".join(request.text for request in endpoint.requests)
    assert "[EMAIL_" in endpoint.requests[0].text
    assert [value for value in values if value in seen] == []


def test_another_key_is_refused_since_it_would_split_subjects_anew(shop):
    shop.traffic(2)
    shop.observe()
    before = Redactor().text("pat@example.com")
    os.environ["RSI_REDACTION_KEY"] = "another"
    assert Redactor().text("pat@example.com") != before
    shop.traffic(2, start=2)
    with shop.session() as session, pytest.raises(RsiError, match="RSI_REDACTION_KEY is not what"):
        import_traces(session.agent, session.store)


def test_a_decimal_with_as_many_digits_as_a_card_is_left():
    numbers = [48.59276965628126, 5442.354114772292, 5.190073092314018, 47648555.61518734]
    assert Redactor().value(numbers) == numbers
