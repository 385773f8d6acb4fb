"""What all the providers share: a model that thinks first, a cache of prefixes, and a bill."""

import json
import math
import threading
import time
from dataclasses import dataclass

from rsi_pipeline_tests.support.endpoint import SCRIPT, Request
from rsi_pipeline_tests.support.http import Loopback

KEY = "sk-conformance"
FILTERED, REFUSED = "FORBIDDEN-TOPIC", "UNWELCOME-TOPIC"  # by a filter, and by the model itself


class Rejected(Exception):
    """Its arguments are the response."""


@dataclass
class Said:
    text: str
    thinking: int  # tokens
    is_cut: bool

    @property
    def written(self):
        return self.thinking + tokens(self.text)


@dataclass
class Read:
    fresh: int
    stored: int = 0  # in the cache, by this request
    cached: int = 0

    @property
    def total(self):
        return self.fresh + self.stored + self.cached


def tokens(text):
    return math.ceil(len(text) / 4)


def text_of(content):
    return (
        content if isinstance(content, str) else "".join(p.get("text", "") for p in content or [])
    )


def nodes(schema):
    """A JSON schema, and each one inside it."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for each in inner + schema.get("anyOf", []) + [schema.get("items")]:
        yield from nodes(each) if each else ()


class Provider(Loopback):
    title = name = ""
    context = 200_000
    prices = None  # dollars a million tokens: read, stored in the cache, read from it, written
    least_cached = 1024  # tokens
    has_filter = has_quota = has_balance = True

    def __init__(self):
        self.script = dict(SCRIPT)
        self.thinking = 1500
        self.calls = []  # each path, headers and body
        self.rejections = []
        self.billed_input = self.billed_output = 0  # in dollars
        self.limited_until, self.is_broke = 0, False
        self._cache, self._billing = set(), threading.Lock()
        super().__init__()

    def respond(self, method, path, headers, body):
        self.calls.append((path, headers, body))
        try:
            self.require_key(headers)
            if self.is_broke:
                self.out_of_money()
            if (wait := self.limited_until - time.monotonic()) > 0:
                self.over_quota(wait)
            return self.serve(path, headers, body)
        except Rejected as rejection:
            self.rejections.append(rejection.args)
            return rejection.args

    def say(self, messages, schema, limit, *, enforced=True):
        """`messages` are pairs of a role and a text. Thinking counts towards `limit`."""
        body = {"messages": [{"role": role, "content": text} for role, text in messages]}
        request = Request(body | {"response_format": {"json_schema": {"schema": schema or {}}}}, {})
        answer = self.script[request.task](request)
        text = answer if isinstance(answer, str) else json.dumps(answer)
        if schema and not enforced:
            text = f"Here is my answer: {text}"
        room = (limit or math.inf) - self.thinking
        if room < tokens(text):
            return Said(text[: max(4 * room, 0)], min(self.thinking, limit), True)
        return Said(text, self.thinking, False)

    def read_marked(self, whole, marked):
        """A cache that holds only what was marked. `marked` are prefixes of `whole`."""
        marked = [prefix for prefix in marked if tokens(prefix) >= self.least_cached]
        cached = max((tokens(prefix) for prefix in marked if prefix in self._cache), default=0)
        stored = max(map(tokens, marked), default=0) - cached
        self._cache.update(marked)
        return Read(tokens(whole) - stored - cached, stored, cached)

    def read_unmarked(self, whole):
        """A cache that finds the longest shared prefix by itself, in blocks of 128 tokens."""
        blocks = {hash(whole[:end]): end // 4 for end in range(512, len(whole), 512)}
        shared = (size for block, size in blocks.items() if block in self._cache)
        cached = max((size for size in shared if size >= self.least_cached), default=0)
        self._cache.update(blocks)
        return Read(tokens(whole) - cached, 0, cached)

    def price_of(self, read, written):
        """The dollars for one request's input, and for its output."""
        fresh, stored, cached, output = self.prices or [0] * 4
        paid = read.fresh * fresh + read.stored * stored + read.cached * cached
        return paid / 1e6, written * output / 1e6

    def charge(self, read, written):
        for_input, for_output = self.price_of(read, written)
        with self._billing:
            self.billed_input += for_input
            self.billed_output += for_output
