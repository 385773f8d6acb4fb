"""What the steps hand to each other, and what the store keeps."""

from rsi_pipeline.core.records.base import *
from rsi_pipeline.core.records.blames import *
from rsi_pipeline.core.records.changes import *
from rsi_pipeline.core.records.feedback import *
from rsi_pipeline.core.records.scores import *
from rsi_pipeline.core.records.traces import *
from rsi_pipeline.core.records.transcripts import *
