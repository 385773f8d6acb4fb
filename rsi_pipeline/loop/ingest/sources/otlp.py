"""Spans that are sent to `rsi receive`. They are stored as they arrive, so nothing is fetched."""

import time
from typing import Any

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import BadRow
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.sources.protocol import Preview
from rsi_pipeline.store import Store

NAME = "The receiver"


def receive_spans(agent: Agent, store: Store, records: list[Any]) -> list[BadRow]:
    return intake.keep_rows(agent, store, NAME, records, clock=lambda span: time.time())


def fetch(agent: Agent, store: Store) -> list[str]:
    return [NAME]


def preview(agent: Agent, store: Store) -> Preview:
    return Preview([NAME])
