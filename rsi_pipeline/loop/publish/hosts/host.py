"""What the pipeline needs from the place where the prompt lives."""

from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from rsi_pipeline.core.records import Candidate, Proposal, ProposalState


@dataclass(frozen=True)
class Draft:
    """What a pull request says, and its branch, whose name ends with the change's id."""

    branch: str
    title: str  # also the commit message, so it holds nothing that a model wrote
    description: str

    def write_description(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.branch.rpartition('/')[2]}.md"
        path.write_text(f"# {self.title}\n\n{self.description}", encoding="utf-8")
        return path


class FileEdit(NamedTuple):
    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Submission(Draft):
    candidate: Candidate
    others: tuple[FileEdit, ...] = ()  # beside the prompt's file

    def files(self, path: str) -> list[FileEdit]:
        """The prompt's is there even if it stays as it is, since the test holds only for that."""
        return [FileEdit(path, self.candidate.baseline, self.candidate.prompt), *self.others]


class Host(Protocol):
    def baseline(self) -> str:
        """The prompt on the base branch, now."""

    def propose(self, submission: Submission) -> Proposal:
        """Safe to repeat. Gives a stale proposal if the base branch's prompt has changed."""

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        """What a person has done with an open proposal."""


@dataclass(frozen=True)
class Remote:
    url: str
    header: str = field(default="", repr=False)

    @classmethod
    def with_token(cls, url: str, user: str, token: str) -> Self:
        return cls(url, f"Authorization: Basic {b64encode(f'{user}:{token}'.encode()).decode()}")


def holds_edit(prompt: str, candidate: Candidate) -> bool:
    """Recognises a merge that left no commit of ours, such as a squash."""
    rules, before = [rule for rule in candidate.rules if not rule.describes], candidate.baseline
    added, removed = [rule.text for rule in rules], [rule.replaces for rule in rules]
    return (
        before != prompt == candidate.prompt
        or any(text in prompt and text not in before for text in added)
        or any(text in before and text not in prompt for text in removed)
    )
