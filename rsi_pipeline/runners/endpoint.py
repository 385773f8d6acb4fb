"""An agent behind an HTTP endpoint."""

import secrets

import httpx

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.rest import secret
from rsi_pipeline.runners.transport import LONGEST_REPLY, Json, Wait, reply_in

OUTAGES = (408, 429, 502, 503, 504)  # not 500: that is how a web framework reports a crash
REFUSALS = (401, 403, 404, 405)
TIMEOUT = httpx.Timeout(7200, connect=10)  # only frees the thread; the time limit is `timed`


def call_endpoint(url: str, token_env: str | None, request: Json, timed: Wait) -> Json:
    # Under a parent that is not sampled, OpenTelemetry records nothing of the rerun.
    headers = {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-00"}
    token = secret("The runner", token_env) if token_env else None
    headers |= {"Authorization": f"Bearer {token}"} if token else {}

    def post() -> tuple[int, bytes]:
        data = bytearray()
        with httpx.stream("POST", url, json=request, headers=headers, timeout=TIMEOUT) as r:
            for chunk in r.iter_bytes():
                data += chunk
                if len(data) > LONGEST_REPLY:
                    break
        return r.status_code, bytes(data.replace(token.encode(), b"***") if token else data)

    try:
        status, data = timed(post)
    except httpx.HTTPError as error:
        raise CallFailed(f"{url} gave no answer ({type(error).__name__})") from None
    if status in OUTAGES:
        raise CallFailed(f"{url} answered HTTP {status}")
    if status in REFUSALS or 300 <= status < 400:
        raise RsiError(f"{url} answered HTTP {status}. Check runner.url and token_env.")
    if status >= 400:
        return {"error": f"HTTP {status}: {data[:300].decode(errors='replace')}"}
    return reply_in(data)
