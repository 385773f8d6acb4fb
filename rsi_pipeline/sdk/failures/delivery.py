"""Takes a failure off the host's thread: to disk, to the model, and then to the store."""

import atexit
import os
import secrets
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import AgentConfig, load_config
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.core.failures import Failure, Parcel, Tally
from rsi_pipeline.models import library, limits, provider, requests
from rsi_pipeline.sdk.failures import labels
from rsi_pipeline.sdk.failures.evidence import cleaned
from rsi_pipeline.sdk.failures.spool import Spool
from rsi_pipeline.sdk.recorder import quietly
from rsi_pipeline.sdk.redaction.redactor import Redactor

RECEIVER_URL, RECEIVER_TOKEN = "RSI_RECEIVER_URL", "RSI_RECEIVER_TOKEN"
AT_ONCE = 4  # beyond these, a failure is only kept, so that a hung model holds up few callers
TALLY_SECONDS, SENDING_SECONDS = 60, 5
_IMPORTING = threading.RLock()  # a child forked in the middle of an import could never finish it


class _Process:
    """A forked child starts with a new one."""

    def __init__(self) -> None:
        # In containers, the host's name and the pid may both repeat.
        self.name = f"{socket.gethostname()[:100]} {os.getpid()} {uuid.uuid4().hex[:6]}"
        self.runs: Counter[tuple[str, str, int]] = Counter()  # by folder, site and minute
        self.tallied = time.monotonic()
        self.lock, self.places = threading.Lock(), threading.Semaphore(AT_ONCE)


@cache
def _this() -> _Process:
    return _Process()


def process() -> str:
    return _this().name


def count(folder: str, site: str) -> None:
    this = _this()
    with this.lock:
        this.runs[folder, site, int(time.time() // 60)] += 1
        if is_due := time.monotonic() > this.tallied + TALLY_SECONDS:
            this.tallied = time.monotonic()
    if is_due:
        threading.Thread(target=_tally, args=[True], daemon=True).start()


def start(folder: Path, failure: Failure, typed: set[str]) -> threading.Event:
    """The event is set once nothing is left to wait for."""
    done = threading.Event()

    def work() -> None:
        with quietly("A failure was not kept"):
            _hand_over(folder, failure, typed)
        done.set()

    threading.Thread(target=work, name="rsi-triage", daemon=True).start()
    return done


def send(config: AgentConfig) -> int:
    """Empties the spool into the receiver or the store. Gives the number of failures."""
    spool = Spool(rsi_home(), config.name)
    if url := os.environ.get(RECEIVER_URL):
        return spool.drain(_poster(f"{url.rstrip('/')}/{config.name}/v1/failures"))
    with _IMPORTING:
        from rsi_pipeline.triage.inbox import into_store  # SQLAlchemy is slow to import

    return into_store(spool, config)


def _hand_over(folder: Path, failure: Failure, typed: set[str]) -> None:
    config, places = _config(folder), _this().places
    settings, model, spool = (
        config.require_triage(),
        config.models.l2,
        Spool(rsi_home(), config.name),
    )
    failure = cleaned(failure, settings, Redactor(**config.redact.model_dump()), typed)
    with quietly("A failure was not kept on disk"):
        spool.keep(failure.id, Parcel(failures=[failure]))
    if not places.acquire(blocking=False):
        return
    try:
        if not model.is_local or model.api_base:  # no host would wait for that one to start
            with quietly("A failure waits for its label"):
                with _IMPORTING:
                    library.litellm()
                # The store's key is not at hand, and the model needs no name that lasts.
                shown = Redactor(seal=secrets.token_hex()).sealed(failure)
                limit = limits.first_limit(model, config.budget)
                request = requests.request_for(*labels.question(shown, settings, model), limit)
                reply = provider.complete_alone(model, request)
                # The pipeline can give its thinking more room, and tells of a refusal.
                if not (reply.refusal or (reply.cut_off and not reply.text)):
                    label = labels.label_in(reply, failure, settings)
                    spool.keep(failure.id, Parcel(failures=[failure.but(label=label)]))
        _tally(False)
        with quietly(f"A failure waits in {spool.folder}"):
            send(config)
    finally:
        places.release()


def _tally(and_send: bool) -> None:
    this = _this()
    with this.lock:
        runs, this.runs = this.runs, Counter()
    for folder in {folder for folder, _, _ in runs}:
        with quietly("The count of watched runs was not stored"):
            config = _config(Path(folder))
            redactor = Redactor(**config.redact.model_dump())
            tallies = [
                Tally(
                    id=uuid.uuid4().hex,
                    time=datetime.fromtimestamp(minute * 60, UTC),
                    site=redactor.text(site),
                    runs=number,
                )
                for (own, site, minute), number in runs.items()
                if own == folder
            ]
            Spool(rsi_home(), config.name).keep(tallies[0].id, Parcel(tallies=tallies))
            # With the default store, the sensor shares this disk and reads the spool itself.
            if and_send and (os.environ.get(RECEIVER_URL) or os.environ.get("RSI_DATABASE_URL")):
                send(config)


def _poster(url: str) -> Callable[[Parcel], None]:
    import httpx

    def post(parcel: Parcel) -> None:
        token = os.environ.get(RECEIVER_TOKEN, "").strip()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            body = parcel.model_dump(mode="json")
            status = httpx.post(
                url, json=body, headers=headers, timeout=SENDING_SECONDS
            ).status_code
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RsiError(
                f"The receiver gave no answer ({type(error).__name__}). Check {RECEIVER_URL}."
            ) from None
        if status != 200:
            raise RsiError(
                f"The receiver answered HTTP {status}. Check {RECEIVER_URL} and {RECEIVER_TOKEN}."
            )

    return post


def _config(folder: Path) -> AgentConfig:
    return load_config(folder, os.environ.get("RSI_MODEL"), os.environ.get("RSI_API_BASE"))


os.register_at_fork(after_in_child=_this.cache_clear)
os.register_at_fork(
    before=_IMPORTING.acquire, after_in_parent=_IMPORTING.release, after_in_child=_IMPORTING.release
)
atexit.register(lambda: _tally(bool(os.environ.get(RECEIVER_URL))))
