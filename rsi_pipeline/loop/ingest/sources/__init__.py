"""Where traces come from: one module for each source. `protocol` says what a new one needs."""

from importlib import import_module

from rsi_pipeline.config.sources import PolledSources
from rsi_pipeline.loop.ingest.sources import files, otlp
from rsi_pipeline.loop.ingest.sources.polling import Poller
from rsi_pipeline.loop.ingest.sources.protocol import Source

SOURCES: list[Source] = [
    files,
    otlp,
    *(Poller(key, import_module(f"{__name__}.{key}")) for key in PolledSources.model_fields),
]
