"""What the steps hand to each other, and what the store keeps."""

import re
from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from rsi_pipeline.text import count, digest

Cause = Literal["prompt", "model", "tool", "data", "rubric", "judge"]
MENDABLE: tuple[Cause, ...] = ("prompt", "model")
PATH = " > "  # between the names of a span and of those around it
MEDIA = ("image", "audio", "video", "file", "document", "blob")
MARKER = re.compile(rf"(?m)^\[(?:input_)?(?:{'|'.join(MEDIA)})(?:_url)?\]$")
EditedFile = Literal["prompt", "rubric"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Step(Record):
    """Something between the input and the final answer."""

    kind: Literal["tool", "retrieval", "user", "assistant"]
    name: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None
    part: str = ""  # the name of the part that took it


class Part(Record):
    """What one prompt of the agent was asked, and what it answered."""

    name: str  # the path to its span; once read from the store, its component, if it has one
    input: Any = None
    output: Any = None
    error: str | None = None
    prompt: str | None = None


class Usage(Record):
    """What a rerun took, and how it went."""

    tokens: float | None = None
    written: float = 0  # tokens; estimated from the text where the agent calls its own model
    seconds: float = 0
    retried: bool = False  # a first try got no answer
    cut: bool = False  # by our own limit on a reply, which production does not have


class Trace(Record):
    """One run of the agent."""

    id: str
    subject: str
    input: Any
    output: Any = None
    error: str | None = None
    history: list[Step] = []  # the conversation before this run, with its tool calls
    steps: list[Step] = []
    steps_after: int = 0  # how many of the last steps came after the answer
    parts: list[Part] = []
    unrecorded: list[str] = []  # tools that a rerun called, and that had no result to replay
    tokens: int | None = None
    usage: Usage = Field(Usage(), exclude=True)
    made_by: str = ""  # for one that we made from `inputs` or a golden set, the agent's version
    sample_rate: float = 1  # the chance that it had of being kept
    reference: Any = None
    time: datetime | None = None
    prompt: str | None = None
    prompt_version: str = "unknown"
    # Once read from the store: the lines of its prompt that are not the team's.
    context: str = Field("", exclude=True)
    context_of_reruns: str = Field("", exclude=True)
    # By a digest of each check in code: the share that was right before redaction, and a note.
    checked: dict[str, tuple[float | None, str]] = {}
    shapes: dict[str, str] = {}  # by stand-in, how a redacted number was grouped

    @property
    def content(self) -> str:
        return digest(self.input, self.output)

    @property
    def tool_calls(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "tool"]

    @property
    def is_conversation(self) -> bool:
        """The user spoke again after the input, and all of it is scored."""
        return any(step.kind == "user" for step in self.steps)

    @property
    def has_media(self) -> bool:
        """The user sent an image, a sound or a file, of which only a marker is kept."""
        said = [self.input, *(s.result for s in self.history + self.steps if s.kind == "user")]
        return any(isinstance(text, str) and MARKER.search(text) for text in said)

    @property
    def can_be_rerun(self) -> bool:
        return not (self.is_conversation or self.has_media)


class BadRow(Record):
    file: str
    row: int | None  # None where the whole file is at fault, and the cause names it
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}: {self.cause}" if self.row else self.cause


class Score(Record):
    """One dimension of one trace. With no level it is unscored, and the note says why."""

    trace_id: str
    dimension: str
    judge: str
    level: int | None = None
    value: float | None = None  # the level on a scale of 0 to 1
    low: bool = False
    note: str
    votes: list[int | None] = []
    majority: bool = True
    applies: bool = True  # False where there was nothing to score, so that nothing is missing


class Graded(Record):
    """A trace's scores on all the dimensions that concern it."""

    id: str
    scores: list[Score]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """Every one must pass. None where none fails, and some are unscored."""
        if any(score.low for score in self.scores):
            return False
        return (bool(self.scores) and all(s.level is not None for s in self.scores)) or None


class Diagnosis(Record):
    """Why a score is low. With no cause it is undiagnosed, and the sentence says why."""

    trace_id: str
    dimension: str
    judge: str
    cause: Cause | None
    sentence: str
    quotation: str = ""
    component: str = ""  # the one at fault
    regrade: int | None = None
    issue_id: str | None = None


class Issue(Record):
    id: str
    dimension: str
    cause: Cause
    component: str = ""
    title: str
    summary: str  # the diagnosis that new ones are compared with


class Sightings(Record):
    """Of one issue, over some weeks."""

    cases: int
    subjects: int
    subjects_by_week: dict[date, int]


class Decision(Record):
    """What a person did with an issue. It applies when issues are read, so it can be undone."""

    issue_id: str
    title: str | None = None
    merged_into: str | None = None
    dismissed: bool = False


class Queued(Record):
    """A score that people are asked to review."""

    trace_id: str
    dimension: str
    probability: float | None = None  # of being drawn at random. None: it was chosen for tuning
    draw: str = ""  # the first that took it at random
    weeks: list[date] = []  # those that this draw covered
    was_tuning: bool = False  # until this draw
    drawn_as: str = ""  # its dimension's name then, if that has been renamed
    score: Score | None = None  # by a later judge than the one that observed its week

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.dimension


class Review(Record):
    trace_id: str
    dimension: str
    reviewer: str
    level: int
    note: str = ""
    cause: Cause | None = None
    scale: list[int]  # these two are the rubric as the reviewer saw it
    rule: str
    time: datetime

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.dimension


class Rule(Record):
    """A line that a candidate adds to the prompt, rewords or deletes."""

    text: str  # empty for a deletion
    replaces: str = ""
    defines: str = ""  # a label, for a line that says what one means
    issue: Issue
    subjects: int


class Case(Record):
    """A train or dev trace on which every candidate must keep passing one dimension."""

    trace_id: str
    dimension: str
    candidate_id: str | None = None  # the edit that mended it; None where a person added it
    retired: bool = False


class Regressions(Record):
    cases: int
    unscored: int
    broken: list[Case]


class Candidate(Record):
    id: str
    round: str
    file: EditedFile = "prompt"  # whose text the next two are
    baseline: str
    prompt: str
    rules: list[Rule]
    dev_rows: int = 0
    dev_before: float | None = None
    dev_after: float | None = None
    mended: list[Case] = []
    reverts: str | None = None  # the merged candidate that this one takes back
    setup: str  # fingerprint of the judges, the agent's model and the gate's settings

    @property
    def aim(self) -> list[str]:
        return sorted({rule.issue.dimension for rule in self.rules})

    @property
    def component(self) -> str:
        return next((rule.issue.component for rule in self.rules), "")


class Attempt(Record):
    """One wording that the proposer tried, and what became of it."""

    issue_id: str
    text: str
    outcome: Literal["kept", "lost", "refused", "failed"]
    detail: str


class Match(Record):
    """One trace's scores in production, and in a rerun under the same prompt."""

    production: dict[str, float]
    baseline: dict[str, float]
    errors: tuple[bool, bool] = (False, False)


class Fidelity(Record):
    """The mean scores of production's own answers, and of the baseline's reruns of them."""

    production: float | None = None
    baseline: float | None = None
    subjects: int = 0


class Pair(Record):
    """One held-out subject under both prompts. None marks an unscored dimension."""

    subject: str
    baseline: dict[str, float | None]
    candidate: dict[str, float | None]
    unrecorded: tuple[list[str], list[str]] = ([], [])  # each side's calls that were not run
    trace: str = ""
    question: str = ""
    recent: bool = False  # from the newest two weeks
    only_for: list[str] = []  # it was drawn for these rare dimensions, and adds to no gain
    repeated: list[str] = []  # the dimensions whose scores are means of further runs
    missing: str = ""  # why something is unscored
    usage: tuple[Usage, Usage] | None = None
    match: Match | None = None
    earlier: Match | None = None  # the same, where production ran under another prompt

    def was_for(self, dimension: str) -> bool:
        return dimension in self.baseline or dimension in self.only_for

    @property
    def is_whole(self) -> bool:
        return None not in (*self.baseline.values(), *self.candidate.values())


class Change(Record):
    """A paired difference. Each bound holds with 95% confidence, whenever the test stops."""

    before: float
    after: float
    low: float
    high: float
    pairs: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean(self) -> float:
        return self.after - self.before


class Verdict(Record):
    status: Literal["accepted", "rejected", "undecided"]
    reason: str
    pairs_used: int = 0
    pairs_unscored: int = 0
    pairs_needed: int | None = None  # about how many more would prove the gain seen so far
    gain: Change | None = None
    dimensions: dict[str, Change] = {}
    regressions: Regressions | None = None
    unrecorded: dict[str, int] = {}  # by tool, the reruns that called it with nothing to replay
    missing: dict[str, int] = {}  # by cause, the pairs in which something is unscored
    untested: dict[str, int] = {}  # the dimensions with too few pairs, and how many they have
    usage: tuple[Usage, Usage] | None = None  # a run's mean, before and after
    fidelity: Fidelity | None = None
    not_rerun: float = 0  # the share of the traffic that cannot be rerun
    tested_on: str = ""  # the model and the runner
    restates: list[str] = []  # the dimensions whose own rule the edit is

    @property
    def accepted(self) -> bool:
        return self.status == "accepted"


ProposalState = Literal["open", "merged", "closed", "stale"]


class Proposal(Record):
    state: ProposalState
    branch: str = ""
    location: str = ""  # the pull request's address, or the description file
    number: int | None = None
    merged_in: int | None = None  # the position of the first baseline that was seen to hold it


class Baseline(Record):
    """The base branch's prompt, for as long as rounds found it unchanged."""

    prompt: str
    first_seen: datetime
    last_seen: datetime


class Trial(Record):
    """A candidate and all that has happened to it."""

    candidate: Candidate
    rounds: int = 0  # those that brought new traces, and after which it stayed undecided
    week: date | None = None  # the newest of the traces in its last round
    is_void: bool = False  # its evidence was not of the agent, so the edit may be tested again
    pairs: list[Pair] = []
    verdict: Verdict | None = None
    proposal: Proposal | None = None

    @property
    def is_under_test(self) -> bool:
        return self.verdict is None or self.verdict.status == "undecided"

    @property
    def is_unproposed(self) -> bool:
        return bool(self.verdict and self.verdict.accepted) and self.proposal is None

    @property
    def is_pending(self) -> bool:
        """Accepted, and no person has decided yet."""
        return self.is_unproposed or bool(self.proposal and self.proposal.state == "open")

    def rejected(self, reason: str, **more: Any) -> Self:
        verdict = self.verdict or Verdict(status="undecided", reason="")
        return self.but(
            verdict=verdict.but(status="rejected", reason=reason, pairs_needed=None, **more)
        )


class Round(Record):
    id: str
    reason: str
    candidate_id: str | None = None
    attempts: list[Attempt] = []
    broken: list[Case] = []  # by edits that the search passed over for that reason
    fidelity: Fidelity | None = None


class Cost(Record):
    calls: int = 0
    tokens: int = 0
    dollars: float | None = None  # None where a model's price is unknown

    def __str__(self) -> str:
        if not self.calls:
            return "no model calls"
        unpriced = "price unknown" if self.dollars is None else "no charge"
        price = f"${self.dollars:,.4f}" if self.dollars else unpriced
        return f"{count(self.calls, 'call')}, {self.tokens:,} tokens, {price}"


class Draw(Record):
    """A week's sample: the first `size` of its traces, in the order of `subjects.in_turns`."""

    size: int
    among: int  # the week's traces at that time
    subjects: int  # and its subjects
    basis: str  # the run and the judges
    is_done: bool = False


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
    issues: int = 0
    subjects: int = 0  # those behind the quality, each of whom counts once
    quality: float | None = None
    interval: tuple[float, float] | None = None  # 95%, whatever was left out would have scored
    left_out: float = 0  # the share of the quality's evidence that is missing
    why_left_out: str = ""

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


class IssueTrend(Record):
    issue: Issue
    before: int
    examined_before: int
    after: int
    examined_after: int
    trend: Literal["rarer", "commoner", "unclear"]


class FollowUp(Record):
    """Production before and after a merged edit."""

    candidate_id: str
    basis: Literal["prompt", "date"]
    subjects_before: int
    subjects_after: int
    quality: Change | None
    dimensions: dict[str, Change]
    fell: list[str]
    unscored_before: int = 0  # scores, as is the next
    unscored_after: int = 0
    issues: list[IssueTrend]
    reverted: bool = False
