"""Every role against every provider, through litellm, with nothing set but the name and the key."""

import os
import re
import time
from contextlib import closing

import pytest

from benchmarks import billing
from rsi_pipeline._util.errors import ModelDown, RsiError
from rsi_pipeline.config import ROLES
from rsi_pipeline.config.loop import SHORT_VIEW
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.models import health
from rsi_pipeline.models.library import litellm
from rsi_pipeline.onboarding import checkup
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.providers import PROVIDERS, VLLM, Azure, Bedrock, Ollama, OpenAI
from rsi_pipeline_tests.support.providers.base import FILTERED, KEY, REFUSED
from rsi_pipeline_tests.support.shop import JUDGED, row, trace, week

pytestmark = pytest.mark.litellm
LISTED = {
    "name": "listed",
    "description": "The queue is named.",
    "checklist": {"gather": ["The queue"], "questions": [{"ask": "Is a queue named?"}]},
}


def against(*kinds, having=None):
    kinds = [kind for kind in kinds or PROVIDERS if not having or getattr(kind, having)]
    return pytest.mark.parametrize("server", kinds, ids=lambda kind: kind.title, indirect=True)


@pytest.fixture
def server(request, shop):
    """Its address is given as it would be for a private link to that provider."""
    with closing(request.param()) as server:
        os.environ |= server.environment
        server.script["grade"] = lambda request: (
            {"evidence_1": ["billing"], "answer_1": "yes"}
            if "- answer_1" in request.text
            else script.grade(request)
        )
        shop.configure(models=dict.fromkeys(ROLES, server.name), judge={"votes": 3})
        shop.rubric(JUDGED)
        yield server


def with_words(number, words, **changes):
    return row(number, input={"message": f"About my password {number}. {words}"}, **changes)


def judge_weeks(shop):
    with shop.session() as session:
        imports.import_traces(session.agent, session.store)
        loop.score(session, sorted(session.store.traces.per_week()))
        return {score.trace_id: score for score in session.store.findings.scores(week(1))}


def score_of(shop, asked):
    with shop.session() as session:
        return session.judge.score_all(asked)[0]


@against()
def test_each_role_works_and_is_booked_at_the_price_paid(shop, server):
    shop.rubric(JUDGED, LISTED)
    shop.log([row(n, input={"message": f'My "refund" {n}.\nIt is late. ' * 200}) for n in range(6)])
    with shop.session() as session:
        checked = checkup.check_agent(session.agent, session.store, session.judge, session.program)
        assert list(checked.calls) == list(ROLES)
        imports.import_traces(session.agent, session.store)
        loop.score(session, [week(1)])
        loop.diagnose(session, [week(1)])
        levels = {
            (score.dimension, score.level) for score in session.store.findings.scores(week(1))
        }
        diagnoses = session.store.findings.diagnoses_of(list(session.store.traces.ids()))
        spent = session.store.ledger.spent()
    assert levels == {("fit", 1), ("listed", 3)}
    assert {diagnosis.cause for diagnosis in diagnoses} == {"prompt"}
    # A deployment's name says nothing, so its first calls show what it takes.
    assert len(server.rejections) == (2 if isinstance(server, Azure) else 0)
    paid = server.billed_input + server.billed_output
    assert spent.dollars == (pytest.approx(paid) if server.prices else None)


@against(having="prices")
def test_l1_pays_about_a_third_of_what_each_vote_alone_costs_on_a_long_trace(shop, server):
    traces = [trace(n, input={"message": f"My password {n}. " * 2000}) for n in range(3)]
    before, after = billing.billed(type(server), traces)
    assert after < before * (0.36 if server.title == "Gemini" else 1 / 3)


@against(OpenAI, VLLM)
@pytest.mark.parametrize("dimensions", [[JUDGED], [JUDGED, LISTED]])
def test_the_rule_goes_first_unless_a_cache_can_share_the_trace(shop, server, dimensions):
    shop.rubric(*dimensions)
    score_of(shop, trace())
    is_first = "The rule:" in str(server.calls[-1][2]["messages"][0])
    assert is_first != bool(server.prices and dimensions[1:])


@against(OpenAI, Azure, Ollama)
def test_thinking_that_is_cut_gets_more_room_and_is_paid_for_twice_only_once(shop, server):
    server.thinking = 15_000
    shop.configure(models={"l1": {"name": server.name, "max_tokens": 64}}, judge={"votes": 1})
    assert score_of(shop, trace(0)).level == 1
    before = len(server.calls)
    assert score_of(shop, trace(3)).level == 3
    assert sum("show" not in path for path, *_ in server.calls[before:]) == 1


@against(OpenAI)
def test_a_model_that_reasons_works_within_a_small_budget(shop, server):
    shop.configure(budget={"dollars": 0.15})  # less than the usual room for two replies costs
    assert score_of(shop, trace(0)).level == 1
    assert server.billed_input + server.billed_output < 0.15


@against(having="has_quota")
def test_a_filtered_or_refused_trace_is_unscored_and_the_rest_goes_on(shop, server):
    words = [REFUSED, FILTERED if server.has_filter else REFUSED]
    shop.log(with_words(n, words[n % 2]) for n in range(6))
    shop.traffic(2, start=10)
    judge_weeks(shop)
    judge_weeks(shop)  # which has only those to try
    shop.traffic(2, start=20)
    scores = judge_weeks(shop)
    assert [scores[f"t{n}"].level for n in (10, 11, 20, 21)] == [1, 3, 1, 1]
    assert all(re.search("filter refused|model refused", scores[f"t{n}"].note) for n in range(6))
    assert {scores[f"t{n}"].level for n in range(6)} == {None}


@against(having="has_quota")
def test_a_quota_of_a_minute_is_waited_out(shop, server, monkeypatch):
    assert score_of(shop, trace(3)).level == 3
    monkeypatch.setattr(health, "FIRST_PAUSE_SECONDS", 0.005)  # so that a minute takes 0.6 seconds
    server.limited_until, before = time.monotonic() + 0.6, len(server.rejections)
    assert score_of(shop, trace(0)).level == 1
    is_told = server.title not in ("Bedrock", "OpenRouter")
    assert len(server.rejections) - before <= (2 if is_told else 12)


@against(having="has_balance")
def test_an_empty_balance_is_named_at_once(shop, server):
    server.is_broke = True
    with pytest.raises(ModelDown, match=r"no credit left\. Add credit|quota for the day"):
        score_of(shop, trace())
    assert len(server.calls) == 1


@against(*(kind for kind in PROVIDERS if kind is not Ollama))
def test_a_wrong_key_is_named_at_once(shop, server):
    os.environ |= {name: "wrong" for name, value in server.environment.items() if value == KEY}
    with pytest.raises(ModelDown, match="Check its name, address and key"):
        score_of(shop, trace())
    assert len(server.calls) == 1


@against(Bedrock)
def test_bedrock_takes_a_profile_of_the_machine(shop, server, tmp_path):
    del os.environ["AWS_BEARER_TOKEN_BEDROCK"]
    keys = tmp_path / "credentials"
    keys.write_text("[default]\naws_access_key_id = AKID1\naws_secret_access_key = secret\n")
    os.environ["AWS_SHARED_CREDENTIALS_FILE"] = str(keys)
    assert score_of(shop, trace(3)).level == 3


@against()
def test_a_trace_past_the_context_is_never_judged_on_a_part_that_the_server_chose(shop, server):
    server.context = 8192
    score = score_of(shop, trace(input={"message": "My password. " * 4000}))
    assert (score.level, score.note) == (None, "The evidence does not fit the judge's context.")


@against(Ollama)
def test_ollama_reads_past_its_default_context_or_says_that_it_cannot(shop, server):
    long = trace(3, input={"message": "My password. " * 2000})
    assert score_of(shop, long).level == 3
    shop.configure(models={"l1": {"name": "qwen3", "api_base": f"{server.url}/v1"}})
    assert (score_of(shop, trace(3)).level, score_of(shop, long).level) == (3, None)
    shop.configure(models={"l1": server.name})
    server.knows_truncate, server.context = False, 8192
    assert score_of(shop, trace(3, input={"message": "My password. " * 4000})).level is None


@against(OpenAI)
def test_l2_is_shown_what_its_context_holds_unless_the_budget_is_small(shop, server):
    notes = [{"kind": "tool", "name": "read", "result": f"Page {n}. " * 300} for n in range(30)]
    shop.log([row(n, steps=notes) for n in range(0, 12, 3)])
    judge_weeks(shop)
    with shop.session() as session:
        loop.diagnose(session, [week(1)])
    asked = [text for *_, body in server.calls if "quotation" in (text := str(body))]
    assert asked and all("Page 15. " * 300 in text for text in asked)
    shop.configure(budget={"dollars": 1})
    with shop.session() as session:
        assert session.gateway.view("l2") == SHORT_VIEW


@against(VLLM)
def test_a_reply_gets_the_room_that_a_small_context_leaves(shop, server):
    assert score_of(shop, trace(3, input={"message": "My password. " * 1700})).level == 3


@against(VLLM)
@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("openai/gpt-oss-120b", "openai/gpt-oss-120b"),
        ("anthropic/claude-sonnet-5.5", "anthropic/claude-sonnet-5.5"),
        ("openai/qwen3", "qwen3"),  # as litellm's own users write it
    ],
)
def test_an_openai_compatible_server_gets_the_name_as_written(shop, server, name, served):
    server.served = served
    keyed = {"api_base": f"{server.url}/v1", "api_key_env": "HOSTED_VLLM_API_KEY"}
    shop.configure(models={"l1": {"name": name} | keyed})
    assert score_of(shop, trace(3)).level == 3
    assert server.calls[0][2]["model"] == name


@against(OpenAI, Azure, VLLM)
def test_any_parameter_can_be_given(shop, server):
    given = {"reasoning_effort": "low", "seed": 7}
    shop.configure(models={"l1": {"name": server.name, "parameters": given}})
    assert score_of(shop, trace(3)).level == 3
    assert server.calls[-1][2].items() >= given.items()


def test_no_parameter_can_move_a_call_or_its_key(shop):
    shop.configure(models={"l1": {"name": "a/b", "parameters": {"base_url": "http://127.0.0.1"}}})
    with pytest.raises(RsiError, match="`base_url` cannot be set here; use `api_base`"):
        shop.session()


@against(OpenAI)
@pytest.mark.parametrize("size", [3, 100])
def test_a_run_in_which_every_judgment_fails_is_a_failure(shop, server, rsi, size):
    server.script["grade"] = lambda _: ""
    shop.configure(models={"concurrency": 1})
    shop.traffic(size)
    assert "cannot be used: the reply is not in the form" in rsi("check", shop.folder).error
    assert f"Every judgment by {server.name} failed" in rsi("run", shop.folder).error
    assert len(server.calls) < 40


def test_the_manual_names_the_tested_models_once_and_none_is_about_to_end():
    pages = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    rows = re.findall(r"^\| ([\w ]+) \| `(\S+/\S+)` \| (.*?) \|", pages.pop("models.md"), re.M)
    assert [(title, name) for title, name, _ in rows] == [(p.title, p.name) for p in PROVIDERS]
    for kind, (*_, variables) in zip(PROVIDERS, rows, strict=True):
        with closing(kind()) as server:
            assert all(name in variables for name, v in server.environment.items() if v == KEY)
    table = litellm().model_cost
    hosted = [kind.served for kind in PROVIDERS if kind.prices and "/" not in kind.served]
    assert not [name for name in hosted if table[name].get("deprecation_date")]
    elsewhere = re.findall(
        r"\b(?:openai|anthropic|gemini)/[\w.-]*\d[\w.-]*", "".join(pages.values())
    )
    assert not elsewhere
