"""One POST, through the standard library."""

import json
from http.client import HTTPException
from typing import Any
from urllib import request

from rsi_pipeline._util.errors import CallFailed

LONGEST_REPLY = 1_000_000


def post(url: str, body: Any, key: str, seconds: float, headers: Any = None) -> bytes:
    """Raises CallFailed unless the status is 200. No message holds the key or the reply."""
    sent = {"Content-Type": "application/json", "User-Agent": "rsi-pipeline"}
    sent |= {"Authorization": f"Bearer {key.strip()}"} if key.strip() else {}
    # The default opener would also read `file:` addresses, and take the key along a redirect.
    opener = request.OpenerDirector()
    for handler in request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler:
        opener.add_handler(handler())
    opener.add_handler(request.UnknownHandler())
    try:
        asked = request.Request(url, json.dumps(body).encode(), sent | (headers or {}))
        with opener.open(asked, timeout=seconds) as response:
            if response.status != 200:
                raise CallFailed(f"answered HTTP {response.status}")
            return response.read(LONGEST_REPLY)
    except (OSError, ValueError, HTTPException) as error:
        cause = getattr(error, "reason", None)
        name = type(cause if isinstance(cause, OSError) else error).__name__
        raise CallFailed(f"gave no answer ({name})") from None
