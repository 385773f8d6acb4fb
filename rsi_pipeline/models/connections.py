"""Gives each call in flight a connection pool of its own."""

import ssl
from queue import Empty, LifoQueue
from typing import Any

import httpx


class Lanes(httpx.Client):
    """httpx polls every idle connection under one lock, so threads that share a pool queue there.

    With 32 calls in flight, that adds about 100 ms to each.
    """

    def __init__(self, verify: ssl.SSLContext | str | bool) -> None:
        super().__init__(verify=verify, follow_redirects=True)
        self._verify = verify
        self._idle: LifoQueue[httpx.Client] = LifoQueue()

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        try:
            lane = self._idle.get_nowait()
        except Empty:
            lane = httpx.Client(verify=self._verify, follow_redirects=True)
        try:
            return lane.send(request, **options)
        finally:
            self._idle.put(lane)
