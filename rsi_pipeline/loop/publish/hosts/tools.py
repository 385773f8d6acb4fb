"""The file of tools, as a second file of a proposal. Only descriptions change in it."""

import json
from dataclasses import dataclass, replace
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.descriptions import descriptions_in, paths_in
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState, Rewording
from rsi_pipeline.loop.publish.hosts.constants import BOM
from rsi_pipeline.loop.publish.hosts.folder import Folder
from rsi_pipeline.loop.publish.hosts.forge import Forge
from rsi_pipeline.loop.publish.hosts.git import Git
from rsi_pipeline.loop.publish.hosts.host import FileEdit, Host, Submission
from rsi_pipeline.loop.publish.hosts.keys import Key


@dataclass(frozen=True)
class ToolsFile:
    host: Folder | Git | Forge

    def descriptions(self) -> dict[str, str]:
        text = self.host.baseline()
        found = descriptions_in(self._load(text))
        return {place: found[place] for place in self.keys(text)}

    def keys(self, text: str) -> dict[str, Key]:
        """A dotted path cannot reach a key that has a dot in it."""
        paths = {place: list(map(str, path)) for place, path in paths_in(self._load(text)).items()}
        plain = {place: path for place, path in paths.items() if "." not in "".join(path)}
        return {place: Key("tools.json", ".".join(path)) for place, path in plain.items()}

    def line_of(self, place: str) -> int:
        text = self.host.baseline()
        node = self.keys(text)[place].node(text)
        return text.count("\n", 0, node.start_mark.index) + 1

    def edit(self, rewordings: tuple[Rewording, ...]) -> FileEdit | None:
        """None if a person has changed one of these descriptions."""
        before = after = self.host.baseline()
        keys = self.keys(before)
        for place, old, new in rewordings:
            if place not in keys or keys[place].read(before) != old:
                return None
            after = keys[place].write(after, new)
        return FileEdit(self.host.path, before, after)

    def _load(self, text: str) -> Any:
        try:
            return json.loads(text.removeprefix(BOM))
        except ValueError as error:
            raise RsiError(f"{self.host.path} is not JSON: {error}. Mend it.") from None


@dataclass(frozen=True)
class WithTools:
    prompts: Host
    tools: ToolsFile

    def baseline(self) -> str:
        return self.prompts.baseline()

    def propose(self, submission: Submission) -> Proposal:
        if not (edit := self.tools.edit(submission.candidate.rewordings)):
            return Proposal(state="stale")
        return self.prompts.propose(replace(submission, others=(edit,)))

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        today = self.tools.descriptions()
        if proposal.number is None and any(
            today.get(p) == new for p, _, new in candidate.rewordings
        ):
            return "merged"
        return self.prompts.state(candidate, proposal)
