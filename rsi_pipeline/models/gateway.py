"""The one way to a model: cache, caps, concurrency limit and retries."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Protocol
from weakref import WeakValueDictionary

from rsi_pipeline._util.errors import CallFailed, Filtered, ModelDown, RsiError
from rsi_pipeline._util.progress import Item, Result, in_order
from rsi_pipeline._util.text import digest
from rsi_pipeline.config import Budget, Model, Models, Role
from rsi_pipeline.core.records import Cost
from rsi_pipeline.models import health, library, limits, local, provider, requests
from rsi_pipeline.models.budget import Caps, Meter, cost_of, require_prices
from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.models.profiles import Profile, profile_of
from rsi_pipeline.models.refusals import Adjusted, Refused
from rsi_pipeline.models.replies import Reply

ATTEMPTS, ATTEMPTS_UNDER_A_QUOTA = 5, 30
GREETING = [{"role": "user", "content": "Reply with the word OK."}]
Messages = list[dict[str, Any]]
Keep = Callable[[Reply], bool]


class Ledger(Protocol):
    """What all processes share: replies, what each call cost, and each model's pace."""

    def cached(self, key: str) -> Reply | None: ...
    def hold(self, worst: Cost, caps: Caps) -> str | None: ...
    def record(self, key: str, role: Role, cost: Cost, reply: Reply | None, held: Cost) -> None: ...
    def wait_for_turn(self, model: Model, stopped: threading.Event) -> None: ...
    def release(self, held: Cost) -> None: ...
    def pause(self, model: Model, seconds: float) -> None: ...


@dataclass(frozen=True)
class Call:
    role: Role
    key: str  # under which its reply is stored
    request: dict[str, Any]
    send: Callable[[Model, dict[str, Any]], Reply]
    most_out: int
    keep: Keep
    model: Model
    unsent: int = 0  # input tokens that the provider holds from earlier calls, and bills again
    discarded: int = 0  # tokens of earlier replies to it that were cut off


class Gateway:
    def __init__(self, models: Models, budget: Budget, ledger: Ledger) -> None:
        self.models, self.budget = models, budget
        self.embed = Embedder(models.embeddings)
        self._ledger = ledger
        self._meter = Meter(budget, ledger.hold)
        self._slots = threading.Semaphore(models.concurrency)
        self.workers = 2 * models.concurrency  # so that a request is ready when a slot comes free
        self._health_of = cache(health.Health)
        self._lock = threading.Lock()
        self._same_request: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._servers = ExitStack()
        self._stopped = threading.Event()
        self._used: dict[str, int] = {}
        self._is_patient = False
        self.thinking: dict[Role, list[float]] = {}  # tokens, for each reply that was paid for

    def complete(
        self,
        role: Role,
        messages: Messages,
        *,
        schema: dict[str, Any] | None = None,
        temperature: float = 0,
        sample: int = 0,
        samples: int = 1,
        scope: str = "",
        shared: int = 0,
        keep: Keep = lambda _: True,
        logged: dict[str, Any] | None = None,
    ) -> Reply:
        """Calls that differ in `sample` or `scope` are made afresh, though their text is equal.

        A reply that `keep` refuses is neither stored nor taken from the store. `shared` counts
        the characters at the start that other calls will have too. `logged` holds the tools and
        the parameters of a request of production's, which replace our own.
        """
        model = self.models.of(role)
        request = requests.request_for(messages, schema, model.max_tokens or 0, temperature)
        request |= {"n": samples} if samples > 1 else {}
        if logged is not None:
            request = {name: v for name, v in request.items() if name != "temperature"} | logged
        key, own = self.key_for(model, request, sample, scope), limits.own_limit(logged or {})

        def is_final(reply: Reply) -> bool:
            return bool(model.is_local or own or not reply.cut_off) and keep(reply)

        def attempt(limit: int | None = None, discarded: int = 0) -> Call:
            limit = own or limit or limits.first_limit(model, self.budget)
            sent = request | {"max_tokens": limit} | ({"shared": shared} if shared else {})
            if "max_completion_tokens" in sent:
                del sent["max_tokens"]
            most = limit * samples
            return Call(role, key, sent, provider.complete, most, is_final, model, 0, discarded)

        def fetch() -> Reply:
            reply, made = self._retry(attempt)
            if own:
                return reply
            with suppress(CallFailed):  # the server may refuse a higher limit
                while limit := limits.next_limit(model, made.request["max_tokens"], reply):
                    discarded = made.discarded + reply.tokens_out
                    reply, made = self._retry(partial(attempt, limit, discarded))
                    if not reply.cut_off:
                        limits.make_room(model, reply)
            return reply

        return self._once(key, fetch, keep)

    def make(self, call: Call) -> Reply:
        """Makes a call that the user's agent wrote."""
        return self._once(call.key, lambda: self._retry(lambda: call)[0], call.keep)

    def key_for(self, model: Model, request: dict[str, Any], sample: int, scope: str) -> str:
        place = filter(None, [model.api_base, model.parameters])
        return digest(model.name, request, sample, scope, *place, length=40)

    def profile(self, role: Role) -> Profile:
        return profile_of(self.models.of(role))

    def view(self, role: Role) -> int:
        return limits.view_of(self.models.of(role), self.budget)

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
        """A bad edit can fail every rerun, so a model is dead only if a greeting fails too."""
        self._is_patient = True
        try:
            yield
        finally:
            self._is_patient = False

    @property
    def tokens_used(self) -> int:
        """Includes cached replies, so that resumed work stops at the same point."""
        return sum(list(self._used.values()))

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        return in_order(work, items, label, self.workers)

    def stop(self) -> None:
        """No call starts after this, including those that are already waiting."""
        self._stopped.set()

    def require_running(self) -> None:
        if self._stopped.is_set():
            raise RsiError("The run was stopped. Finished work is kept: run again to go on.")

    def close(self) -> None:
        self.stop()
        self._servers.close()

    def _once(self, key: str, fetch: Callable[[], Reply], keep: Keep) -> Reply:
        with self._lock:
            same_request = self._same_request.setdefault(key, threading.Lock())
        with same_request:
            reply = self._ledger.cached(key)
            if not (reply and keep(reply)):
                reply = fetch()
        self._used[key] = reply.tokens_in + reply.tokens_out
        if reply.refusal:
            raise Filtered(reply.refusal)
        return reply

    def _retry(self, next_call: Callable[[], Call]) -> tuple[Reply, Call]:
        failures = tries = 0
        while True:
            tries += 1
            try:
                return self._call(call := next_call(), retried=bool(failures)), call
            except (Adjusted, Refused) as error:
                is_failure = isinstance(error, Refused) and not error.is_rate_limit
                failures += is_failure
                is_hopeless = isinstance(error, Refused) and not error.worth_retrying
                if is_hopeless or failures >= ATTEMPTS or tries >= ATTEMPTS_UNDER_A_QUOTA:
                    raise
                longest = min(health.FIRST_PAUSE_SECONDS * 2 ** (failures - 1), 8)
                self._stopped.wait(random.uniform(0, longest) * is_failure)

    def _call(self, call: Call, *, retried: bool) -> Reply:
        role, model = call.role, call.model
        with self._lock:
            self.require_running()
            require_prices(self.models, self.budget)
            library.prepare(profile_of(served := self._served(model)).name)
            state = self._health_of(model)
        # No tokeniser makes more tokens than the text has bytes.
        most_in = len(json.dumps(call.request, ensure_ascii=False).encode()) + call.unsent
        worst = cost_of(model, Reply("", tokens_in=most_in, tokens_out=call.most_out))
        free, slot = Cost(calls=1, dollars=0), ExitStack()
        slot.enter_context(self._slots)
        with slot, state.turn(), self._meter.reserve(worst):
            self._ledger.wait_for_turn(model, self._stopped)
            if self._stopped.is_set():
                self._ledger.release(worst)
                self.require_running()
            started = time.monotonic()
            try:
                reply = call.send(served, call.request)
            except Refused as error:
                is_given_up = state.failed(error)
                if error.retry_after:
                    self._ledger.pause(model, error.retry_after)
                self._ledger.record(call.key, role, free, None, worst)
                if not is_given_up:
                    raise
                is_in_doubt = (self._is_patient or not error.worth_retrying) and not error.fix
                if is_in_doubt and self._answers_a_greeting(call, served):
                    state.answered()
                    raise
            except (CallFailed, ModelDown):
                self._ledger.record(call.key, role, free, None, worst)
                raise
            else:
                state.answered()
                slot.close()  # the next call need not wait for the disk
                seconds, retried = time.monotonic() - started, retried or bool(call.discarded)
                reply = replace(reply, seconds=seconds, retried=retried, discarded=call.discarded)
                # A server that reports no usage must not look free.
                if not (reply.tokens_in or reply.refusal or reply.dollars == 0):
                    written = reply.tokens_out or len(reply.text)
                    reply = replace(reply, tokens_in=most_in, tokens_out=written)
                self.thinking.setdefault(role, []).append(reply.thinking / (1 + len(reply.others)))
                kept = reply if not reply.refusal and call.keep(reply) else None
                self._ledger.record(call.key, role, cost_of(model, reply), kept, worst)
                return reply
        # The model was given up on, so `turn` raises unless a call in flight has since succeeded.
        with state.turn():
            raise Refused("it is failing")

    def _answers_a_greeting(self, call: Call, served: Model) -> bool:
        limit = limits.first_limit(call.model, self.budget)
        worst = cost_of(call.model, Reply("", tokens_in=len(str(GREETING)), tokens_out=limit))
        if self._stopped.is_set() or self._ledger.hold(worst, self._meter.caps):
            return False
        cost = Cost(calls=1, dollars=0)
        try:
            reply = provider.complete_alone(served, requests.request_for(GREETING, None, limit))
            cost = cost_of(call.model, reply)
            return True
        except CallFailed:
            return False
        finally:
            self._ledger.record("", call.role, cost, None, worst)

    def _served(self, model: Model) -> Model:
        if not model.is_local or model.api_base:
            return model
        return model.model_copy(update={"api_base": self._local_address})

    @cached_property
    def _local_address(self) -> str:
        try:
            return self._servers.enter_context(local.serve())
        except BaseException:
            self.stop()  # or each waiting thread would try the long set-up again
            raise
