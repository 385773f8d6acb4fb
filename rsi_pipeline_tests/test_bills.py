"""Every token that the provider bills is booked, and no second draw flatters an edit."""

import json
import math
import os
import random
from contextlib import closing, suppress

import pytest

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline_tests.support import forms
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.providers import Anthropic, Bedrock, Gemini, OpenAI
from rsi_pipeline_tests.support.providers.base import Said
from rsi_pipeline_tests.support.requests import FINAL, SAID, USER, Server, message, response
from rsi_pipeline_tests.support.shop import row
from rsi_pipeline_tests.test_own_calls import post, proxied, server  # noqa: F401

pytestmark = pytest.mark.litellm


class Looping(OpenAI):
    """Under the new rule, 35% of its replies think in a loop until whatever limit they have."""

    def __init__(self):
        super().__init__()
        self.rng = random.Random(1)

    def say(self, messages, schema, limit, *, enforced=True):
        text = "".join(text for _, text in messages)
        if RULES["refund"] not in text:
            is_right = int(text.rpartition("case c")[2][:5]) % 10 < 7
            return Said(json.dumps({"queue": "billing" if is_right else "general"}), 1500, False)
        loops = self.rng.random() < 0.35
        return Said("", limit, True) if loops else Said('{"queue": "billing"}', 1500, False)


def test_an_edit_that_makes_the_model_loop_is_not_accepted(shop):
    """Today's prompt is right on 70%, and the edit on 65%."""
    with closing(Looping()) as model:
        os.environ |= model.environment
        shop.configure(models={"agent": OpenAI.name})
        shop.log(
            row(n, "refund", output={"queue": "billing" if n % 10 < 7 else "general"})
            for n in range(240)
        )
        _, trial = shop.round()
    before, after = trial.verdict.usage
    assert (trial.verdict.accepted, after.written > 2 * before.written) == (False, True)
    assert "gain is proven" not in trial.verdict.reason


def streaming_thinker(bill):
    """As OpenAI: usage is streamed only on request, and thinking is billed and not shown."""

    def answer(body):
        read = math.ceil(sum(len(m["content"]) for m in body["messages"]) / 4)
        written = min(2000, body.get("max_completion_tokens") or 2000)
        bill.append((read, written))
        about = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        chunks = [
            {"choices": [{"index": 0, "delta": FINAL}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        ]
        usage = {"prompt_tokens": read, "completion_tokens": written}
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage | {"total_tokens": read + written}})
        return forms.events(*(about | chunk for chunk in chunks), named=False)

    return answer


def test_a_streamed_call_keeps_to_the_cap_on_dollars(shop):
    import openai

    bill = []
    with closing(Server(streaming_thinker(bill))) as model:
        os.environ |= {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "sk-ours"}
        roles = dict.fromkeys(("agent", "l1", "l2", "proposer"), OpenAI.name)
        shop.configure(models=roles, budget={"dollars": 1.0})
        with proxied(shop) as (ticket, session):
            client = openai.OpenAI(base_url=ticket.api_base, api_key="none")
            with suppress(openai.APIStatusError):
                for _ in range(150):
                    stream = client.chat.completions.create(model="m", messages=[USER], stream=True)
                    assert all(chunk.choices for chunk in stream)
            booked = session.store.ledger.spent().dollars
    paid = sum(read * 2 + written * 10 for read, written in bill) / 1e6
    assert booked == pytest.approx(paid)
    assert 0.5 < paid <= 1


def test_a_streamed_calls_tokens_are_the_providers(shop):
    from langchain_openai import ChatOpenAI

    bill = []
    with closing(Server(streaming_thinker(bill))) as model:
        os.environ |= {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "sk-ours"}
        shop.configure(models={"agent": OpenAI.name})
        with proxied(shop) as (ticket, _):
            chat = ChatOpenAI(model=OpenAI.served, base_url=ticket.api_base, api_key="none")
            list(chat.stream([("system", "Be kind to the customer. " * 800), ("user", "Hi")]))
    assert (ticket.tokens - ticket.written, ticket.written) == bill[0]


def test_geminis_thinking_is_booked(shop):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 2120}
    choice = {"index": 0, "message": FINAL, "finish_reason": "stop"}
    with closing(Server(lambda _: (200, {"choices": [choice], "usage": usage}))) as model:
        os.environ |= {"GEMINI_API_BASE": f"{model.url}/v1beta", "GEMINI_API_KEY": "k"}
        shop.configure(models={"agent": Gemini.name})
        with proxied(shop) as (ticket, session):
            post(ticket, "chat/completions", {"model": "agent", "messages": [USER]})
            spent = session.store.ledger.spent()
    assert (spent.tokens, spent.dollars) == (2120, pytest.approx((75 + 2020 * 3.75) / 1e6))


SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
PRICED = {
    "priority": (
        OpenAI,
        {"service_tier": "priority"},
        {"service_tier": "priority", "usage": {"input_tokens": 10_000, "output_tokens": 1000}},
        0.06,
    ),
    "web_search": (
        OpenAI,
        {"tools": [{"type": "web_search"}]},
        {"output": [SEARCH, message(SAID)], "usage": {"input_tokens": 3000, "output_tokens": 200}},
        0.018,
    ),
    "cache_for_an_hour": (
        Anthropic,
        {"max_tokens": 100, "cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {
            "content": [{"type": "text", "text": SAID}],
            "usage": {"input_tokens": 5, "output_tokens": 9, "cache_creation_input_tokens": 10_000}
            | {"cache_creation": {"ephemeral_1h_input_tokens": 10_000}},
        },
        0.0401,
    ),
}


@pytest.mark.parametrize("case", PRICED)
def test_the_agents_call_is_booked_at_the_price_paid(shop, server, case):  # noqa: F811
    """The prices are those of litellm's own table."""
    kind, asked, said, price = PRICED[case]
    route = "responses" if kind is OpenAI else "messages"
    server.forms[route] = lambda *_: (200, response("r", message(SAID)) | said)
    shop.configure(models={"agent": kind.name})
    with proxied(shop) as (ticket, session):
        turns = {"input" if kind is OpenAI else "messages": [USER]}
        post(ticket, route, {"model": "agent"} | turns | asked).raise_for_status()
        assert session.store.ledger.spent().dollars == pytest.approx(price)


def test_a_count_of_tokens_is_free(shop, server):  # noqa: F811
    server.forms["count_tokens"] = lambda *_: (200, {"input_tokens": 5000})
    shop.configure(models={"agent": Anthropic.name})
    with proxied(shop) as (ticket, session):
        asked = {"model": "agent", "messages": [{"role": "user", "content": "word " * 4000}]}
        post(ticket, "messages/count_tokens", asked).raise_for_status()
        assert (ticket.tokens, session.store.ledger.spent().dollars) == (0, 0)


def test_a_request_that_continues_a_response_keeps_to_the_cap(shop, server):  # noqa: F811
    """Each request is small, and the provider bills the whole conversation again."""

    def answer(*_):
        usage = {"input_tokens": 3000 * len(server.calls), "output_tokens": 10}
        return 200, response(f"r{len(server.calls)}", message(SAID)) | {"usage": usage}

    server.forms["responses"] = answer
    shop.configure(budget={"tokens": 100_000})
    with proxied(shop) as (ticket, session):
        for n in range(12):
            item = {"type": "function_call_output", "call_id": f"c{n}", "output": "x" * 9000}
            post(ticket, "responses", {"previous_response_id": f"r{n}", "input": [item]})
        assert session.store.ledger.spent().tokens <= 100_000


def test_messages_to_bedrock_keep_their_beta_header(shop):
    def answer(body):
        status, reply = forms.messages(body | {"model": "m", "stream": False}, False)
        return status, reply

    with closing(Server(answer)) as model:
        os.environ |= {"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_BEDROCK_RUNTIME_ENDPOINT": model.url}
        shop.configure(models={"agent": Bedrock.name})
        with proxied(shop) as (ticket, _):
            import anthropic

            anthropic.Anthropic(base_url=ticket.api_base, api_key="none").beta.messages.create(
                model="agent", max_tokens=100, messages=[USER], betas=["context-1m-2025-08-07"]
            )
    _, headers, body = model.calls[-1]
    assert "context-1m" in f"{headers} {body}"


@pytest.mark.parametrize("name", ["azure/d", "anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol"])
def test_no_key_goes_to_another_server(shop, name):
    keys = "OPENAI_API_KEY AZURE_API_KEY AZURE_AD_TOKEN AZURE_OPENAI_AD_TOKEN ANTHROPIC_API_KEY"
    os.environ |= {key: f"secret-{key}" for key in [*keys.split(), "ANTHROPIC_AUTH_TOKEN"]}
    with closing(Server(lambda _: (404, {"error": {"message": "Not found"}}))) as other:
        shop.configure(models={"agent": {"name": name, "api_base": other.url}})
        with shop.session() as session, suppress(ModelDown):
            session.gateway.complete("agent", [USER])
        with proxied(shop) as (ticket, _):
            post(ticket, "messages", {"model": "agent", "max_tokens": 9, "messages": [USER]})
    assert other.calls
    assert [v for _, headers, _ in other.calls for v in headers.values() if "secret" in v] == []
