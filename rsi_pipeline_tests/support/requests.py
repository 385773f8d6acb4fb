"""The pieces of requests and responses, and a server that answers as it is told."""

import json

from rsi_pipeline_tests.support import exports, runs
from rsi_pipeline_tests.support.exports import TIME
from rsi_pipeline_tests.support.http import Loopback

SYSTEM = {"role": "system", "content": "You help a shop's customers."}
USER = {"role": "user", "content": "Where is my parcel?"}
SAID = "It is in the depot."
FINAL = {"role": "assistant", "content": SAID}


class Server(Loopback):
    def __init__(self, answer):
        self.answer, self.calls = answer, []
        super().__init__()

    def respond(self, method, path, headers, body):
        self.calls.append((path, headers, body))
        return self.answer(body)


def calling(n, name):
    function = {"name": name, "arguments": json.dumps({"n": n})}
    call = {"id": f"call_{n:024}", "type": "function", "function": function}
    result = {"role": "tool", "tool_call_id": call["id"], "content": "done"}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, result


def logged(asked, said, **more):
    request = {"model": "m", "messages": asked} | more
    return {"request": request, "response": exports.completion(said), "time": TIME}


def message(text, name="msg_1"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": name, "role": "assistant", "content": content}


def response(name, *output):
    about = {"id": name, "object": "response", "created_at": runs.START, "status": "completed"}
    return about | {"output": list(output), "usage": {"total_tokens": 15}}
