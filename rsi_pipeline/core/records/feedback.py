"""What users said of the agent's answers. It is a biased sample, so it enters no quality figure."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from rsi_pipeline.core.records.base import Record

FEEDBACK = "(feedback)"  # stands for the dimension in the diagnoses of disliked traces
Side = Literal["liked", "disliked", "neutral"]


class Feedback(Record):
    """A later one replaces an earlier one with the same trace, name and span."""

    trace_id: str
    name: str = "feedback"
    span: str = ""  # the step that it is about, if not the whole run
    value: bool | float | None = None  # True is a thumb up. A number is read against its scale
    comment: str = ""
    time: datetime | None = None
    is_apart: bool = False  # it has a row of its own, so it came later than any in its trace's row
    subject: str = Field("", exclude=True)  # if its row names one, so that an erasure holds


class FeedbackTrend(Record):
    """Of the subjects who gave feedback before and after an edit, those who disliked an answer."""

    before: int
    among_before: int
    after: int
    among_after: int
    trend: Literal["rarer", "commoner", "unclear"]
