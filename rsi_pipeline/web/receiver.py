"""Takes spans over OTLP/HTTP, and failures, and acknowledges them once they are stored."""

import gzip
import json
import secrets
import threading
import zlib
from pathlib import Path
from typing import Any

from flask import Flask, abort, request
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from pydantic import ValidationError
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import Agent, load_agent
from rsi_pipeline.config.settings import explain
from rsi_pipeline.core.failures import Parcel
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.formats import otlp
from rsi_pipeline.loop.ingest.sources.otlp import receive_spans
from rsi_pipeline.loop.ingest.values import MISSHAPEN, loosely
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store
from rsi_pipeline.triage import inbox
from rsi_pipeline.web.ports import Server, bind, token_for

TOKEN = "RSI_RECEIVER_TOKEN"
MAX_BYTES = 20_000_000  # of a request, as it is sent and once it is unpacked
PROTOBUF, JSON = "application/x-protobuf", "application/json"
SIGNALS: dict[str, tuple[Any, Any, str]] = {
    "traces": (traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse, "spans"),
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse, "log_records"),
}


class Destination:
    """An agent and its store. Edits to its files apply at once, such as a new redaction pattern."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._store, self._lock = agent, Session(agent).store, threading.Lock()
        self._stamps = self._read_stamps()

    def current(self) -> tuple[Agent, Store]:
        with self._lock:
            is_stale = any(grader.is_stale() for grader in self._agent.rubric.graders)
            if (stamps := self._read_stamps()) != self._stamps or is_stale:
                self._reload()
                self._stamps = stamps
            return self._agent, self._store

    def _reload(self) -> None:
        try:
            agent = load_agent(self._agent.folder)
        except RsiError as error:
            return say(f"{self._agent.name} keeps its earlier settings. {error}")
        if agent.name == self._agent.name:  # a rename is ignored, since senders use the old name
            self._store.database.close()  # a request that is under way keeps its connection
            self._agent, self._store = agent, Session(agent, home=self._store.home).store

    def _read_stamps(self) -> list[tuple[int, int]]:
        files = filter(Path.is_file, (self._agent.folder / "agent.yaml", self._agent.rubric_file))
        return [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, files)]


def listen(agents: list[Agent], host: str, port: int, is_whole: bool = True) -> Server:
    token = token_for(host, TOKEN, "Anyone could send traces. To receive them")
    for agent in agents:
        with Session(agent) as session:
            intake.require_same_key(session.store)
    return bind(make_app(agents, token, is_whole), host, [port], token, "--port")


def make_app(agents: list[Agent], token: str, is_whole: bool = True) -> Flask:
    """`is_whole` is false if some agent's files do not load."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES
    known = {agent.name: Destination(agent) for agent in agents}

    def admitted(name: str, route: str) -> tuple[Agent, Store]:
        given = request.headers.get("Authorization", "").encode()
        if token and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            abort(401, f"Send the header `Authorization: Bearer`, with the value of {TOKEN}.")
        if name and name not in known and not is_whole:  # exporters retry this, and not a 404
            abort(503, "That agent is unknown, or its files do not load. Read the receiver's log.")
        if name not in known:
            abort(404, f"Send to /AGENT/v1/{route}, for one of {', '.join(known)}.")
        return known[name].current()

    @app.post("/<name>/v1/failures")
    def receive_failures(name: str) -> dict[str, int]:
        agent, store = admitted(name, "failures")
        if request.mimetype != JSON:  # a page of another site can post any simpler type
            abort(415, f"Send {JSON}.")
        try:
            parcel = Parcel.model_validate_json(request.get_data())
        except ValidationError as error:
            abort(400, f"The body is not what `watch` sends: {explain(error)}.")
        inbox.receive(agent.config.require_triage(), store, parcel)
        return {"failures": len(parcel.failures)}

    @app.post("/v1/<any(traces, logs):signal>")
    @app.post("/<name>/v1/<any(traces, logs):signal>")
    def receive(signal: str, name: str = "" if agents[1:] else agents[0].name) -> Response:
        (agent, store), (export, response, unit) = admitted(name, signal), SIGNALS[signal]
        bad = receive_spans(agent, store, _records(export))
        if not bad:
            return _answer(response())
        say(one_line(f"{len(bad)} refused. {bad[0]}"))
        refused = {f"rejected_{unit}": len(bad), "error_message": bad[0].cause}
        return _answer(response(partial_success=refused))

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        return _answer(Status(message=error.description), error.code or 400)

    @app.errorhandler(RsiError)
    def ask_again(error: RsiError) -> Response:
        say(f"Not stored: {error}")
        return _answer(Status(message="Nothing was stored."), 503)  # exporters retry this

    return app


def _records(export: Any) -> list[Any]:
    if request.mimetype not in (PROTOBUF, JSON):
        abort(415, f"Send {PROTOBUF} or {JSON}.")
    try:
        data = _unpacked()
        if request.mimetype == PROTOBUF:
            document = json_format.MessageToDict(export.FromString(data))
        else:
            document = json.loads(data)
        if document and not otlp.is_export(loosely(document)):
            raise ValueError
        return list(otlp.records(loosely(document)))
    except (*MISSHAPEN, DecodeError, zlib.error, gzip.BadGzipFile, EOFError):
        abort(400, "The body is not an OTLP export.")


def _unpacked() -> bytes:
    match request.content_encoding or "identity":
        case "identity":
            return request.get_data()
        case "gzip":
            data = gzip.GzipFile(fileobj=request.stream).read(MAX_BYTES + 1)
        case "deflate":
            data = zlib.decompressobj().decompress(request.get_data(), MAX_BYTES + 1)
        case _:
            abort(415, "Compress with gzip or deflate, or not at all.")
    if len(data) > MAX_BYTES:
        abort(413, f"A request may hold {MAX_BYTES // 10**6} MB. Send smaller batches.")
    return data


def _answer(message: Message, status: int = 200) -> Response:
    if request.mimetype == PROTOBUF:
        return Response(message.SerializeToString(), status, mimetype=PROTOBUF)
    return Response(json_format.MessageToJson(message), status, mimetype=JSON)
