"""Runs the user's own agent, whichever way it is reached."""

import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import jsonschema
import tenacity

from rsi_pipeline import workspace
from rsi_pipeline.config import Agent
from rsi_pipeline.errors import CallFailed, RsiError
from rsi_pipeline.models import health
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.provider import Reply
from rsi_pipeline.prompts import parted
from rsi_pipeline.recorder.tools import WOULD_RUN
from rsi_pipeline.records import Part, Step, Trace
from rsi_pipeline.runners.command import Command
from rsi_pipeline.runners.endpoint import Endpoint
from rsi_pipeline.runners.function import Function
from rsi_pipeline.runners.proxy import Proxy, Ticket
from rsi_pipeline.runners.rollout import Ran, later_turns
from rsi_pipeline.runners.transport import Children, Json, TimedOut, Transport, within
from rsi_pipeline.text import as_data, digest, is_blank, one_line

ATTEMPTS = 3
MOST_OUTAGES = 16  # runs in a row, after which the agent is taken to be down
CHOOSE_TOOLS = (
    "The traces hold tool calls. Set runner.tools to `replay`, "
    "or to `live` if the tools are safe to run again."
)


class Cache(Protocol):
    def cached(self, key: str) -> Reply | None: ...
    def keep(self, key: str, reply: Reply) -> None: ...


def fingerprint(agent: Agent) -> str:
    """What is known of the agent's code: the settings, and the files that they name."""
    settings = agent.config.runner
    named = [(settings.python or "").rpartition(":")[0], *(settings.command or [])]
    files = [agent.folder / name for name in named if len(name) < 255 and "\0" not in name]
    code = [digest(file.read_bytes().hex()) for file in files if _is_script(file)]
    about = settings.model_dump(exclude={"concurrency", "token_env"}, exclude_defaults=True)
    return digest(about, code, agent.config.models.agent.name, agent.config.models.agent.max_tokens)


class OwnAgent:
    def __init__(
        self, agent: Agent, gateway: Gateway, cache: Cache, redact: Callable[[Ran], Ran]
    ) -> None:
        self._agent, self._settings = agent, agent.config.runner
        self._cache, self._redact, self._version = cache, redact, fingerprint(agent)
        self._tools = self._settings.tools or "replay"
        self._transport = _transport(agent, self._tools)
        # The agent may show its model live data, so a reply that needs redacting is not stored.
        self._proxy = Proxy(gateway, lambda reply: redact(said := _said(reply)) == said)
        self._slots = threading.Semaphore(self._settings.concurrency)
        self._gateway, self._outages = gateway, 0

    def __call__(self, prompt: str, trace: Trace, scope: str) -> Ran:
        key = digest(self._version, self._request(prompt, trace), scope, trace.id, length=40)
        if cached := self._cache.cached(key):
            return Ran.model_validate_json(cached.text)
        try:
            ran, _ = self.run(prompt, trace, scope)
        except TimedOut:  # not kept: next time the machine may be less busy
            return Ran(error=f"It gave no answer in {self._settings.timeout_seconds:g} seconds.")
        except CallFailed as error:
            self._outages += 1
            if self._outages >= MOST_OUTAGES:
                raise RsiError(
                    f"The agent is down: {error}. Check `runner`, and run again."
                ) from None
            raise
        self._outages = 0
        self._cache.keep(key, Reply(ran.model_dump_json()))
        return ran

    def run(self, prompt: str, trace: Trace, scope: str) -> tuple[Ran, list[Json]]:
        """Afresh. Also gives what the agent sent to `api_base`."""
        if trace.tool_calls and not self._settings.tools:
            raise RsiError(CHOOSE_TOOLS)
        request = self._request(prompt, trace)
        with self._slots, self._proxy.ticket(f"{scope} {trace.id}") as ticket:
            reply = tenacity.Retrying(
                retry=tenacity.retry_if_exception(
                    lambda error: isinstance(error, CallFailed) and not ticket.failure
                ),
                stop=tenacity.stop_after_attempt(ATTEMPTS),
                wait=tenacity.wait_random_exponential(health.FIRST_PAUSE_SECONDS, max=8),
                reraise=True,
            )(self._send, request, ticket)
        reply["tokens"] = reply.get("tokens") or ticket.tokens or None
        return self._redact(self._read(reply, request["recorded"])), ticket.requests

    def close(self) -> None:
        self._gateway.stop()  # at once: the agent's calls may be waiting there
        self._transport.close()
        self._proxy.close()

    def _request(self, prompt: str, trace: Trace) -> Json:
        turns = [*trace.history, Step(kind="user", result=trace.input), *later_turns(trace)]
        prompts = parted(prompt) if self._agent.config.components else {"prompt": prompt}
        calls = trace.tool_calls if self._tools == "replay" else []
        return {
            "input": turns.pop().result,
            "history": [{"role": turn.kind, "content": turn.result} for turn in turns],
            "prompt": None if self._agent.config.components else prompt,
            "prompts": prompts,
            "tools": self._tools,
            "recorded": [call.model_dump(exclude={"kind", "part"}) for call in calls],
        }

    def _send(self, request: Json, ticket: Ticket) -> Json:
        left, last = self._settings.timeout_seconds, None

        def is_overdue() -> bool:
            nonlocal left, last
            now = time.monotonic()
            left -= 0 if ticket.waiting else now - last if last else 0.1
            last = now
            return left <= 0

        def timed(work: Callable[[], Any]) -> Any:
            self._gateway.require_running()  # its process may have been long in starting
            return within(work, is_overdue)

        def send(given: Json) -> Json:
            self._gateway.require_running()
            return self._transport.send(given | {"api_base": ticket.api_base}, timed)

        try:
            return _in_a_folder(send, request) if self._settings.workspace else send(request)
        finally:
            if ticket.failure:
                raise ticket.failure

    def _read(self, reply: Json, recorded: list[Json]) -> Ran:
        error, output = reply.get("error"), reply.get("output")
        if WOULD_RUN in str(error):
            raise RsiError(str(error)[str(error).index(WOULD_RUN) :])
        if recorded and not error and "steps" not in reply:
            raise RsiError(
                "The agent's reply has no `steps`, so its tools may really have run. "
                "Answer from `recorded`, as rsi_pipeline.replay does."
            )
        try:
            steps = [Step(**{"kind": "tool"} | step) for step in reply.get("steps") or []]
            parts = [Part(**part) for part in reply.get("parts") or []]
            ran = Ran(steps=steps, parts=parts, tokens=reply.get("tokens"))
        except (TypeError, ValueError):
            raise RsiError(
                "The agent's reply has `steps`, `parts` or `tokens` in another form than the "
                "manual's page on runners gives. Mend the agent's reply."
            ) from None
        known = [(call["name"], call["arguments"] or {}) for call in recorded]
        new = [
            s.name for s in steps if s.kind == "tool" and (s.name, s.arguments or {}) not in known
        ]
        if new and self._tools == "replay":
            return ran.but(unrecorded=sorted({one_line(name, 60) for name in new}))
        if not error and (schema := self._agent.output_schema):
            output = as_data(output)
            fault = next(jsonschema.Draft202012Validator(schema).iter_errors(output), None)
            error = fault and f"Its answer does not fit the schema: {fault.message}"
        if error or is_blank(output):
            return ran.but(error=str(error or "It gave an empty answer.")[:2000])
        return ran.but(
            output=json.loads(json.dumps(output, ensure_ascii=False).encode(errors="replace"))
        )


def _in_a_folder(send: Callable[[Json], Json], request: Json) -> Json:
    """What the agent did is read from the folder, whatever it says that it did."""
    before = workspace.files_in(request["input"]) or {}
    with workspace.laid_out(before) as folder:
        laid_out = workspace.read_back(folder)
        reply = send(request | {"folder": str(folder)})
        changed = workspace.changes(laid_out, workspace.read_back(folder))
    return reply | {"output": {"answer": reply.get("output"), "files": changed}}


def _said(reply: Reply) -> Ran:
    return Ran(output=[reply.text, reply.tool_calls])


def _is_script(file: Path) -> bool:
    return file.is_file() and file.stat().st_size < 1_000_000


def _transport(agent: Agent, tools: str) -> Transport:
    settings, children = agent.config.runner, Children(agent.folder, tools)
    if settings.url:
        return Endpoint(settings.url, settings.token_env)
    if settings.command:
        return Command(settings.command, children)
    return Function(str(settings.python), settings.interpreter or sys.executable, children)
