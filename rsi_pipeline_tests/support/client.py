"""A plain client for the scripted endpoint.

litellm takes three quarters of a scripted round's time. Tests that are marked `litellm`, and most
that start a process, go through it; the others send the same request with this.
"""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from rsi_pipeline.models.refusals import meaning_of
from rsi_pipeline.models.replies import Reply


def complete(model, request):
    address = urlsplit(model.api_base)
    assert address.hostname == "127.0.0.1"
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.request("POST", "/chat/completions", json.dumps(request | {"model": model.name}))
        response = connection.getresponse()
        body = json.load(response)
    if response.status != 200:
        raise meaning_of(response.status, json.dumps(body), {})
    (choice,), usage = body["choices"], body["usage"]
    return Reply(
        text=choice["message"]["content"] or "",
        calls=choice["message"].get("tool_calls", []),
        cut_off=choice["finish_reason"] == "length",
        tokens_in=usage["prompt_tokens"],
        tokens_out=usage["completion_tokens"],
    )
