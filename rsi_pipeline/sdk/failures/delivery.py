"""Takes a failure to the spool, to the model, and then to the receiver or the store."""

import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_text, one_line, strings
from rsi_pipeline.config import AgentConfig, load_config
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.core.failures import Evidence, Failure, Parcel, Tally
from rsi_pipeline.sdk.failures import chat, http
from rsi_pipeline.sdk.failures.background import DATABASE_URL, RECEIVER_URL
from rsi_pipeline.sdk.failures.browser import Seen
from rsi_pipeline.sdk.failures.evidence import cleaned
from rsi_pipeline.sdk.failures.spool import Spool
from rsi_pipeline.sdk.imports import IS_FULL_INSTALL, STORE_IMPORT
from rsi_pipeline.sdk.recorder import new_id, quietly
from rsi_pipeline.sdk.redaction.redactor import Redactor

RECEIVER_TOKEN = "RSI_RECEIVER_TOKEN"
SENDING_SECONDS = 5
NO_STORE = f"The light install cannot open the store, so failures stay on disk. Set {RECEIVER_URL}."


def keep(
    folder: str, seen: Seen | None, logs: list[str], state: Any, private: Any, **fields: Any
) -> tuple[AgentConfig, Failure]:
    """Redacts what a watched block caught, and writes it to the spool."""
    named = state if isinstance(state, dict) else {"state": state}
    lines = None if state is None else [f"{k}: {as_text(v)}" for k, v in named.items()]
    evidence = (seen.evidence() if seen else Evidence()).but(logs=logs, state=lines)
    fields |= {name: one_line(fields[name]) for name in ("site", "key", "subject")}
    config, hidden = _config(folder), {*strings(private), *(seen.private if seen else ())}
    failure = Failure(id=new_id(), evidence=evidence, **fields)
    failure = cleaned(
        failure, config.require_triage(), Redactor(**config.redact.model_dump()), hidden
    )
    with quietly("A failure was not kept on disk"):
        _spool(config).keep(failure.id, Parcel(failures=[failure]))
    return config, failure


def label(config: AgentConfig, failure: Failure) -> None:
    # The store's key is not available here, and the model does not need stable stand-ins.
    shown, model = Redactor(seal=new_id()).sealed(failure), config.models.l2
    try:
        if found := chat.label(failure, shown, config.require_triage(), model):
            _spool(config).keep(failure.id, Parcel(failures=[failure.but(label=found)]))
    except CallFailed as error:
        raise RsiError(f"The model {model.name} {error}.") from None


def keep_counts(folder: str, runs: Mapping[tuple[str, str, int], int]) -> AgentConfig:
    """`runs` is by folder, site and minute."""
    config = _config(folder)
    redactor = Redactor(**config.redact.model_dump())
    tallies = [
        Tally(
            id=new_id(),
            time=datetime.fromtimestamp(minute * 60, UTC),
            site=redactor.text(one_line(site)),
            runs=number,
        )
        for (own, site, minute), number in runs.items()
        if own == folder
    ]
    _spool(config).keep(tallies[0].id, Parcel(tallies=tallies))
    return config


def forward(config: AgentConfig) -> None:
    """As `send`, but a light install with no receiver leaves the spool to the pipeline."""
    if IS_FULL_INSTALL or os.environ.get(RECEIVER_URL):
        send(config)
    elif os.environ.get(DATABASE_URL):
        _warn_once(NO_STORE)


def send(config: AgentConfig) -> int:
    """Empties the spool into the receiver or the store. Gives the number of failures."""
    if url := os.environ.get(RECEIVER_URL):
        return _spool(config).drain(partial(_post, f"{url.rstrip('/')}/{config.name}/v1/failures"))
    if not IS_FULL_INSTALL:
        raise RsiError(NO_STORE)
    with STORE_IMPORT:
        from rsi_pipeline.triage.inbox import into_store
    return into_store(_spool(config), config)


def _post(url: str, parcel: Parcel) -> None:
    token = os.environ.get(RECEIVER_TOKEN, "")
    try:
        http.post(url, parcel.model_dump(mode="json"), token, SENDING_SECONDS)
    except CallFailed as error:
        raise RsiError(
            f"The receiver {error}. Check {RECEIVER_URL} and {RECEIVER_TOKEN}."
        ) from None


_warn_once = cache(logging.getLogger("rsi_pipeline").warning)


def _spool(config: AgentConfig) -> Spool:
    return Spool(rsi_home(), config.name)


def _config(folder: str) -> AgentConfig:
    return load_config(Path(folder), os.environ.get("RSI_MODEL"), os.environ.get("RSI_API_BASE"))
