"""What L1, L2 and people say of traces."""

from datetime import date, datetime
from typing import Literal

from pydantic import computed_field

from rsi_pipeline.core.records.base import Keyed, Record

Cause = Literal["prompt", "model", "tool", "data", "rubric", "judge"]
MENDABLE: tuple[Cause, ...] = ("prompt", "model")


class Score(Keyed):
    """A score without a level is unscored, and its note says why."""

    judge: str
    level: int | None = None
    value: float | None = None  # the level on a scale of 0 to 1
    low: bool = False
    note: str
    votes: list[int | None] = []
    majority: bool = True
    applies: bool = True  # False where there was nothing to score, so that nothing is missing
    turn: int | None = None  # of several, the first that went wrong


class Graded(Record):
    """A trace's scores on all the dimensions that concern it."""

    id: str
    scores: list[Score]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """True if every score passes, and None if no score fails but some are missing."""
        if any(score.low for score in self.scores):
            return False
        return (bool(self.scores) and all(s.level is not None for s in self.scores)) or None


class Diagnosis(Keyed):
    """Why a score is low. With no cause it is undiagnosed, and the sentence says why."""

    judge: str
    cause: Cause | None
    sentence: str
    quotation: str = ""
    component: str = ""  # the component at fault
    turn: int | None = None  # of several, the first that went wrong
    regrade: int | None = None
    issue_id: str | None = None


class Issue(Record):
    id: str
    dimension: str
    cause: Cause
    component: str = ""
    title: str
    summary: str  # its most typical diagnosis
    definition: str = ""  # which diagnoses belong to it
    is_other: bool = False  # it holds the diagnoses that fit no issue


class Sightings(Record):
    """How often one issue was seen over some weeks."""

    cases: int
    subjects: int
    subjects_by_week: dict[date, int]
    causes: dict[Cause, int]
    screened: int = 0  # further subjects, among the screen's picks. The counts above have none
    screened_weeks: list[date] = []


class Decision(Record):
    """What a person did with an issue. It applies when issues are read, so it can be undone."""

    issue_id: str
    title: str | None = None
    merged_into: str | None = None
    dismissed: bool = False


class Queued(Keyed):
    """A score that people are asked to review."""

    probability: float | None = None  # of being drawn at random. None: it was chosen for tuning
    draw: str = ""  # the first draw that took it at random
    weeks: list[date] = []  # the weeks that this draw covered
    was_tuning: bool = False  # it was queued for tuning before this draw took it
    drawn_as: str = ""  # its dimension's name at the draw, if that has been renamed
    score: Score | None = None  # by a later judge than the one that observed its week


class Review(Keyed):
    reviewer: str
    level: int
    note: str = ""
    cause: Cause | None = None
    scale: list[int]  # the scale and the rule are those that the reviewer saw
    rule: str
    time: datetime


class Draw(Record):
    """A week's sample: the first `size` of its traces, in the order of `subjects.in_turns`."""

    size: int
    among: int  # how many traces the week had at the draw
    subjects: int  # how many subjects it had
    basis: str  # identifies the run and the judges that it was drawn for
    is_done: bool = False


class Screening(Record):
    """Whether the screen helped in its last test."""

    is_on: bool = False
    reason: str = ""


class WeekSummary(Record):
    week: date
    traces: int = 0
    sample_rate: float | None = None  # the share of the week's runs that was judged
    judged: int = 0  # traces
    scored: int = 0
    unscored: int = 0
    low: int = 0
    heldout_low: int = 0
    diagnosed: int = 0
    l2_failed: int = 0  # low scores for which its answer could not be used
    unfiled: int = 0  # diagnoses that are in no issue yet
    issues: int = 0
    subjects: int = 0  # each counts once in the quality
    quality: float | None = None
    interval: tuple[float, float] | None = None  # 95%, for any value of the missing scores
    left_out: float = 0  # the share of the quality's evidence that is missing
    why_left_out: str = ""
    liked: int = 0  # traces, by their users. They choose what they rate, so it is no estimate
    disliked: int = 0
    picked: int = 0  # traces that the screen added to the sample. No other count has them
    picked_low: int = 0

    @property
    def leaves_much_out(self) -> bool:
        return self.left_out >= 0.05

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> str:
        if not self.traces:
            return "no traces"
        if not self.scored:
            return "every judgment failed" if self.unscored else "not judged"
        if self.issues:
            return "issues found"
        if self.low:
            return "low scores, not diagnosed"
        return "no issues in what was scored" if self.unscored else "no issues"


class Judged(Record):
    """A production trace's scores, without its text."""

    subject: str
    time: datetime
    version: str
    values: dict[str, float]
    unscored: list[str] = []
    # By dimension: the issue, None where it passed, and "" for a low score that has no issue yet.
    issues: dict[str, str | None]
