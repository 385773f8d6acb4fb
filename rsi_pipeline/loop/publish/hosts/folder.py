"""With no repository, the baseline is the file on disk and a proposal is a patch."""

import os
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

    @property
    def path(self) -> str:
        return os.path.normpath(self.file)

    def baseline(self) -> str:
        return read_text(self.file)

    def propose(self, submission: Submission) -> Proposal:
        candidate = submission.candidate
        if self.baseline() != candidate.baseline:
            return Proposal(state="stale")
        description = submission.write_description(self.proposals)
        files = submission.files(self.path)
        root = os.path.commonpath([Path(file.path).parent for file in files])
        patch = "".join(diff(old, new, os.path.relpath(path, root)) for path, old, new in files)
        description.with_suffix(".patch").write_bytes(patch.encode())
        return Proposal(state="open", location=str(description))

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        if holds_edit(self.baseline(), candidate):
            return "merged"
        return "open" if Path(proposal.location).exists() else "closed"
