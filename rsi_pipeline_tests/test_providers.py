"""What a call to a model may send, and what it may change in its process."""

import os
import subprocess
import sys

import pytest


@pytest.mark.litellm
@pytest.mark.parametrize("name", ["judge", "openai/judge", "anthropic/judge", "groq/judge"])
def test_a_providers_key_goes_to_no_other_address(shop, endpoint, name):
    os.environ |= {f"{each}_API_KEY": "sk-private" for each in ("OPENAI", "ANTHROPIC", "GROQ")}
    endpoint.respond = lambda method, path, headers, body: (seen.append(str(headers)), (401, {}))[1]
    for more, is_sent in (({}, False), ({"api_key_env": "OPENAI_API_KEY"}, True)):
        seen = []
        shop.configure(models={"l1": {"name": name, "api_base": endpoint.url} | more})
        with shop.session() as session, pytest.raises(Exception, match="401"):
            session.gateway.complete("l1", [{"role": "user", "content": "Hello."}])
        assert ["sk-private" in headers for headers in seen] == [is_sent]


HOST = """
import gc, os, sys
import litellm
from rsi_pipeline.config import Model
from rsi_pipeline.models import provider, requests

def state():
    known = litellm.client_session, litellm.suppress_debug_info, len(litellm.model_cost)
    return gc.get_freeze_count(), dict(os.environ), known

before, model = state(), Model(name="l2", api_base=sys.argv[1])
greeting = [{"role": "user", "content": "Reply with the word OK."}]
assert provider.complete(model, requests.request_for(greeting, None, 9)).text == "OK"
assert state() == before
"""


def test_the_call_that_watch_makes_leaves_its_host_as_it_was(endpoint):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    subprocess.run([sys.executable, "-c", HOST, endpoint.url], check=True)
