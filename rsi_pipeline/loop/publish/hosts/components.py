"""An agent's several prompts as one baseline. A proposal changes one of them."""

from dataclasses import dataclass, replace

from rsi_pipeline.core.prompts import alone, joined
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.host import Host, Submission


@dataclass(frozen=True)
class Components:
    hosts: dict[str, Host]

    def baseline(self) -> str:
        return joined({name: host.baseline() for name, host in self.hosts.items()})

    def propose(self, submission: Submission) -> Proposal:
        candidate = submission.candidate
        if self.baseline() != candidate.baseline:  # any change to any prompt voids the test
            return Proposal(state="stale")
        host = self.hosts[candidate.component]
        return host.propose(replace(submission, candidate=alone(candidate)))

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        host = self.hosts.get(candidate.component)
        return host.state(alone(candidate), proposal) if host else "closed"
