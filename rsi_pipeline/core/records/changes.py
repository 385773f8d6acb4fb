"""A candidate, its evidence, its verdict and its proposal."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any, Literal, NamedTuple, Self

from pydantic import computed_field

from rsi_pipeline.core.records.base import Keyed, Record
from rsi_pipeline.core.records.feedback import FeedbackTrend
from rsi_pipeline.core.records.scores import Issue
from rsi_pipeline.core.records.traces import Trace, Usage

EditedFile = Literal["prompt", "rubric"]
ALPHA = 0.05  # the greatest chance that a candidate with no true gain is accepted


class Rewording(NamedTuple):
    """Another description for a tool, or for one of its parameters."""

    place: str  # the tool's name, or `tool.parameter`
    old: str
    new: str


class Rule(Record):
    """A line that a candidate adds to the prompt, rewords or deletes."""

    text: str  # empty for a deletion
    replaces: str = ""
    after: str = ""  # the line that it follows. With none, it follows all the instructions
    near: int = 0  # the number of either line, which tells equal lines apart
    describes: str = ""  # if it replaces a description and no line: the place, as in `Rewording`
    weakens: str = ""  # safety, money or the law, if it may weaken a line about that
    defines: str = ""  # a label, for a line that says what one means
    issue: Issue
    subjects: int

    @property
    def changed_rows(self) -> tuple[str, str]:
        """Its old and its new text, without the rows that both have."""
        old, new = self.replaces.splitlines(), self.text.splitlines()
        return " ".join(r for r in old if r not in new), " ".join(r for r in new if r not in old)


def rewordings_in(
    rules: Iterable[Rule], earlier: Iterable[Rewording] = ()
) -> tuple[Rewording, ...]:
    """One for each description that the rules change, however often they change it."""
    found = {each.place: each for each in earlier}
    for rule in rules:
        if place := rule.describes:
            old = found[place].old if place in found else rule.replaces
            found[place] = Rewording(place, old, rule.text)
    return tuple(sorted(each for each in found.values() if each.old != each.new))


class Case(Keyed):
    """A train or dev trace on which every candidate must keep passing one dimension."""

    candidate_id: str | None = None  # the edit that fixed it; None where a person added it
    turn: int = 0  # if it is about one turn of the trace
    retired: bool = False

    @classmethod
    def of(cls, trace: Trace, dimension: str) -> Self:
        return cls(trace_id=trace.place[0], turn=trace.place[1], dimension=dimension)


class Regressions(Record):
    cases: int
    unscored: int
    broken: list[Case]


class Try(Record):
    """What `rsi test` asks about a change, fixed before anything runs."""

    number: int  # from 1, among the candidates that have met these held-out traces
    aim: list[str]
    model: str = ""  # the agent's, if the change has another
    not_worse: float = 0  # the loss that must be ruled out. With 0, a gain must be proven
    commits: tuple[str, str] | None = None  # the base's and the change's, if it is in git
    files: list[str] = []  # that it edits
    marking: list[str] = []  # those of them that say how the agent is judged
    answers: str = ""  # what a coding agent was asked to mend, in words that may be published


class Candidate(Record):
    id: str
    round: str
    file: EditedFile = "prompt"  # the file that `baseline` and `prompt` are versions of
    baseline: str
    prompt: str
    rules: list[Rule]
    patch: str = ""  # the start of the diff of all its files, if it is in git
    dev_rows: int = 0
    dev_before: float | None = None
    dev_after: float | None = None
    mended: list[Case] = []
    reverts: str | None = None  # the merged candidate that this one takes back
    setup: str  # fingerprint of the judges, the agent's model and the gate's settings
    tried: Try | None = None  # None if a round found it
    fixed_at: datetime | None = None  # no subject that came later can have shaped it

    @property
    def aim(self) -> list[str]:
        return self.tried.aim if self.tried else sorted({r.issue.dimension for r in self.rules})

    @property
    def floor(self) -> float:
        """The mean change that it must be proven to exceed."""
        return -self.tried.not_worse if self.tried else 0

    @property
    def alpha(self) -> float:
        """The tries share ALPHA, since 1/2 + 1/6 + 1/12 + ... never passes 1."""
        return ALPHA / (self.tried.number * (self.tried.number + 1)) if self.tried else ALPHA

    @property
    def confidence(self) -> str:
        """Of its intervals, each end of which fails with a chance of `alpha`. Rounded down."""
        scale = 10 ** max(math.ceil(-math.log10(200 * self.alpha)), 0)
        return f"{math.floor(round((100 - 200 * self.alpha) * scale, 6)) / scale:.10g}%"

    @property
    def changes_prompt(self) -> bool:
        old, new = (text.strip().replace("\r\n", "\n") for text in (self.baseline, self.prompt))
        return old != new

    @property
    def rewordings(self) -> tuple[Rewording, ...]:
        return rewordings_in(self.rules)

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
    earlier: Match | None = None  # as `match`, where production ran under another prompt
    turn: int = 0  # if only one turn of the trace was run
    dodged: dict[str, float | None] = {}  # the baseline's scores for words, where the edit called
    # Where production did right: the last tool that it called, or "" for words. Then, for each
    # side, whether it did something else, with nothing in the rubric to mark that down.
    move: str | None = None
    swapped: tuple[bool, bool] = (False, False)
    again: list["Pair"] = []  # other turns, or repeats. The subject still counts once

    @property
    def runs(self) -> list["Pair"]:
        """Each run of both sides, as a pair of its own."""
        return [self.but(again=[]), *self.again] if self.again else [self]

    @staticmethod
    def of(runs: Iterable["Pair"]) -> "Pair":
        """Only the first run names the subject, so that erasure has one place to clear."""
        first, *rest = runs
        return first.but(again=[run.but(subject="", trace="") for run in rest])

    @property
    def dimensions(self) -> set[str]:
        return {name for run in (self, *self.again) for name in run.baseline}

    def was_for(self, dimension: str) -> bool:
        return dimension in self.dimensions or dimension in self.only_for

    @property
    def is_whole(self) -> bool:
        own = None not in (*self.baseline.values(), *self.candidate.values())
        return own and all(run.is_whole for run in self.again)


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


class Simulation(Record):
    """How much of a test a model made up."""

    customers: int  # the subjects whose later messages were simulated
    results: int  # of tools, on both sides
    simulated: int  # those of them that were simulated
    subjects_without: int  # those with no simulated result on either side
    gain_without: float | None


class Verdict(Record):
    status: Literal["accepted", "rejected", "undecided"]
    reason: str
    pairs_used: int = 0
    pairs_unscored: int = 0
    runs: int = 1  # the most times that a subject was run on each side
    turns: int = 0  # if it measured single turns, how many
    by_worst_turns: bool = False  # in `gain`. The dimensions have means over all turns
    simulation: Simulation | None = None
    pairs_needed: int | None = None  # about how many more would prove the gain seen so far
    gain: Change | None = None
    dimensions: dict[str, Change] = {}
    regressions: Regressions | None = None
    unrecorded: dict[str, int] = {}  # by tool, the reruns that called it with nothing to replay
    missing: dict[str, int] = {}  # by cause, the pairs in which something is unscored
    untested: dict[str, int] = {}  # the dimensions with too few pairs, and how many they have
    usage: tuple[Usage, Usage] | None = None  # a run's mean, before and after
    dollars: tuple[float, float] | None = None  # likewise, at list prices
    fidelity: Fidelity | None = None
    not_rerun: float = 0  # the share of the traffic that cannot be rerun
    tested_on: str = ""  # the model and the runner
    restates: list[str] = []  # the dimensions whose own rule the edit repeats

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
    descriptions: str = ""  # a digest of the tools', if they are known
    first_seen: datetime
    last_seen: datetime


class Example(Record):
    """A training subject's answers under both versions."""

    trace_id: str
    turn: int = 0
    before: str
    after: str
    moved: dict[str, tuple[float, float]]  # the scores that differ

    @property
    def is_worse(self) -> bool:
        return any(new < old for old, new in self.moved.values())

    @property
    def change(self) -> float:
        return sum(new - old for old, new in self.moved.values())


class Manner(Record):
    """How one side answers, whatever the rubric makes of it."""

    answers: int
    characters: float
    tool_calls: float
    refusals: float | None
    languages: dict[str, float]


class Trial(Record):
    """A candidate and all that has happened to it."""

    candidate: Candidate
    rounds: int = 0  # how many rounds brought it new traces
    week: date | None = None  # the newest week that its last round had traces of
    is_void: bool = False  # its reruns were unlike the agent, so the edit may be tested again
    pilot: list[Match] = []  # from the check against production, which shows the agent's noise
    pairs: list[Pair] = []
    verdict: Verdict | None = None
    examples: list[Example] = []
    examined: int = 0  # the training subjects that they were picked from
    manners: tuple[Manner, Manner] | None = None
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


class CodeFix(Record):
    """One issue that the coding agent was given, or the reason for none."""

    outcome: str
    issue_id: str = ""
    branch: str = ""
    trial_id: str = ""  # set once the branch is pushed
    verdict: Verdict | None = None
    proposal: Proposal | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.proposal and self.proposal.state == "open")


class Round(Record):
    id: str
    reason: str
    candidate_id: str | None = None
    attempts: list[Attempt] = []
    broken: list[Case] = []  # the cases that made the search discard an edit
    fidelity: Fidelity | None = None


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
    unscored_before: int = 0  # the number of missing scores
    unscored_after: int = 0
    issues: list[IssueTrend]
    feedback: FeedbackTrend | None = None
    reverted: bool = False
