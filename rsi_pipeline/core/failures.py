"""The records of triage: failures, their clusters, and what is done about them."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field

from rsi_pipeline.core.records import Proposal, Record

UNKNOWN = "UNKNOWN"
PIPELINE = "rsi-pipeline"  # who decided, where no person did
Name = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{8,40}$")]
Picture = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]+$")]  # a JPEG, in base64
Kind = Literal["dispatch", "prompt", "retry", "dismiss", "restore", "fixed", "correct"]


class Evidence(Record):
    """Each list is oldest first. None where that kind was not gathered."""

    url: str = ""
    state: list[str] | None = None
    logs: list[str] | None = None
    network: list[str] | None = None
    console: list[str] | None = None
    page: list[str] | None = None
    screenshots: list[Picture] = []


class Label(Record):
    cause: Name
    description: str
    tokens: int = 0


class Failure(Record):
    id: Id
    time: AwareDatetime
    process: Name
    site: Name = ""
    error: str
    stack: str = ""
    evidence: Evidence = Evidence()
    key: Name = ""  # the user's name for the job, which a retry is given
    subject: Name = ""
    trace_id: Name = ""
    input: Any = None
    label: Label | None = None
    corrected: Name | None = None  # the cause that a person gave
    cluster: Id | None = None

    @property
    def cause(self) -> str | None:
        return self.corrected or (self.label.cause if self.label else None)


class Tally(Record):
    """Watched runs in one minute. Without them, a quiet day would look like a fix."""

    id: Id
    time: AwareDatetime
    site: Name = ""
    runs: int = Field(gt=0, lt=2**31)


class Parcel(Record):
    """What a watched process keeps on disk, and sends."""

    failures: list[Failure] = []
    tallies: list[Tally] = []


class Cluster(Record):
    id: str
    cause: str
    site: str
    error: str  # the first failure's error and description, which new ones are compared with
    description: str
    suggestion: tuple[str, str] | None = None  # a name and a meaning, for a recurring unknown


class Action(Record):
    """A decision, and what came of it."""

    id: str
    cluster: str
    kind: Kind
    by: str
    time: AwareDatetime
    state: Literal["pending", "running", "pushed", "done", "failed"] = "done"
    outcome: str = ""
    failures: list[str] = []
    trial_id: str = ""  # the gate's test of a coding agent's change
    proposal: Proposal | None = None
