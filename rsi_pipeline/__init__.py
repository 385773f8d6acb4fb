"""An agent that fixes its own mistakes. The public API is what this module exports."""

from rsi_pipeline.core.records import Verdict
from rsi_pipeline.loop.validate.gate import compare
from rsi_pipeline.sdk.failures.watch import watch, watch_page
from rsi_pipeline.sdk.recorder import part, record
from rsi_pipeline.sdk.tools import replay, tool

__all__ = ["Verdict", "compare", "part", "record", "replay", "tool", "watch", "watch_page"]
