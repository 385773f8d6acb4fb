"""A proposal as a GitLab merge request. Each step first looks at what an earlier try left."""

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline.config import Repository
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote, Submission

LONGEST_DESCRIPTION = 1_000_000
STATES: dict[str, ProposalState] = {"merged": "merged", "closed": "closed"}


@dataclass(frozen=True)
class GitLab:
    repository: Repository
    path: str

    @cached_property
    def base(self) -> str:
        return self.repository.base or self._call("GET", "")["default_branch"]

    def baseline(self) -> str:
        return _text(self._file(self.base))

    def propose(self, submission: Submission) -> Proposal:
        request = self._request_from(submission.branch) or self._open(submission)
        return _proposal(request) if request else Proposal(state="stale")

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        return self.state_of(proposal)

    def state_of(self, proposal: Proposal) -> ProposalState:
        return _proposal(self._call("GET", f"merge_requests/{proposal.number}")).state

    def remote(self) -> Remote:
        token = secret("GitLab", self.repository.token_variable)
        return Remote.with_token(self._call("GET", "")["http_url_to_repo"], "oauth2", token)

    def open_draft(self, draft: Draft) -> Proposal:
        return _proposal(self._request_from(draft.branch) or self._request(draft, "Draft: "))

    def _open(self, submission: Submission) -> Any:
        base, branch, candidate = self.base, submission.branch, submission.candidate
        if _text(file := self._file(base)) != candidate.baseline:
            return None
        on_branch = self._file(branch, allow=404)
        if not on_branch or _text(on_branch) != candidate.prompt:
            commit = {
                "branch": branch,
                "commit_message": submission.title,
                "content": base64.b64encode(candidate.prompt.encode()).decode(),
                "encoding": "base64",
                "last_commit_id": (on_branch or file)["last_commit_id"],
            }
            self._call(
                "PUT", self._route, json=commit | ({} if on_branch else {"start_branch": base})
            )
        return self._request(submission)

    def _request(self, change: Draft, prefix: str = "") -> Any:
        base, branch = self.base, change.branch
        # GitLab runs a line such as `/merge` as a command.
        description = re.sub(r"(?m)^(?=/)", " ", change.description[:LONGEST_DESCRIPTION])
        request = {"source_branch": branch, "target_branch": base, "title": prefix + change.title}
        try:
            return self._call("POST", "merge_requests", json=request | {"description": description})
        except RsiError:
            if opened := self._request_from(branch):  # it was made, and the reply was lost
                return opened
            raise

    def _request_from(self, branch: str) -> Any:
        found = self._call(
            "GET", "merge_requests", params={"source_branch": branch, "state": "all"}
        )
        own = (r for r in found if r.get("source_project_id") == r.get("target_project_id"))
        return next(own, None)  # and not a fork's branch of the same name

    @property
    def _route(self) -> str:
        return f"repository/files/{quote(self.path, safe='')}"

    def _file(self, ref: str, allow: int | None = None) -> Any:
        return self._call("GET", self._route, allow, params={"ref": ref})

    def _call(self, method: str, route: str, allow: int | None = None, **options: Any) -> Any:
        settings = self.repository
        token = secret("GitLab", variable := settings.token_variable)
        root = (settings.api_url or "https://gitlab.com/api/v4").rstrip("/")
        url = f"{root}/projects/{quote(str(settings.gitlab), safe='')}"
        mend = f"Check `repository` in agent.yaml, and that {variable} has the scope `api`."
        api = Api("GitLab", url, {"PRIVATE-TOKEN": token}, token, mend)
        return api.call(method, route, allow, **options)


def _text(file: Any) -> str:
    return base64.b64decode(file["content"]).decode()


def _proposal(request: Any) -> Proposal:
    return Proposal(
        state=STATES.get(request["state"], "open"),
        branch=request["source_branch"],
        location=request["web_url"],
        number=request["iid"],
    )
