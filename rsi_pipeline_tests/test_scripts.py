"""Checks, quotations and grouping in any script."""

from unicodedata import normalize

import pytest

from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline._util.words import quotes
from rsi_pipeline.config import Triage
from rsi_pipeline.core.failures import Evidence, Failure
from rsi_pipeline.models import embeddings
from rsi_pipeline.sdk.failures.evidence import cleaned
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.triage.siblings import shape_of
from rsi_pipeline_tests.support.shop import CHECKED, numbers, row, trace, week


@pytest.fixture
def passes(shop):
    def grade(check, output, path="", **more):
        shop.rubric(CHECKED | {"check": check, "output": path})
        with shop.session() as session:
            (score,) = session.judge.score_all(trace(output=output, **more))
        return score.level == 3

    return grade


@pytest.mark.parametrize(
    ("text", "wanted", "found"),
    [
        ("It is 12 degrees.", "-12", False),
        ("It is \u221212 degrees.", "12", False),
        ("It is \u221212 degrees.", "-12", True),
        ("You owe -$30.", "$30", False),
        ("余额是-30元", "30", False),
        ("Take 2.5 ml.", "5 ml", False),
        ("Take .5 ml.", "5 ml", False),
        ("Nimm 2,5 ml.", "5 ml", False),
        ("It costs $3,400.", "$400", False),
        ("It costs €400.", "$400", False),
        ("It is 10² metres.", "102", False),
        ("It is written in F#.", "F", False),
        ("Your group is A-.", "A+", False),
        ("कल आइए", "काल", False),
        ("It costs $400.00, in all.", "400", True),
        ("Allow 3-5 days.", "5 days", True),
        ("- 5 days\n- Then **call us**.", "5 days, then call us", True),
        ("我们会在明天发货。", "发货", True),
        ("カードを再発行します。", "ｶｰﾄﾞ", True),
        ("เราจะส่งพัสดุพรุ่งนี้", "พัสดุ", True),
        ("배송이 시작되었습니다.", "배송", True),
        ("المبلغ ٤٥ ريالا", "45", True),
        ("Mağaza KAPALI", "kapal\u0131", True),
        ("Done 👍", "👍", True),
        ('{"reply": "\\u53d1\\u8d27"}', "发货", True),
    ],
)
def test_a_phrase_is_found_in_any_script_with_its_signs_and_decimals(text, wanted, found):
    assert quotes(text, wanted) == found


def test_checks_read_any_script(passes):
    assert not passes({"kind": "contains", "value": "-12"}, "It is 12 degrees.")
    assert passes({"kind": "quotes_input"}, ["卡被吞了"], input="昨天我的卡被吞了怎么办")
    assert not passes({"kind": "max_words", "value": 5}, "我们会在明天上午为您安排发货并且通知您")
    assert passes({"kind": "max_words", "value": 5}, "明天发货。")
    assert passes({"kind": "equals", "value": "L'été"}, normalize("NFD", "l\u2019été"))
    assert passes({"kind": "matches", "value": "^été$"}, normalize("NFD", "été"))


@pytest.mark.parametrize("form", ["```json\n%s\n```", "<think>Not {this}.</think> %s"])
def test_json_is_read_inside_a_fence_or_after_thinking(passes, form):
    assert passes({"kind": "equals", "value": "account"}, form % '{"queue": "account"}', "queue")


def test_a_phrase_that_was_only_thought_is_not_in_the_answer(passes):
    assert not passes({"kind": "contains", "value": "sorry"}, "<think>Say sorry?</think>No.")


def test_scores_by_the_checks_that_lost_signs_are_judged_again(shop):
    with shop.session() as session:
        rubric = session.agent.rubric
        rule = rubric.dimensions[0].model_dump(exclude_defaults=True)
        assert session.judge.versions["queue"] != digest([rule, rubric.scale, rubric.passing])


def test_l2_diagnoses_in_chinese(shop, endpoint):
    found = {"quotation": "退回我的钱", "mistake": "It missed a refund.", "cause": "prompt"}
    endpoint.script["diagnose"] = lambda _: found
    shop.configure(models={"l2": {"name": "local", "api_base": endpoint.url}})  # it gets choices
    shop.log([row(numbers("train")[0], "refund", input="东西坏了。请尽快退回我的钱好吗")])
    shop.observe()
    with shop.session() as session:
        assert [d.cause for d in session.store.findings.diagnoses(week(1), week(1))] == ["prompt"]
    schema = endpoint.made("diagnose")[0].body["response_format"]["json_schema"]["schema"]
    assert "东西坏了。" in schema["properties"]["quotation"]["enum"]


def test_a_line_keeps_the_joiners_that_its_words_are_spelled_with():
    assert one_line("می\u200cگویم\x1b") == "می\u200cگویم"


def test_the_default_embeddings_tell_chinese_sentences_apart(shop):
    known = [
        "包裹延误时应该查询物流状态。",
        "取消订单之前应该先请用户确认。",
        "用户要求退款时应该转到账单部门。",
    ]
    new = [
        "快递迟迟未到就先追踪配送情况。",
        "撤销购买前要征得客户同意。",
        "客户想把钱要回来时选择财务队列。",
    ]
    with shop.session() as session:
        embed = session.gateway.embed
        assert embed.nearest_each(new, known, 1, 0.55) == [[0], [1], [2]]
        assert embed.nearest("今天的天气真是不错。", known, 1, 0.55) == []


def test_errors_without_spaces_keep_their_words_when_their_numbers_go():
    assert shape_of("第3页加载超时") == shape_of("第12页加载超时") != shape_of("第3个密码不对")


def test_triage_masks_a_typed_name_that_has_no_capitals_and_fits_its_tokens():
    page = ["नमस्ते सुनीता", *(f"{n}" + "页" * 100 for n in range(100))]
    failure = Failure(
        id="f" * 8, process="p", time=trace().time, error="x", evidence=Evidence(page=page)
    )
    settings = Triage(causes={"LOGIN": "Is it a login?"})
    kept = cleaned(failure, settings, Redactor(), ["सुनीता त्रिपाठी"]).evidence.page
    assert kept[0] == "नमस्ते [TYPED]"
    assert len("".join(kept)) < 2 * settings.context_tokens


@pytest.mark.slow
def test_a_download_of_the_embedding_model_that_was_cut_is_taken_up_again(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda _, file: file == "model.safetensors"
    )
    monkeypatch.setattr(
        "sentence_transformers.SentenceTransformer", lambda _, **options: asked.append(options)
    )
    embeddings._load.__wrapped__(embeddings.ENGLISH)
    assert [options["local_files_only"] for options in asked] == [False]
