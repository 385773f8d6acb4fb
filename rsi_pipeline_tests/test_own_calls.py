"""What the user's agent sends to `api_base` reaches the provider as it was sent."""

import asyncio
import os
from contextlib import closing, contextmanager
from functools import partial

import httpx
import pytest

from rsi_pipeline._util.errors import CallFailed, Filtered, ModelDown, RsiError
from rsi_pipeline.runners.proxy import Proxy
from rsi_pipeline_tests.support import forms
from rsi_pipeline_tests.support.forms import ANSWER, CACHED, READ, WRITTEN
from rsi_pipeline_tests.support.providers import Anthropic, OpenAI
from rsi_pipeline_tests.support.shop import trace

ASKED = [{"role": "user", "content": "Where is my parcel?"}]
CHAT = {"model": "agent", "messages": ASKED}


def track(parcel: str) -> str:
    """Finds a parcel."""
    return f"{parcel} is at depot 4"


def openai_chat(api_base, stream):
    import openai

    own = {"reasoning_effort": "high", "max_completion_tokens": 50_000, "seed": 7, "stream": stream}
    own |= {"stream_options": {"include_usage": True}} if stream else {}
    client = openai.OpenAI(base_url=api_base, api_key="none")
    reply = client.chat.completions.create(model=OpenAI.served, messages=ASKED, **own)
    return (
        next(iter(reply)).choices[0].delta.content if stream else reply.choices[0].message.content
    )


def openai_responses(api_base, stream):
    import openai

    own = {"reasoning": {"effort": "high"}, "store": False, "stream": stream}
    client = openai.OpenAI(base_url=api_base, api_key="none")
    reply = client.responses.create(model=OpenAI.served, input=ASKED, **own)
    return (list(reply)[-1].response if stream else reply).output_text


def anthropic_messages(api_base, stream):
    import anthropic

    client, turns = anthropic.Anthropic(base_url=api_base, api_key="none"), list(ASKED)
    own = {
        "model": Anthropic.served,
        "max_tokens": 9000,
        "thinking": {"type": "adaptive"},
        "tools": [{"name": "track", "input_schema": {"type": "object"}}],
        "extra_headers": {"anthropic-beta": "a-feature"},
    }
    while True:
        if stream:
            with client.messages.stream(messages=turns, **own) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(messages=turns, **own)
        if (last := reply.content[-1]).type == "text":
            return last.text
        result = {"type": "tool_result", "tool_use_id": last.id, "content": track(**last.input)}
        turns += [{"role": "assistant", "content": reply.content}]
        turns += [{"role": "user", "content": [result]}]


def langgraph(api_base, stream):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    own = {"streaming": stream, "stream_usage": True, "reasoning_effort": "low"}
    model = ChatOpenAI(model=OpenAI.served, base_url=api_base, api_key="none", **own)

    def think(state):
        return {"messages": model.bind_tools([track]).invoke(state["messages"])}

    graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode([track]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    graph.add_conditional_edges("think", tools_condition)
    return graph.compile().invoke({"messages": ASKED})["messages"][-1].text


def openai_agents(api_base, stream):
    import openai

    import agents

    async def run():
        agents.set_tracing_disabled(True)
        async with openai.AsyncOpenAI(base_url=api_base, api_key="none") as client:
            model = agents.OpenAIResponsesModel(OpenAI.served, client)
            agent = agents.Agent("helper", model=model, tools=[agents.function_tool(track)])
            if not stream:
                return (await agents.Runner.run(agent, ASKED)).final_output
            result = agents.Runner.run_streamed(agent, ASKED)
            async for _ in result.stream_events():
                pass
            return result.final_output

    return asyncio.run(run())


@pytest.fixture
def server(shop):
    with closing(forms.Forms()) as server:
        os.environ |= {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_API_BASE": server.url}
        os.environ |= {"OPENAI_API_KEY": "sk-ours", "ANTHROPIC_API_KEY": "sk-ours"}
        shop.configure(models={"agent": OpenAI.name})
        yield server


@contextmanager
def proxied(shop):
    with shop.session() as session:
        proxy = Proxy(session.gateway, lambda _: True, False)
        with closing(proxy), proxy.ticket("", None) as ticket:
            yield ticket, session


def post(ticket, route, body):
    return httpx.post(f"{ticket.api_base}/{route}", json=body, timeout=None)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "client", [openai_chat, openai_responses, anthropic_messages, langgraph, openai_agents]
)
def test_a_clients_calls_reach_the_provider_as_in_production(shop, server, client, stream):
    is_claude = client is anthropic_messages
    shop.configure(models={"agent": Anthropic.name if is_claude else OpenAI.name})
    assert client(server.url if is_claude else f"{server.url}/v1", stream) == ANSWER
    production, server.calls = server.calls, []
    with proxied(shop) as (ticket, session):
        assert client(ticket.api_base, stream) == ANSWER
        spent = session.store.ledger.spent()

    def seen(calls):
        return [(path, headers["anthropic-beta"], body) for path, headers, body in calls]

    assert seen(server.calls) == seen(production)
    assert all("sk-ours" in str(headers) for _, headers, _ in server.calls)
    assert spent.tokens == ticket.tokens == len(production) * (READ + WRITTEN)
    each = ((READ - CACHED) * 2 + CACHED * 0.1 + WRITTEN * 10) / 1e6
    assert spent.dollars == pytest.approx(len(production) * each)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", [openai_responses, anthropic_messages])
def test_a_form_that_the_server_lacks_is_translated(shop, server, client, stream):
    server.forms = {"completions": forms.chat}
    shop.configure(models={"agent": {"name": "qwen3", "api_base": server.url}})
    with proxied(shop) as (ticket, _):
        assert client(ticket.api_base, stream) == ANSWER
    assert ticket.written > 0
    assert not any("sk-ours" in str(headers) for _, headers, _ in server.calls)


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions_reach_a_provider_that_has_another_form(shop, server, stream):
    shop.configure(models={"agent": Anthropic.name})
    with proxied(shop) as (ticket, _):
        assert openai_chat(ticket.api_base, stream) == ANSWER


def test_an_agent_that_was_written_for_another_model_runs_on_one_that_reasons(shop):
    with closing(OpenAI()) as server:
        os.environ |= server.environment
        server.script["agent"] = lambda _: ANSWER
        shop.configure(models={"agent": OpenAI.name})
        with proxied(shop) as (ticket, _):
            reply = post(ticket, "chat/completions", CHAT | {"temperature": 0, "max_tokens": 9000})
    assert ANSWER in reply.text
    assert server.calls[-1][2].keys() - CHAT.keys() == {"max_completion_tokens"}


def test_each_of_an_agents_models_is_called_under_its_own_name(shop, server):
    with proxied(shop) as (ticket, _):
        for name in ("agent", "gpt-6-luna"):
            post(ticket, "chat/completions", CHAT | {"model": name}).raise_for_status()
        post(ticket, "embeddings", {"model": "text-embedding-3-small", "input": "Hi"})
    sent = [body["model"] for *_, body in server.calls]
    assert sent == [OpenAI.served, "gpt-6-luna", "text-embedding-3-small"]


def test_a_limit_is_added_only_for_a_cap_on_tokens_and_a_reply_that_it_cuts_is_ours(shop, server):
    def cut(body, _):
        status, reply = forms.chat(body, False)
        reply["choices"][0]["finish_reason"] = "length"
        return status, reply

    server.forms["completions"] = cut
    shop.configure(budget={"tokens": 100_000})
    with proxied(shop) as (ticket, _):
        post(ticket, "chat/completions", CHAT | {"max_completion_tokens": 9})
        assert not ticket.cut
        post(ticket, "chat/completions", CHAT)
    assert ticket.cut
    assert [body["max_completion_tokens"] for *_, body in server.calls] == [9, 5000]


@pytest.mark.parametrize(
    ("route", "body", "why"),
    [
        ("vector_stores", {}, "POST /vector_stores"),
        ("responses", {"tools": [{"type": "mcp"}]}, "cannot be replayed"),
        ("messages", {"mcp_servers": [{}]}, "cannot be replayed"),
    ],
)
def test_what_is_not_served_is_our_failure(shop, server, route, body, why):
    with proxied(shop) as (ticket, _):
        post(ticket, route, body)
    assert isinstance(ticket.failure, RsiError)
    assert why in str(ticket.failure)
    assert not server.calls


def test_a_stream_that_breaks_off_or_is_filtered_is_no_answer(shop, server):
    piece = {"index": 0, "delta": {"content": "It is"}}
    for ending, kind in ((None, ModelDown), ("content_filter", Filtered)):
        chunk = {"choices": [piece | {"finish_reason": ending}]}
        server.forms["completions"] = partial(lambda c, *_: forms.events(c, named=False), chunk)
        with proxied(shop) as (ticket, _):
            assert post(ticket, "chat/completions", CHAT | {"stream": True}).status_code == 424
        assert isinstance(ticket.failure, kind)


AGENT = """
import json, urllib.request

def run(input, prompt, api_base):
    body = json.dumps({"model": "agent", "messages": [{"role": "user", "content": prompt}]})
    return json.load(urllib.request.urlopen(api_base + "/chat/completions", body.encode()))
"""


def test_a_request_that_the_provider_rejects_is_no_crash_unless_it_is_too_long(shop, server):
    (shop.folder / "agent.py").write_text(AGENT)
    shop.configure(runner={"python": "agent.py:run", "tools": "none"})
    server.forms["completions"] = lambda body, _: (
        400,
        {"error": {"code": body["messages"][0]["content"]}},
    )
    with shop.session() as session:
        assert "400" in session.program.runner("context_length_exceeded", trace(), "").error
        with pytest.raises(CallFailed, match="unsupported_value"):
            session.program.runner("unsupported_value", trace(), "")
