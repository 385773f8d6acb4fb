"""The one way to a model: cache, caps, concurrency limit and retries."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

import tenacity

from rsi_pipeline import progress
from rsi_pipeline.config import LOCAL, ROLES, Budget, Model, Models, Price, Role
from rsi_pipeline.errors import CallFailed, RsiError, TooLong
from rsi_pipeline.models import health, local, provider
from rsi_pipeline.models.budget import Caps, Meter
from rsi_pipeline.models.provider import Refused, Reply
from rsi_pipeline.records import Cost
from rsi_pipeline.text import digest

ATTEMPTS = 5
LONG_ANSWER = 8000  # tokens, for an agent whose reply our default limit has cut
GREETING = [{"role": "user", "content": "Reply with the word OK."}]
Item = TypeVar("Item")
Result = TypeVar("Result")
Messages = list[dict[str, str]]


class Ledger(Protocol):
    """What all processes share: replies, what each call cost, and each model's pace."""

    def cached(self, key: str) -> Reply | None: ...
    def hold(self, worst: Cost, caps: Caps) -> str | None: ...
    def record(self, key: str, role: Role, cost: Cost, reply: Reply | None, held: Cost) -> None: ...
    def wait_for_turn(self, model: Model, stopped: threading.Event) -> None: ...
    def release(self, held: Cost) -> None: ...
    def pause(self, model: Model, seconds: float) -> None: ...


class Gateway:
    def __init__(self, models: Models, budget: Budget, ledger: Ledger) -> None:
        self.models = models
        self._budget = budget
        self._ledger = ledger
        self._meter = Meter(budget, ledger.hold)
        self._slots = threading.Semaphore(models.concurrency)
        self.workers = 2 * models.concurrency  # so that a request is ready when a slot comes free
        self._health = {
            m: health.Health(f"{m.name} at {m.api_base}" if m.api_base else m.name)
            for m in map(models.of, ROLES)
        }
        self._lock = threading.Lock()
        self._same_request: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._servers = ExitStack()
        self._stopped = threading.Event()
        self._used: dict[str, int] = {}
        self._is_patient = False

    def complete(
        self,
        role: Role,
        messages: Messages,
        *,
        schema: dict[str, Any] | None = None,
        temperature: float = 0,
        sample: int = 0,
        scope: str = "",
        more: dict[str, Any] | None = None,
        keep: Callable[[Reply], bool] = lambda _: True,
    ) -> Reply:
        """Calls that differ in `sample` or `scope` are made afresh, though their text is equal.

        A reply that `keep` refuses is neither stored nor taken from the store.
        """
        model = self.models.of(role)
        request = provider.request_for(model, messages, schema, temperature) | (more or {})
        key = digest(model.name, request, sample, scope, *filter(None, [model.api_base]), length=40)
        with self._lock:
            same_request = self._same_request.setdefault(key, threading.Lock())
        with same_request:
            reply = self._ledger.cached(key)
            if not (reply and keep(reply)):
                reply = tenacity.Retrying(
                    retry=tenacity.retry_if_exception(_worth_retrying),
                    stop=tenacity.stop_after_attempt(ATTEMPTS),
                    wait=tenacity.wait_random_exponential(health.FIRST_PAUSE_SECONDS, max=8),
                    reraise=True,
                )(self._call, role, key, request, keep, [])
        self._used[key] = reply.tokens_in + reply.tokens_out
        return reply

    def answer(self, messages: Messages, more: dict[str, Any] | None = None, **call: Any) -> Reply:
        """The agent's. A limit that nobody chose gives way to an answer that needs more."""
        model, more = self.models.agent, more or {}
        reply = self.complete("agent", messages, more=more, **call)
        is_chosen = model.name == LOCAL or "max_tokens" in {*more, *model.model_fields_set}
        if reply.cut_off and not is_chosen:
            with suppress(CallFailed):  # a server may not allow so much
                longer = more | {"max_tokens": LONG_ANSWER}
                return self.complete("agent", messages, more=longer, **call)
        return reply

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        """No call starts that could take the run past this share of its budget."""
        before, self._meter.share = self._meter.share, share
        try:
            yield
        finally:
            self._meter.share = before

    @contextmanager
    def patient(self) -> Iterator[None]:
        """An edit may make every call with it fail. Then a model is dead only if all calls do."""
        self._is_patient = True
        try:
            yield
        finally:
            self._is_patient = False

    @property
    def tokens_used(self) -> int:
        """With cached replies too, so that work which is resumed stops where it would have."""
        return sum(list(self._used.values()))

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        return progress.in_order(work, items, label, self.workers)

    def stop(self) -> None:
        """No call starts after this, whatever it waits for."""
        self._stopped.set()

    def require_running(self) -> None:
        if self._stopped.is_set():
            raise RsiError("The run was stopped. Finished work is kept: run again to go on.")

    def close(self) -> None:
        self.stop()
        self._servers.close()

    def _call(
        self,
        role: Role,
        key: str,
        request: dict[str, Any],
        keep: Callable[[Reply], bool],
        failures: list[Refused],
    ) -> Reply:
        model = self.models.of(role)
        with self._lock:
            self.require_running()
            price = self.prices[role]
            provider.prepare(served := self._served(model))
        state = self._health[model]
        # No tokeniser makes more tokens than the text has bytes.
        most_in = len(json.dumps(request, ensure_ascii=False).encode())
        worst = _cost(price, most_in, request["max_tokens"])
        free, slot = _cost(price, 0, 0), ExitStack()
        slot.enter_context(self._slots)
        with slot, state.turn(), self._meter.reserve(worst):
            self._ledger.wait_for_turn(model, self._stopped)
            if self._stopped.is_set():
                self._ledger.release(worst)
                self.require_running()
            started = time.monotonic()
            try:
                reply = provider.complete(served, request)
            except TooLong:
                self._ledger.record(key, role, free, None, worst)
                raise
            except Refused as error:
                is_given_up = state.failed(str(error), error.retry_after, error.fatal)
                if error.retry_after:
                    self._ledger.pause(model, error.retry_after)
                self._ledger.record(key, role, free, None, worst)
                failures.append(error)
                if is_given_up and not error.fatal and self._greets(role, served):
                    state.answered()
                    raise
                if not is_given_up:
                    raise
            else:
                state.answered()
                slot.close()  # the next call need not wait for the disk
                retried = any(failure.status != 429 for failure in failures)
                reply = replace(reply, seconds=time.monotonic() - started, retried=retried)
                # A server that reports no usage must not look free.
                if not (reply.tokens_in or reply.tokens_out):
                    reply = replace(reply, tokens_in=most_in, tokens_out=len(reply.text))
                cost = _cost(price, reply.tokens_in, reply.tokens_out)
                self._ledger.record(key, role, cost, reply if keep(reply) else None, worst)
                return reply
        # Given up on: this raises, unless a call that was still in flight has been answered.
        with state.turn():
            raise Refused("it is failing")

    def _greets(self, role: Role, served: Model) -> bool:
        if not self._is_patient or self._stopped.is_set():
            return False
        price = self.prices[role]
        cost = worst = _cost(price, len(str(GREETING)), served.max_tokens)
        if self._ledger.hold(worst, self._meter.caps):
            return False
        try:
            reply = provider.complete(served, provider.request_for(served, GREETING, None))
            cost = _cost(price, reply.tokens_in, reply.tokens_out)
            return True
        except CallFailed:
            cost = _cost(price, 0, 0)
            return False
        finally:
            self._ledger.record("", role, cost, None, worst)

    @cached_property
    def prices(self) -> dict[Role, Price | None]:
        prices = {role: provider.price_of(self.models.of(role)) for role in ROLES}
        for role, price in prices.items():
            if self._budget.dollars and price is None:
                raise RsiError(
                    f"budget.dollars is set, but {self.models.of(role).name} has no known price. "
                    f"Set models.{role}.price, or use budget.tokens instead."
                )
        return prices

    def _served(self, model: Model) -> Model:
        if model.name != LOCAL or model.api_base:
            return model
        return model.model_copy(update={"api_base": self._local_address})

    @cached_property
    def _local_address(self) -> str:
        try:
            address = self._servers.enter_context(local.serve())
        except BaseException:
            self.stop()  # or each waiting thread would try the long set-up again
            raise
        # It is known to be up, and a lone first call to prove it would take as long as a batch.
        for model, state in self._health.items():
            if model.name == LOCAL and not model.api_base:
                state.answered()
        return address


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, Refused) and error.worth_retrying


def _cost(price: Price | None, tokens_in: int, tokens_out: int) -> Cost:
    dollars = (price.input * tokens_in + price.output * tokens_out) / 1e6 if price else None
    return Cost(calls=1, tokens=tokens_in + tokens_out, dollars=dollars)
