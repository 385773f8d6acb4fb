"""Runs the user's own agent, whichever way it is reached."""

import json
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jsonschema
import tenacity

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import (
    CHARACTERS_PER_TOKEN,
    as_data,
    as_text,
    digest,
    is_blank,
    one_line,
    size,
)
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import workspace
from rsi_pipeline.core.prompts import parted
from rsi_pipeline.core.records import Part, Step, Trace, Usage
from rsi_pipeline.core.tool_calls import is_same_call, mode_of
from rsi_pipeline.core.transcripts import as_messages
from rsi_pipeline.models import health
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.replies import Reply
from rsi_pipeline.runners.code import Code
from rsi_pipeline.runners.endpoint import call_endpoint
from rsi_pipeline.runners.processes import Processes
from rsi_pipeline.runners.proxy import Proxy, Ticket
from rsi_pipeline.runners.rollout import Ran, conversation, spoken
from rsi_pipeline.runners.transport import Json, TimedOut, Transport, within
from rsi_pipeline.sdk.recorder import NotRecorded
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.sdk.tools import WOULD_RUN
from rsi_pipeline.store.ledger import Ledger

ATTEMPTS = 3
MOST_OUTAGES = 16  # runs in a row, after which the agent is taken to be down
CHOOSE_TOOLS = (
    "Your agent is not run again until you say what may happen to its tools. Set runner.tools to "
    "`replay`, to `live` if they are safe to run again, or to `none` if it has no tools."
)
HAS_TOOLS = "The traces hold tool calls. Set runner.tools to `replay` or `live`, and not `none`."
QUERY = re.compile(r"(?<=[\w/])\?[\w.%\[\]-]+=[^\s\"'<>]*")  # a URL's query may hold a key


def version_of_agent(agent: Agent, code: Code | None) -> str:
    """All that is known of how the agent runs, apart from its prompt."""
    runner, model = agent.config.runner, agent.config.models.agent
    about = runner.model_dump(exclude={"concurrency", "token_env"}, exclude_defaults=True)
    keys = {"name", "api_base", "max_tokens", "parameters"}
    served = model.model_dump(include=keys, exclude_unset=True)
    tools = filter(None, [agent.tools])
    return digest(about, served, agent.output_schema, code and code.version, *tools)


class OwnAgent:
    def __init__(
        self,
        agent: Agent,
        gateway: Gateway,
        ledger: Ledger,
        code: Code,
        redact: Callable[[Ran, Trace | None], Ran],
        logged_values: Callable[[Trace], dict[str, str]],
        simulate: Callable[[Trace, list[Step], Step], str],
    ) -> None:
        self._agent, self._settings = agent, agent.config.runner
        self._logged_values, self._simulate = logged_values, simulate
        self._ledger, self._code, self._redact = ledger, code, redact
        # A change to the code behind an endpoint cannot be seen, so its reruns last for one run.
        self._version = [version_of_agent(agent, code), ledger.run if self._settings.url else ""]
        self._tools = "live" if self._settings.tools == "live" else "replay"
        self._processes = Processes(agent, self._tools)
        self._transport: Transport = self._processes.send
        if url := self._settings.url:
            self._transport = partial(call_endpoint, url, self._settings.token_env)
        self._proxy = Proxy(gateway, self._may_store, self._tools == "live")
        self._slots = threading.Semaphore(self._settings.concurrency)
        self._gateway, self._outages = gateway, 0

    def __call__(self, prompt: str, trace: Trace, scope: str) -> Ran:
        key = digest(self._version, self._request(prompt, trace), scope, trace.id, length=40)
        if cached := self._ledger.cached(key):
            return Ran.model_validate_json(cached.text)
        try:
            ran, _ = self.run(prompt, trace, scope)
        except TimedOut:  # not kept: next time the machine may be less busy
            limit = self._settings.timeout_seconds
            return Ran(error=f"It gave no answer in {limit:g} seconds.", usage=Usage(seconds=limit))
        except CallFailed as error:
            self._outages += 1
            if self._outages >= MOST_OUTAGES:
                raise RsiError(
                    f"The agent is down: {error}. Check `runner`, and run again."
                ) from None
            raise
        self._outages = 0
        self._ledger.keep(key, Reply(ran.model_dump_json()))
        return ran

    def run(self, prompt: str, trace: Trace, scope: str) -> tuple[Ran, list[Json]]:
        """Runs the agent without the cache. Also returns what it sent to `api_base`."""
        if not self._settings.tools:
            raise RsiError(CHOOSE_TOOLS)
        if trace.tool_calls and self._settings.tools == "none":
            raise RsiError(HAS_TOOLS)
        try:
            return self._run(self._request(prompt, trace), trace, scope)
        except (CallFailed, RsiError) as error:
            # The message reaches logs and alerts, so it is redacted even if traces are not.
            said = self._redact(Ran(error=QUERY.sub("?...", str(error))), None).error
            error.args = (Redactor().text(str(said)),)
            raise

    def _run(self, request: Json, trace: Trace, scope: str) -> tuple[Ran, list[Json]]:
        took: list[float] = []  # each try, without its waits for our model
        simulated: list[Step] = []

        def simulate(name: str, arguments: Any) -> str:
            if mode_of(name, self._settings.modes) != "simulate":
                raise RsiError(f"The agent asks to simulate {one_line(name)}. Set its mode.")
            asked = Step(kind="tool", name=name, arguments=arguments)
            (call,) = self._redact(Ran(steps=[asked]), None).steps
            simulated.append(call.but(result=(result := self._simulate(trace, simulated, call))))
            return result

        with self._slots, self._proxy.ticket(f"{scope} {trace.id}", simulate) as ticket:
            reply = tenacity.Retrying(
                retry=tenacity.retry_if_exception(
                    lambda error: isinstance(error, CallFailed) and not ticket.failure
                ),
                stop=tenacity.stop_after_attempt(ATTEMPTS),
                wait=tenacity.wait_random_exponential(health.FIRST_PAUSE_SECONDS, max=8),
                reraise=True,
            )(self._send, request, ticket, took)
        if ticket.rejection and reply.get("error"):
            raise ticket.rejection
        if self._settings.python:
            self._code.note(reply.get("imported") or [])
        reply["tokens"] = reply.get("tokens") or ticket.tokens or None
        ran = self._read(reply, trace.tool_calls, simulated)
        said = as_text([ran.output, [step.arguments for step in ran.steps]])
        usage = Usage(
            tokens=ran.tokens,
            written=ticket.written or size(said) / CHARACTERS_PER_TOKEN,
            seconds=took[-1] + ticket.seconds,
            retried=ticket.retried or len(took) > 1,
            cut=ticket.cut,
            models=ticket.models,
            results=sum(step.kind == "tool" for step in ran.steps),
            simulated=len(simulated),
        )
        error = ran.error and QUERY.sub("?...", ran.error)
        return self._redact(ran.but(error=error), trace).but(usage=usage), ticket.requests

    def _may_store(self, said: Any) -> bool:
        """The agent may show its model live data, so a reply that needs redacting is not stored."""
        return self._redact(Ran(output=said), None).output == said

    def close(self) -> None:
        self._gateway.stop()  # first, because the agent's calls may be waiting there
        self._processes.close()
        self._proxy.close()

    def _request(self, prompt: str, trace: Trace) -> Json:
        turns = conversation(trace, trace.input)
        prompts = parted(prompt) if self._agent.config.components else {"prompt": prompt}
        replays, modes = self._settings.replays, self._settings.modes
        calls = trace.tool_calls if replays else []
        return {
            "input": turns.pop().result,
            "history": as_messages(spoken(turns)),
            "messages": as_messages(turns),
            "values": self._logged_values(trace),
            "prompt": None if self._agent.config.components else prompt,
            "prompts": prompts,
            "tools": self._tools,
            **({"modes": modes} if modes else {}),
            **({"must_wrap": True} if self._settings.python and replays else {}),
            "recorded": [call.model_dump(exclude={"kind", "part"}) for call in calls],
        }

    def _send(self, request: Json, ticket: Ticket, took: list[float]) -> Json:
        last = None
        took.append(0)

        def is_overdue() -> bool:
            nonlocal last
            now = time.monotonic()
            took[-1] += 0 if ticket.waiting else now - last if last else 0.1
            last = now
            return took[-1] >= self._settings.timeout_seconds

        def timed(work: Callable[[], Any]) -> Any:
            self._gateway.require_running()  # the run may have stopped while its process started
            return within(work, is_overdue)

        def send(given: Json) -> Json:
            self._gateway.require_running()
            reply = self._transport(given | {"api_base": ticket.api_base}, timed)
            if reply.get("error"):
                self._gateway.require_running()  # an agent that we killed has not crashed
            return reply

        try:
            return _in_a_folder(send, request) if self._settings.workspace else send(request)
        finally:
            if ticket.failure:
                raise ticket.failure

    def _read(self, reply: Json, recorded: list[Step], simulated: list[Step]) -> Ran:
        error, output = reply.get("error"), reply.get("output")
        if WOULD_RUN in str(error):
            raise RsiError(str(error)[str(error).index(WOULD_RUN) :])
        if self._settings.replays and not error and "steps" not in reply:
            raise RsiError(
                "The agent's reply has no `steps`, so its tools may really have run. "
                "Answer from `recorded`, as rsi_pipeline.replay does, or set runner.tools to "
                "`none` if the agent has no tools."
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
        known = recorded * self._settings.replays + simulated

        def is_new(step: Step) -> bool:
            if mode_of(step.name, self._settings.modes) == "live":
                return str(step.error).startswith(NotRecorded.__name__)  # an older SDK replays all
            return not any(is_same_call(step, call) for call in known)

        other = [step for step in steps if step.kind == "tool" and is_new(step)]
        other = self._redact(Ran(steps=other), None).steps  # the recorded calls are redacted too
        new = [step.name for step in other if is_new(step)]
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
