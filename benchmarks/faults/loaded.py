"""Imported once, by the process that runs are forked from."""

import sentence_transformers  # noqa: F401

import rsi_pipeline.loop.round  # noqa: F401
from rsi_pipeline.models import library

library.litellm()
