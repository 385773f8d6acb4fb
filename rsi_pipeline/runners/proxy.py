"""Offers `models.agent` to the user's agent on loopback, within the run's cache and budget."""

import json
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.config import Model
from rsi_pipeline.models import forms, limits, relay
from rsi_pipeline.models.gateway import Call, Gateway
from rsi_pipeline.models.profiles import profile_of
from rsi_pipeline.models.replies import Reply
from rsi_pipeline.runners.transport import LONGEST_REPLY, Json

HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")  # those that change an answer
SIMULATE = "tools/simulate"
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
WOULD_ACT = (
    "The agent's request has the provider act for it, through an MCP server or on a stored "
    "conversation, and that cannot be replayed. Set runner.tools to `live` if it is harmless."
)
Response = tuple[int, str]


@dataclass
class Ticket:
    """One run of the agent, as its model sees it."""

    scope: str
    api_base: str
    simulate: Callable[[str, Any], str]  # gives a tool's result
    requests: list[Json] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    failure: Exception | None = None  # raised after the run, even if the agent handled it
    rejection: Exception | None = None  # raised after the run only if the agent failed
    tokens: int = 0
    written: int = 0
    longest: int = 0  # the tokens of its longest call
    seconds: float = 0  # the time that the model took
    retried: bool = False
    cut: bool = False  # a reply reached our limit on tokens, not the agent's own
    waiting: int = 0  # calls in flight
    repeats: Counter[str] = field(default_factory=Counter)


class Proxy:
    def __init__(self, gateway: Gateway, may_store: Callable[[Any], bool], is_live: bool) -> None:
        """`may_store` is asked of each answer. `is_live` says that tools may really run."""
        self._gateway, self._may_store, self._is_live = gateway, may_store, is_live
        self._tickets: dict[str, Ticket] = {}
        self._lock = threading.Lock()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                length = int(self.headers.get("Content-Length", 0))
                data = self.rfile.read(min(length, LONGEST_REPLY))
                headers = {name: self.headers[name] for name in HEADERS if name in self.headers}
                status, body = proxy._answer(self.command, self.path, headers, data)
                is_stream = status == 200 and not body.lstrip().startswith("{")
                kind = "text/event-stream" if is_stream else "application/json"
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(data := body.encode())))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_DELETE = do_POST

            def log_message(self, *_: Any) -> None:
                """Logs nothing, because a path holds a ticket's secret name."""

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_: Any) -> None:
                """The agent has hung up, or was stopped."""

        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    @contextmanager
    def ticket(self, scope: str, simulate: Callable[[str, Any], str]) -> Iterator[Ticket]:
        name = secrets.token_hex(16)
        api_base = f"http://127.0.0.1:{self._server.server_port}/{name}/v1"
        self._tickets[name] = Ticket(scope, api_base, simulate)
        try:
            yield self._tickets[name]
        finally:
            del self._tickets[name]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method: str, path: str, headers: Mapping[str, str], data: bytes) -> Response:
        name, _, path = path.partition("?")[0].lstrip("/").partition("/")
        if not (ticket := self._tickets.get(name)):
            return _error(404, "This api_base belongs to a run that has ended.")
        # Anthropic's and Azure's clients each put more in front of the route.
        route = next(
            (each for each in (*forms.ROUTES, SIMULATE) if path.endswith(f"/{each}")), None
        )
        if method != "POST" or not route:
            asked = one_line(f"{method} /{path.removeprefix('v1/')}", 60)
            error = RsiError(f"The agent calls {asked} at api_base, which serves only models.")
            # Clients look for a list of models, and do without it.
            setattr(ticket, "rejection" if method == "GET" else "failure", error)
            return _error(404, str(error))
        try:
            request = {**json.loads(data)}
        except (ValueError, TypeError):
            return _error(400, "The request is not a JSON object.")
        try:
            if route == SIMULATE:
                return 200, json.dumps({"result": self._simulated(ticket, request)})
            return 200, self._complete(ticket, route, headers, request).text
        except relay.Rejected as error:
            # It may be the agent's doing, or models.agent may be another model than production's.
            ticket.rejection = None if error.is_too_long else error
            return error.status or 400, error.body
        except (CallFailed, RsiError) as error:
            ticket.failure = error
            return _error(424, str(error))  # no client retries this; the gateway has done so

    def _simulated(self, ticket: Ticket, call: Json) -> str:
        with self._waiting(ticket):
            return ticket.simulate(str(call.get("name")), call.get("arguments"))

    @contextmanager
    def _waiting(self, ticket: Ticket) -> Iterator[None]:
        with self._lock:
            ticket.waiting += 1
        try:
            yield
        finally:
            with self._lock:
                ticket.waiting -= 1

    def _complete(
        self, ticket: Ticket, route: str, headers: Mapping[str, str], request: Json
    ) -> Reply:
        if _has_the_provider_act(request) and not self._is_live:
            raise RsiError(WOULD_ACT)
        gateway, model = self._gateway, self._model_for(route, request)
        own = next(filter(None, map(request.get, LIMITS)), None)
        ours = self._limit(model, route) if not own and route in forms.ANSWERS else {}
        most = own or max(ours.values(), default=0)
        with self._lock:
            ticket.requests.append(request)
            ticket.models[str(request.get("model"))[:100]] = model.name
            ticket.repeats[asked := digest(request)] += 1
            sample = ticket.repeats[asked] - 1  # an agent that asks again wants another answer
        key = gateway.key_for(model, {route: request | ours}, sample, ticket.scope)
        send, most = partial(relay.send, route, headers), most * (request.get("n") or 1)
        unsent = ticket.longest if request.keys() & {"previous_response_id", "conversation"} else 0
        call = Call("agent", key, request | ours, send, most, self._keep, model, unsent)
        with self._waiting(ticket):
            reply = gateway.make(call)
        with self._lock:
            ticket.tokens += reply.tokens_in + reply.tokens_out
            ticket.longest = max(ticket.longest, reply.tokens_in + reply.tokens_out)
            ticket.written += reply.tokens_out
            ticket.seconds += reply.seconds
            ticket.retried |= reply.retried
            ticket.cut |= reply.cut_off and bool(ours)
        return reply

    def _model_for(self, route: str, request: Json) -> Model:
        """An agent may use several of its provider's models. Any other name means models.agent."""
        model, name = self._gateway.models.agent, str(request.get("model"))
        profile = profile_of(model)
        if model.is_local or name == profile.bare_name:
            return model
        name = name if profile.is_plain else f"{profile.provider}/{name}"
        other = model.model_copy(update={"name": name, "price": None})
        is_listed = profile_of(other).listed.get("litellm_provider") == profile.provider
        is_other = route in forms.OF_OTHER_MODELS or (is_listed and not model.api_base)
        return other if is_other else model

    def _limit(self, model: Model, route: str) -> dict[str, int]:
        """A limit on tokens. Production sets none, so it is added only if a setting needs it."""
        budget, profile = self._gateway.budget, profile_of(model)
        if not (model.is_local or model.max_tokens or budget.tokens or budget.dollars):
            return {}
        is_openai = (
            profile.provider == "azure" or profile.listed.get("litellm_provider") == "openai"
        )
        key = forms.ANSWERS[route][1] if is_openai or route != forms.CHAT else "max_tokens"
        return {key: limits.first_limit(model, budget)}

    def _keep(self, reply: Reply) -> bool:
        answer = forms.answer_in(reply.text)
        return any(answer) and self._may_store(answer)


def _has_the_provider_act(request: Json) -> bool:
    kinds = {tool.get("type") for tool in request.get("tools") or [] if isinstance(tool, dict)}
    return bool("mcp" in kinds or request.get("mcp_servers") or request.get("conversation"))


def _error(status: int, message: str) -> Response:
    return status, json.dumps({"error": {"message": message}})
