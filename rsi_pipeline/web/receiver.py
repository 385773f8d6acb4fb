"""Takes spans over OTLP/HTTP, and failures, and acknowledges them once they are stored."""

import gzip
import json
import secrets
import zlib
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
from rsi_pipeline.config.settings import explain
from rsi_pipeline.core.failures import Parcel
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.formats import otlp
from rsi_pipeline.loop.ingest.sources.otlp import receive_spans
from rsi_pipeline.loop.ingest.values import MISSHAPEN, loosely
from rsi_pipeline.session import Session
from rsi_pipeline.triage import inbox
from rsi_pipeline.web.current import CurrentSession
from rsi_pipeline.web.ports import Server, bind, token_for

TOKEN = "RSI_RECEIVER_TOKEN"
MAX_BYTES = 20_000_000  # of a request, as it is sent and once it is unpacked
PROTOBUF, JSON = "application/x-protobuf", "application/json"
SIGNALS: dict[str, tuple[Any, Any, str]] = {
    "traces": (traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse, "spans"),
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse, "log_records"),
}


def listen(sessions: list[Session], host: str, port: int, is_whole: bool = True) -> Server:
    token = token_for(host, TOKEN, "Anyone could send traces. To receive them")
    for session in sessions:
        intake.require_same_key(session.store)
    return bind(make_app(sessions, token, is_whole), host, [port], token, "--port")


def make_app(sessions: list[Session], token: str, is_whole: bool = True) -> Flask:
    """`is_whole` is false where some agent's files do not load."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES
    agents = {session.agent.name: CurrentSession(session) for session in sessions}

    def admitted(agent: str, route: str) -> Session:
        given = request.headers.get("Authorization", "").encode()
        if token and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            abort(401, f"Send the header `Authorization: Bearer`, with the value of {TOKEN}.")
        if agent and agent not in agents and not is_whole:  # exporters retry this, and not a 404
            abort(503, "That agent is unknown, or its files do not load. Read the receiver's log.")
        if agent not in agents:
            abort(404, f"Send to /AGENT/v1/{route}, for one of {', '.join(agents)}.")
        return agents[agent].get()

    @app.post("/<agent>/v1/failures")
    def receive_failures(agent: str) -> dict[str, int]:
        session = admitted(agent, "failures")
        if request.mimetype != JSON:  # a page of another site can post any simpler type
            abort(415, f"Send {JSON}.")
        try:
            parcel = Parcel.model_validate_json(request.get_data())
        except ValidationError as error:
            abort(400, f"The body is not what `watch` sends: {explain(error)}.")
        inbox.receive(session.agent.config.fast_lane, session.store, parcel)
        return {"failures": len(parcel.failures)}

    @app.post("/v1/<any(traces, logs):signal>")
    @app.post("/<agent>/v1/<any(traces, logs):signal>")
    def receive(
        signal: str, agent: str = "" if sessions[1:] else sessions[0].agent.name
    ) -> Response:
        session, (export, response, unit) = admitted(agent, signal), SIGNALS[signal]
        bad = receive_spans(session.agent, session.store, _records(export))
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
