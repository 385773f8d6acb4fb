"""Offers `models.agent` to the user's agent on loopback, within the run's cache and budget."""

import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from rsi_pipeline.errors import CallFailed, RsiError, TooLong
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.provider import Reply
from rsi_pipeline.runners.transport import LONGEST_REPLY, Json
from rsi_pipeline.text import digest

PASSED_ON = ("tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "top_p")


@dataclass
class Ticket:
    """One run of the agent, as its model sees it."""

    scope: str
    api_base: str
    requests: list[Json] = field(default_factory=list)
    failure: Exception | None = None  # ours to raise, whatever the agent made of it
    tokens: int = 0
    written: int = 0
    seconds: float = 0  # that the model took
    retried: bool = False
    cut: bool = False  # by our limit on a reply, and not by the agent's own
    waiting: int = 0  # calls in flight
    repeats: Counter[str] = field(default_factory=Counter)


class Proxy:
    def __init__(self, gateway: Gateway, keep: Callable[[Reply], bool]) -> None:
        self._gateway, self._keep = gateway, keep
        self._tickets: dict[str, Ticket] = {}
        self._lock = threading.Lock()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                size = min(int(self.headers.get("Content-Length", 0)), LONGEST_REPLY)
                status, kind, body = proxy._answer(self.path, self.rfile.read(size))
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(data := body.encode())))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_: Any) -> None:
                """A path holds a ticket."""

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_: Any) -> None:
                """The agent has hung up, or was stopped."""

        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    @contextmanager
    def ticket(self, scope: str) -> Iterator[Ticket]:
        name = secrets.token_hex(16)
        self._tickets[name] = Ticket(
            scope, f"http://127.0.0.1:{self._server.server_port}/{name}/v1"
        )
        try:
            yield self._tickets[name]
        finally:
            del self._tickets[name]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str, data: bytes) -> tuple[int, str, str]:
        name, _, route = path.lstrip("/").partition("/")
        if not (ticket := self._tickets.get(name)) or route != "v1/chat/completions":
            return _error(404, "Only chat completions are served, at this run's api_base.")
        try:
            request = json.loads(data)
            completion = _completion(self._complete(ticket, request), request.get("model"))
        except (TooLong, ValueError, KeyError, TypeError) as error:
            return _error(400, f"{type(error).__name__}: {error}")
        except (CallFailed, RsiError) as error:
            ticket.failure = error
            return _error(424, str(error))  # no client retries this; the gateway has done so
        if not request.get("stream"):
            return 200, "application/json", json.dumps(completion)
        (choice,) = completion["choices"]
        choice["delta"] = choice.pop("message")
        chunk = json.dumps(completion | {"object": "chat.completion.chunk"})
        return 200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"

    def _complete(self, ticket: Ticket, request: Json) -> Reply:
        with self._lock:
            ticket.requests.append(request)
            ticket.repeats[key := digest(request)] += 1
            sample = ticket.repeats[key] - 1  # an agent that asks again wants another answer
            ticket.waiting += 1
        more = {name: request[name] for name in PASSED_ON if request.get(name) is not None}
        model = self._gateway.models.agent
        own = request.get("max_completion_tokens") or request.get("max_tokens")
        if own and (own <= model.max_tokens or "max_tokens" not in model.model_fields_set):
            more["max_tokens"] = own
        try:
            reply = self._gateway.answer(
                request["messages"],
                more,
                temperature=request.get("temperature", 1),
                sample=sample,
                scope=ticket.scope,
                keep=self._keep,
            )
        finally:
            with self._lock:
                ticket.waiting -= 1
        with self._lock:
            ticket.tokens += reply.tokens_in + reply.tokens_out
            ticket.written += reply.tokens_out
            ticket.seconds += reply.seconds
            ticket.retried |= reply.retried
            ticket.cut |= reply.cut_off and "max_tokens" not in more
        return reply


def _completion(reply: Reply, model: Any) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.tool_calls:
        calls = [call | {"index": n} for n, call in enumerate(reply.tool_calls)]
        message |= {"content": reply.text or None, "tool_calls": calls}
    ending = "length" if reply.cut_off else "tool_calls" if reply.tool_calls else "stop"
    usage = {"prompt_tokens": reply.tokens_in, "completion_tokens": reply.tokens_out}
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def _error(status: int, message: str) -> tuple[int, str, str]:
    return status, "application/json", json.dumps({"error": {"message": message}})
