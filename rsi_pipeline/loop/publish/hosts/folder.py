"""With no repository, the baseline is the file on disk and a proposal is a patch."""

from dataclasses import dataclass
from pathlib import Path

from rsi_pipeline.config.settings import read_text
from rsi_pipeline.core.prompts import diff
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.host import Submission, holds_edit


@dataclass(frozen=True)
class Folder:
    file: Path
    proposals: Path

    def baseline(self) -> str:
        return read_text(self.file)

    def propose(self, submission: Submission) -> Proposal:
        candidate = submission.candidate
        if self.baseline() != candidate.baseline:
            return Proposal(state="stale")
        description = submission.write_description(self.proposals)
        patch = diff(candidate.baseline, candidate.prompt, self.file.name)
        description.with_suffix(".patch").write_bytes(patch.encode())
        return Proposal(state="open", location=str(description))

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        if holds_edit(self.baseline(), candidate):
            return "merged"
        return "open" if Path(proposal.location).exists() else "closed"
