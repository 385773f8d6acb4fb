"""An agent that fixes its own mistakes. The public API is what this module exports."""

from rsi_pipeline.recorder.runs import part, record
from rsi_pipeline.recorder.tools import replay, tool
from rsi_pipeline.records import Verdict
from rsi_pipeline.validate.gate import compare
from rsi_pipeline.watching.watch import watch, watch_page

__all__ = ["Verdict", "compare", "part", "record", "replay", "tool", "watch", "watch_page"]
